"""The range that a model's inputs live in, its 8-bit grid, and the ranges that image models usually take."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from stitchmark.errors import InputError

type Bound = float | Sequence[float] | np.ndarray
type Bounds = tuple[Bound, Bound]

LEVELS = 255
# Cubic resampling and added noise leave the range by a little.
_OVERSHOOT = 0.1


@dataclass(frozen=True)
class ValueRange:
    """The values of black and white: one number each, or one for each channel.

    >>> print(ValueRange.of(-1, 1))
    -1..1
    """

    low: tuple[float, ...]
    high: tuple[float, ...]

    @classmethod
    def of(cls, *bounds: Bound) -> Self:
        """The range from `low` to `high`. Raises `InputError` unless those two are given, and make one."""
        try:
            low, high = np.broadcast_arrays(*(np.ravel(bound).astype(np.float32) for bound in bounds))
        except TypeError, ValueError:
            low = high = np.empty(0)
        if not (len(low) and np.isfinite([low, high]).all() and (low < high).all()):
            raise InputError(
                "An input range is (low, high) with finite low < high, each a number or one number a "
                f"channel. Received: {bounds}."
            )
        return cls(tuple(low.tolist()), tuple(high.tolist()))

    @classmethod
    def standardised(cls, mean: Bound, deviation: Bound) -> Self:
        """What becomes of 0..1 under `(pixels - mean) / deviation`."""
        return cls.of(*((end - np.ravel(mean)) / np.ravel(deviation) for end in (0, 1)))

    @classmethod
    def infer(cls, inputs: np.ndarray) -> Self:
        """0..1, 0..255 or -1..1 where the data fits one; else its own extremes, as for standardised data."""
        low, high = float(inputs.min()), float(inputs.max())
        if not np.isfinite([low, high]).all():
            raise InputError("The data holds NaN or infinite values.")
        if low >= 0 and high <= 1:
            return cls.of(0, 1)
        if low >= 0 and high <= LEVELS and (inputs[:64] % 1 == 0).all():
            return cls.of(0, LEVELS)
        for black, white in [(0, 1), (0, LEVELS), (-1, 1)]:
            if cls.of(black, white).holds(inputs) and high - low > 0.8 * (white - black):
                return cls.of(black, white)
        axes = None if inputs.ndim == 3 else tuple(range(inputs.ndim - 1))
        lows, highs = inputs.min(axes).astype(np.float32), inputs.max(axes).astype(np.float32)
        return cls.of(lows, np.where(highs > lows, highs, lows + np.maximum(1, np.abs(lows))))

    def __str__(self) -> str:
        return ", ".join(f"{low:.4g}..{high:.4g}" for low, high in zip(self.low, self.high, strict=True))

    @property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        return np.array(self.low, np.float32), np.array(self.high, np.float32)

    @property
    def span(self) -> np.ndarray:
        low, high = self.bounds
        return high - low

    def holds(self, inputs: np.ndarray) -> bool:
        (low, high), slack = self.bounds, _OVERSHOOT * self.span
        return bool(inputs.min() >= (low - slack).min() and inputs.max() <= (high + slack).max())

    def to_levels(self, inputs: np.ndarray) -> np.ndarray:
        """Values on the scale 0..255, not yet rounded."""
        return (inputs.astype(np.float32) - self.bounds[0]) * (LEVELS / self.span)

    def to_codes(self, inputs: np.ndarray) -> np.ndarray:
        return np.clip(np.rint(self.to_levels(inputs)), 0, LEVELS).astype(np.uint8)

    def from_levels(self, levels: np.ndarray) -> np.ndarray:
        """Arrays or tensors on the scale 0..255 as the model's inputs."""
        return levels * self.span / np.float32(LEVELS) + self.bounds[0]

    def decode(self, stored: np.ndarray) -> np.ndarray:
        """The model's inputs, from uint8 codes of this range or from float32 inputs."""
        return self.from_levels(stored) if stored.dtype == np.uint8 else stored


_CAFFE_MEAN = np.array([123.68, 116.779, 103.939])
# Channels are in RGB order. Models of Caffe's convention also take them reversed.
CONVENTIONS = {
    "0..1": ValueRange.of(0, 1),
    "0..255": ValueRange.of(0, LEVELS),
    "-1..1": ValueRange.of(-1, 1),
    "-0.5..0.5": ValueRange.of(-0.5, 0.5),
    "imagenet": ValueRange.standardised((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    "caffe": ValueRange.of(-_CAFFE_MEAN, LEVELS - _CAFFE_MEAN),
}


def is_picture_shape(shape: Sequence[int | None]) -> bool:
    """Whether one input is laid out as a grey or RGB image, channels last."""
    return len(shape) == 2 or (len(shape) == 3 and shape[-1] in (1, 3))
