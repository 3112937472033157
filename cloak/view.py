"""What a trainer sees of an artwork: flattened, and scaled to a short side of 512 px."""

import math

import numpy as np

from stitchmark import edits, pixels
from stitchmark.errors import InputError

TRAINER_SIDE = 512
MIN_SIDE = 64
MAX_ASPECT = 40
MAX_PANEL_ASPECT = 1.8


def check_shape(artwork: np.ndarray) -> None:
    height, width = artwork.shape[:2]
    if min(height, width) < MIN_SIDE:
        raise InputError(
            f"A cloak needs at least {MIN_SIDE} px on each side, but this image is {width}×{height}. "
            "Cloak a larger copy."
        )
    if max(height, width) > MAX_ASPECT * min(height, width):
        raise InputError(
            f"A cloak takes images up to {MAX_ASPECT} times as long as wide, but this one is "
            f"{width}×{height}. Cut it into parts."
        )


def scaled(image: np.ndarray, side: int) -> np.ndarray:
    """A uint8 image with its short side brought to `side`."""
    return edits.rescale(image, side / min(image.shape[:2]))


def trainer_view(artwork: np.ndarray, side: int = TRAINER_SIDE) -> np.ndarray:
    """uint8 H×W×3: the artwork on white, with its short side brought to `side`."""
    return scaled(pixels.flatten(artwork), side)


def opacity(artwork: np.ndarray, side: int) -> np.ndarray:
    """float32 H×W×1 in 0..1, of the size of `trainer_view`."""
    alpha = artwork[..., 3] if artwork.shape[2:] == (4,) else np.full(artwork.shape[:2], 255, np.uint8)
    return to_unit(scaled(alpha, side))[..., None]


def panels(image: np.ndarray, like: np.ndarray) -> list[np.ndarray]:
    """Cut `image` as a strip of the shape of `like` must be cut, so that memory does not grow with length."""
    count = math.ceil(max(like.shape[:2]) / min(like.shape[:2]) / MAX_PANEL_ASPECT)
    return np.array_split(image, count, long_axis(like))


def long_axis(image: np.ndarray) -> int:
    return int(image.shape[1] > image.shape[0])


def to_unit(image: np.ndarray) -> np.ndarray:
    return image.astype(np.float32) / 255


def to_uint8(image: np.ndarray) -> np.ndarray:
    return np.rint(255 * np.clip(image, 0, 1)).astype(np.uint8)
