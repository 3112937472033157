"""Give the owner's points the size, channels, range and type that a suspect takes."""

import io
import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from PIL import Image

from frontier.suspects.endpoint import InputSpec
from stitchmark.errors import InputError, SuspectError
from stitchmark.value_range import Bounds, ValueRange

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
    # Pillow resizes floats only one plane at a time.
    planes = np.moveaxis(images, -1, 1).reshape(-1, *images.shape[1:3]).astype(np.float32)
    resized = [Image.fromarray(plane).resize(size[::-1], Image.Resampling.BILINEAR) for plane in planes]
    return np.moveaxis(np.array(resized).reshape(len(images), -1, *size), 1, -1)


def _misfit(own: Shape, declared: Shape) -> SuspectError:
    return SuspectError(
        f"The suspect takes batches of points of shape {declared}, and points of shape {own} cannot be "
        "made to fit. Check that it is the right model, or wrap it in a function that prepares its input."
    )


type ChannelOrder = Literal["rgb", "bgr"]


@dataclass(frozen=True)
class Convention:
    """What no signature states about a suspect's input.

    Attributes:
        input_range: In the points' channel order. None is the points' own range, or an integer type's.
        channel_order: "rgb" keeps the points' order, and "bgr" reverses it.
    """

    input_range: ValueRange | None = None
    channel_order: ChannelOrder = "rgb"


def checked_range(bounds: Bounds, name: str) -> ValueRange:
    try:
        return ValueRange.of(*bounds)
    except (TypeError, InputError) as error:
        raise InputError(
            f"{name} must be (low, high) with low < high, each a number or one number a channel. "
            f"Received: {bounds!r}."
        ) from error


def checked_size(size: tuple[int, int]) -> tuple[int, int]:
    sides = np.asarray(size, object)
    if sides.shape != (2,) or not all(isinstance(s, int | np.integer) and 0 < s <= MAX_SIDE for s in sides):
        raise InputError(f"input_size must be (height, width), each in 1..{MAX_SIDE}. Received: {size!r}.")
    return int(sides[0]), int(sides[1])


def spread(value_range: ValueRange, shape: tuple[int, ...]) -> np.ndarray:
    """Low and high, shaped to broadcast over points of `shape`."""
    bounds = np.array([value_range.low, value_range.high])
    if bounds.shape[1] == 1:
        return bounds
    if channels_first(shape) and bounds.shape[1] == shape[0]:
        return bounds[:, :, None, None]
    if bounds.shape[1] != shape[-1]:
        raise InputError(
            f"A range needs one bound, or one a channel. Received {bounds.shape[1]} for shape {shape}."
        )
    return bounds


@dataclass(frozen=True)
class Feeder:
    """Prepares batches for one suspect."""

    spec: InputSpec
    convention: Convention = Convention()
    input_size: tuple[int, int] | None = None

    def prepare(self, points: np.ndarray, value_range: ValueRange) -> np.ndarray:
        """Always a new array, so that a suspect which writes to its input cannot alter the key."""
        if self.spec.shape == ():
            raise SuspectError(
                "A suspect's input must have a batch axis. Received a scalar input. "
                "Wrap it in a function that loops over the images."
            )
        declared = self.spec.shape and self.spec.shape[1:]
        is_float = "float" in self.spec.dtype
        as_they_are = self.convention in (Convention(), Convention(value_range)) and self.input_size is None
        if is_float and as_they_are and fits(points.shape[1:], declared):
            return points.astype(self.spec.dtype)

        low, high = spread(value_range, points.shape[1:])
        unit = (points - low) / (high - low)
        if self.spec.dtype == "string":
            images = arrange(as_images(unit), None, self.input_size)
            return _encode(self._in_order(images)).reshape(-1, *[1] * len(declared or ()))
        unit = arrange(unit, declared, self.input_size)
        low, high = spread(self._target_range(value_range, unit.shape[1:]), unit.shape[1:])
        # Rounding error must not leave 16.99999 for a suspect that truncates it to 16.
        levels = unit * 255
        levels = np.where(np.abs(levels - np.rint(levels)) < 1e-3, np.rint(levels), levels)
        values = low + levels * ((high - low) / 255)
        if not is_float:
            limits = np.iinfo(self.spec.dtype)
            values = np.clip(np.rint(values), limits.min, limits.max)
        return np.ascontiguousarray(self._in_order(values), self.spec.dtype)

    def _in_order(self, batch: np.ndarray) -> np.ndarray:
        if self.convention.channel_order == "rgb":
            return batch
        axis = 1 if channels_first(batch.shape[1:]) else -1
        if batch.ndim != 4 or batch.shape[axis] < 3:
            raise InputError(f"Only colour images have a channel order. Received shape {batch.shape[1:]}.")
        return np.take(batch, [2, 1, 0, *range(3, batch.shape[axis])], axis)

    def _target_range(self, value_range: ValueRange, shape: tuple[int, ...]) -> ValueRange:
        if "float" not in self.spec.dtype and "int" not in self.spec.dtype:
            raise SuspectError(f"A suspect must take numbers or encoded images. Received: {self.spec.dtype}.")
        if self.spec.dtype != "uint8" and self.convention.input_range is not None:
            return self.convention.input_range
        if "int" in self.spec.dtype:
            return ValueRange.of(-128, 127) if self.spec.dtype == "int8" else ValueRange.of(0, 255)
        if len(value_range.low) not in (1, shape[0] if channels_first(shape) else shape[-1]):
            raise SuspectError(
                f"The points have a range for each of {len(value_range.low)} channels, but the suspect takes "
                f"shape {shape}. Give the suspect's range as input_range."
            )
        return value_range


def _encode(unit: np.ndarray) -> np.ndarray:
    if unit.shape[-1] not in CHANNELS:
        raise SuspectError(f"The suspect takes image files, which cannot hold {unit.shape[-1]} channels.")
    pixels = np.rint(np.clip(unit, 0, 1) * 255).astype(np.uint8)
    files = np.empty(len(pixels), object)
    for index, image in enumerate(pixels[..., 0] if pixels.shape[-1] == 1 else pixels):
        file = io.BytesIO()
        Image.fromarray(image).save(file, "PNG")
        files[index] = file.getvalue()
    return files
