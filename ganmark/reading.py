"""Read the mark from brightness that is already on its grid."""

import itertools
import math
from dataclasses import dataclass

import cv2
import numpy as np
from scipy import linalg, special

from ganmark import grid
from ganmark.keyed import MarkKey
from ganmark.layers import SYMBOLS, check_purpose, half_purposes

WRONG_MESSAGE_RATE = 1e-9
_GUESSES_A_HALF = 4
_HADAMARD = linalg.hadamard(256, np.float32)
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
    chips: np.ndarray
    z: float
    nonce: int

    @classmethod
    def of(cls, key: MarkKey, folded: np.ndarray) -> "Reading":
        """`folded` is a residual summed onto one period."""
        chips = folded / max(math.sqrt(np.square(folded).sum(dtype=np.float64)), 1e-3)
        scores = _symbol_scores(key, "proof", chips)
        return cls(key, chips, float(scores.max()), int(scores.argmax()))

    @classmethod
    def in_place(cls, key: MarkKey, luma: np.ndarray) -> "Reading":
        """Read a whole, upright picture, given as brightness on its grid."""
        return cls.of(key, grid.fold(residual(luma)))

    def message(self) -> int | None:
        """The 32-bit message, if the check layer confirms one. Each message has independent signs there."""
        halves = (_symbol_scores(self.key, purpose, self.chips) for purpose in half_purposes(self.nonce))
        guesses = [np.argpartition(-scores, range(_GUESSES_A_HALF))[:_GUESSES_A_HALF] for scores in halves]
        for high, low in itertools.product(*guesses):
            message = int(high) * SYMBOLS + int(low)
            z = float((self.chips * self.key.signs(check_purpose(self.nonce, message))).sum())
            if log_tail(z, _GUESSES_A_HALF**2) < math.log(WRONG_MESSAGE_RATE):
                return message
        return None


def _symbol_scores(key: MarkKey, purpose: str, chips: np.ndarray) -> np.ndarray:
    """The score of every 16-bit value at once, by a Walsh–Hadamard transform."""
    sums = np.bincount(key.groups.ravel(), (chips * key.signs(purpose)).ravel(), SYMBOLS)
    return (_HADAMARD @ sums.astype(np.float32).reshape(256, 256) @ _HADAMARD).ravel()
