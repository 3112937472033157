"""The range that a model's inputs live in, and its 8-bit grid."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stitchmark.errors import InputError

LEVELS = 255
# Cubic resampling and added noise leave the range by a little.
_OVERSHOOT = 0.1


@dataclass(frozen=True)
class ValueRange:
    """The values of black and white: one number each, or one for each channel."""

    low: tuple[float, ...]
    high: tuple[float, ...]

    @classmethod
    def of(cls, low: Any, high: Any) -> ValueRange:
        lows, highs = np.ravel(low).astype(np.float32), np.ravel(high).astype(np.float32)
        if not (0 < len(lows) == len(highs) and np.isfinite([lows, highs]).all() and (lows < highs).all()):
            raise InputError(f"An input range needs finite values with low < high. Received: {low}, {high}.")
        return cls(tuple(lows.tolist()), tuple(highs.tolist()))

    @classmethod
    def infer(cls, inputs: np.ndarray) -> ValueRange:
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
        return cls.of(lows, np.where(highs > lows, highs, lows + 1))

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

    def from_levels(self, levels: Any) -> Any:
        """Arrays or tensors on the scale 0..255 as the model's inputs."""
        return levels * self.span / np.float32(LEVELS) + self.bounds[0]
