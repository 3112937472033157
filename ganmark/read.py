"""Read the mark from brightness that is already on its grid."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from scipy import linalg, special

from ganmark import grid
from ganmark.keyed import MarkKey
from ganmark.layers import SYMBOLS, check_purpose, half_purposes

WRONG_MESSAGE_RATE = 1e-9
GUESSES_A_HALF = 4
_HADAMARD = linalg.hadamard(16, np.float32)
# The residual's filter. It is no part of the format, so a later release may read old marks better.
DETAIL_SIGMA, POWER_SIGMA = 1.0, 1.5
NOISE_FLOOR, DAMPING, SHARPENING = 0.3, 0.65, 0.7


def residual(luma: np.ndarray, valid: np.ndarray | None = None) -> np.ndarray:
    """Fine detail, turned down wherever the picture's own detail is strong. It knows no secret."""
    detail = luma - cv2.GaussianBlur(luma, (0, 0), DETAIL_SIGMA)
    if valid is not None:
        detail *= valid
    power = cv2.GaussianBlur(detail * detail, (0, 0), POWER_SIGMA)
    weighted = detail * cv2.pow(power + NOISE_FLOOR, -DAMPING)
    return weighted - SHARPENING * cv2.GaussianBlur(weighted, (0, 0), DETAIL_SIGMA)


def log_tail(z: float, tries: float) -> float:
    """log of a bound on the chance that any of `tries` scores reaches `z` without the mark.

    A score is Σ sᵢrᵢ/‖r‖ with secret fair signs sᵢ. For every r, so for every image, its tail is at most
    3.18 times the normal one (Bentkus and Dzindzalieva, 2015).
    """
    return min(0.0, math.log(3.18 * tries) + float(special.log_ndtr(-z)))


@dataclass(frozen=True)
class Reading:
    """The best of the proof layer's 65,536 nonces, for one key and one alignment of the image."""

    key: MarkKey
    chips: grid.Chips
    z: float
    nonce: int

    @classmethod
    def of(cls, key: MarkKey, residual: grid.Chips) -> Reading:
        chips = residual._replace(values=residual.values / max(cv2.norm(residual.values), 1e-3))
        scores = _symbol_scores(key, "proof", chips)
        return cls(key, chips, float(scores.max()), int(scores.argmax()))

    @classmethod
    def in_place(cls, key: MarkKey, luma: np.ndarray) -> Reading:
        """Read a whole, upright picture, given as brightness on its grid."""
        return cls.of(key, grid.fold(residual(luma)))

    def message(self) -> int | None:
        """The 32-bit message, if the check layer confirms one. Each message has independent signs there."""
        halves = (_symbol_scores(self.key, purpose, self.chips) for purpose in half_purposes(self.nonce))
        for high, low in itertools.product(*map(_best, halves)):
            message = high * SYMBOLS + low
            z = float(_signed(self.key, check_purpose(self.nonce, message), self.chips).sum())
            if log_tail(z, GUESSES_A_HALF**2) < math.log(WRONG_MESSAGE_RATE):
                return message
        return None


class Gridded:
    """A whole, upright picture on its grid. It is resampled once, and read once for each key."""

    def __init__(self, pixels: np.ndarray) -> None:
        self.pixels = pixels
        luma = self.luma = grid.luma(pixels, grid.grid_shape(pixels.shape[:2]))
        self.reading = cache(lambda key: Reading.in_place(key, luma))


def _best(scores: np.ndarray) -> Iterator[int]:
    for _ in range(GUESSES_A_HALF):
        yield (best := int(scores.argmax()))
        scores[best] = -np.inf


def _signed(key: MarkKey, purpose: str, chips: grid.Chips) -> np.ndarray:
    return chips.values * key.signs(purpose).take(chips.places)


def _symbol_scores(key: MarkKey, purpose: str, chips: grid.Chips) -> np.ndarray:
    """The score of every 16-bit value at once, by a Walsh–Hadamard transform."""
    scores = np.zeros(SYMBOLS, np.float32)
    np.add.at(scores, key.groups.take(chips.places), _signed(key, purpose, chips))
    for _ in range(4):  # Four bits at a time.
        scores = scores.reshape(16, -1).T @ _HADAMARD
    return scores.ravel()
