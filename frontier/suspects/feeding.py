"""Turn the owner's points into the values that a suspect takes."""

import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from frontier.suspects.endpoint import InputSpec
from frontier.suspects.layout import CHANNELS, arrange, as_images, channels_first, fits
from stitchmark.errors import InputError, SuspectError

Bound = float | Sequence[float] | np.ndarray
Range = tuple[Bound, Bound]


def checked_range(value: Range, name: str) -> np.ndarray:
    """The range as an array of shape (2, 1) or (2, channels)."""
    try:
        low, high = value
        bounds = np.stack(np.broadcast_arrays(np.ravel(low), np.ravel(high))).astype(np.float64)
    except TypeError, ValueError:
        bounds = np.empty((2, 0))
    if not (bounds.size and np.isfinite(bounds).all() and (bounds[0] < bounds[1]).all()):
        raise InputError(
            f"{name} must be (low, high) with low < high, each a number or one number a channel. "
            f"Received: {value!r}."
        )
    return bounds


def spread(bounds: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The bounds, shaped so that low and high broadcast over points of `shape`."""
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
    """Prepares batches for one suspect. Ranges are as `checked_range` returns them."""

    spec: InputSpec
    input_range: np.ndarray | None
    input_size: tuple[int, int] | None

    def prepare(self, points: np.ndarray, value_range: np.ndarray) -> np.ndarray:
        """Always a new array, so that a suspect which writes to its input cannot alter the key."""
        if self.spec.shape == ():
            raise SuspectError(
                "A suspect's input must have a batch axis. Received a scalar input. "
                "Wrap it in a function that loops over the images."
            )
        declared = self.spec.shape and self.spec.shape[1:]
        is_float = "float" in self.spec.dtype
        if is_float and self.input_range is self.input_size is None and fits(points.shape[1:], declared):
            return points.astype(self.spec.dtype)

        low, high = spread(value_range, points.shape[1:])
        unit = (points - low) / (high - low)
        if self.spec.dtype == "string":
            images = arrange(as_images(unit), None, self.input_size)
            return _encode(images).reshape(-1, *[1] * len(declared or ()))
        unit = arrange(unit, declared, self.input_size)
        low, high = spread(self._target_range(value_range, unit.shape[1:]), unit.shape[1:])
        # Rounding error must not leave 16.99999 for a suspect that truncates it to 16.
        levels = unit * 255
        levels = np.where(np.abs(levels - np.rint(levels)) < 1e-3, np.rint(levels), levels)
        values = low + levels * ((high - low) / 255)
        if not is_float:
            limits = np.iinfo(self.spec.dtype)
            values = np.clip(np.rint(values), limits.min, limits.max)
        return np.ascontiguousarray(values, self.spec.dtype)

    def _target_range(self, value_range: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        if "float" not in self.spec.dtype and "int" not in self.spec.dtype:
            raise SuspectError(f"A suspect must take numbers or encoded images. Received: {self.spec.dtype}.")
        if self.spec.dtype != "uint8" and self.input_range is not None:
            return self.input_range
        if "int" in self.spec.dtype:
            return np.array([[0.0], [255.0]]) - (128 if self.spec.dtype == "int8" else 0)
        if value_range.shape[1] not in (1, shape[0] if channels_first(shape) else shape[-1]):
            raise SuspectError(
                f"The points have a range for each of {value_range.shape[1]} channels, but the suspect takes "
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
