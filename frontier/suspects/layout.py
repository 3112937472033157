"""Give points the size, channels and axis order that a suspect takes."""

import math

import numpy as np
import tensorflow as tf

from stitchmark.errors import SuspectError

Shape = tuple[int | None, ...]
CHANNELS = (1, 3, 4)
MAX_SIDE = 4096
_LUMA = np.array([0.299, 0.587, 0.114])


def fits(actual: tuple[int, ...], declared: Shape | None) -> bool:
    if declared is None:
        return True
    return len(actual) == len(declared) and all(d in (None, a) for a, d in zip(actual, declared, strict=True))


def channels_first(shape: Shape) -> bool:
    """Whether one point of this shape is C×H×W."""
    return len(shape) == 3 and shape[0] in CHANNELS and shape[2] not in CHANNELS


def arrange(unit: np.ndarray, declared: Shape | None, size: tuple[int, int] | None) -> np.ndarray:
    """Rearrange a batch with values in 0..1 so that each point has the `declared` shape.

    Args:
        size: Height and width, for a suspect that does not declare them.
    """
    own = unit.shape[1:]
    if size is None and fits(own, declared):
        return unit
    if declared is None:
        declared = (own[0], None, None) if channels_first(own) else (None, None, *own[2:])
    if len(own) in (2, 3) and len(declared) in (2, 3):
        return _rearrange_images(unit, declared, size)
    if size is not None:
        unit = _resize(as_images(unit), size)
    sides = [side for side in declared if side is not None]
    if len(sides) == len(declared) and math.prod(sides) == unit[0].size:
        return unit.reshape(len(unit), *sides)
    raise _misfit(own, declared)


def as_images(unit: np.ndarray) -> np.ndarray:
    """N×H×W×C."""
    if unit.ndim == 3:
        return unit[..., None]
    if unit.ndim != 4:
        raise SuspectError(
            f"Only images can be resized or encoded. Received points of shape {unit.shape[1:]}. "
            "Wrap the suspect in a function that takes the points as they are."
        )
    return np.moveaxis(unit, 1, -1) if channels_first(unit.shape[1:]) else unit


def _rearrange_images(unit: np.ndarray, declared: Shape, size: tuple[int, int] | None) -> np.ndarray:
    images = as_images(unit)
    first = channels_first(declared)
    height, width, channels = (*declared[1:], declared[0]) if first else (*declared, 1)[:3]
    if size is not None and not fits(size, (height, width)):
        raise SuspectError(
            f"The suspect takes {height}×{width} images. Received input_size={size}. Leave input_size out."
        )
    if len(declared) == 2 and width in CHANNELS and width != images.shape[2]:
        # H×W×C without a batch axis, which would otherwise pass for a batch of very thin images.
        raise _misfit(unit.shape[1:], declared)
    have = images.shape[-1]
    if channels not in (None, have):
        if have not in CHANNELS or channels not in CHANNELS:
            raise _misfit(unit.shape[1:], declared)
        images = _recolour(images, channels)
    images = _resize(images, size or (height or images.shape[1], width or images.shape[2]))
    if len(declared) == 2:
        return images[..., 0]
    return np.moveaxis(images, -1, 1) if first else images


def _recolour(images: np.ndarray, channels: int | None) -> np.ndarray:
    rgb = np.repeat(images, 3, axis=-1) if images.shape[-1] == 1 else images[..., :3]
    if channels == 1:
        return rgb @ _LUMA[:, None]
    return rgb if channels == 3 else np.concatenate([rgb, np.ones_like(rgb[..., :1])], axis=-1)


def _resize(images: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    if images.shape[1:3] == size:
        return images
    if max(size) > MAX_SIDE:
        raise SuspectError(f"Images are resized to at most {MAX_SIDE} px a side. The suspect takes {size}.")
    return tf.image.resize(images, size, antialias=True).numpy()


def _misfit(own: Shape, declared: Shape) -> SuspectError:
    return SuspectError(
        f"The suspect takes batches of points of shape {declared}, and points of shape {own} cannot be "
        "made to fit. Check that it is the right model, or wrap it in a function that prepares its input."
    )
