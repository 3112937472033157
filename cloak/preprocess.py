"""What a trainer sees of an artwork: flattened, and scaled to a short side of 512 px."""

import math

import numpy as np
import PIL.Image

from cloak.families import TRAINER_SIDE
from stitchmark import edits, pixels
from stitchmark.errors import InputError

MIN_SIDE = 64
MAX_ASPECT = 40
MAX_MEGAPIXELS = 100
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
    if height * width > MAX_MEGAPIXELS * 10**6:
        raise InputError(
            f"A cloak takes images of up to {MAX_MEGAPIXELS} megapixels, but this one is {width}×{height}. "
            "Cloak the copy that you will publish."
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


def panels(*images: np.ndarray) -> list[tuple[np.ndarray, ...]]:
    """Cut images of one shape alike into squarish pieces, so that memory does not grow with length."""
    size = images[0].shape[:2]
    count = math.ceil(max(size) / min(size) / MAX_PANEL_ASPECT)
    return list(zip(*(np.array_split(image, count, long_axis(images[0])) for image in images), strict=True))


def long_axis(image: np.ndarray) -> int:
    return int(image.shape[1] > image.shape[0])


def resampled(values: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """float32 H×W×C at another height and width, by the filter of `scaled`."""
    if values.shape[:2] == size[:2]:
        return values
    planes = (PIL.Image.fromarray(np.ascontiguousarray(plane)) for plane in np.moveaxis(values, 2, 0))
    resized = (plane.resize((size[1], size[0]), PIL.Image.Resampling.BICUBIC) for plane in planes)
    return np.dstack([np.asarray(plane) for plane in resized])


def to_unit(image: np.ndarray) -> np.ndarray:
    return image.astype(np.float32) / 255


def to_uint8(image: np.ndarray) -> np.ndarray:
    return np.rint(255 * np.clip(image, 0, 1)).astype(np.uint8)
