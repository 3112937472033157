"""The reader of version 1 marks, which nothing writes any more.

Such a mark is in brightness alone, and is not bound to its picture: it cannot show whose picture it is. It
has the waves of version 2, a layer of secret signs that carries a 16-bit nonce, and three layers, keyed by
that nonce, for the halves of a 32-bit message and their check.
"""

import itertools
import math
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar

import cv2
import numpy as np

from ganmark import backend, grid
from ganmark.backend import Array
from ganmark.bands import Pyramid
from ganmark.keyed import MarkKey
from ganmark.message import SYMBOLS, WRONG_MESSAGE_RATE, walsh_hadamard
from ganmark.reading import residual
from ganmark.significance import log_tail

TRIES = SYMBOLS
_GUESSES_A_HALF = 4


@dataclass(frozen=True)
class Reading:
    """The best of the `TRIES` nonces, for one key and one alignment of the image."""

    version: ClassVar[int] = 1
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
        return next(iter(self.messages()), None)

    def check_signs(self, message: int) -> np.ndarray:
        """One flat period of the signs that confirm a message. Each message has independent ones."""
        return signs(self.key, f"check/{self.nonce}/{message}")

    def messages(self) -> list[int]:
        """Every message that the check layer confirms, the strongest first."""
        halves = (_symbol_scores(self.key, f"{half}/{self.nonce}", self.chips) for half in ("high", "low"))
        best = (np.argpartition(-scores, _GUESSES_A_HALF)[:_GUESSES_A_HALF].tolist() for scores in halves)
        candidates = [high * SYMBOLS + low for high, low in itertools.product(*best)]
        checks = {
            m: float(self.chips.values @ self.check_signs(m).take(self.chips.places)) for m in candidates
        }
        confirmed = [m for m in candidates if log_tail(checks[m], len(checks)) < math.log(WRONG_MESSAGE_RATE)]
        return sorted(confirmed, key=lambda message: -checks[message])


@lru_cache(maxsize=8)
def signs(key: MarkKey, purpose: str) -> np.ndarray:
    """One flat period of independent, fair ±1."""
    bits = np.unpackbits(np.frombuffer(key.stream(purpose, grid.PERIOD**2 // 8), np.uint8))
    return 1 - 2 * bits.view(np.int8)


@lru_cache(maxsize=16)
def masks(key: MarkKey) -> np.ndarray:
    """For each chip of one flat period, which bits of a 16-bit symbol it carries the parity of."""
    return np.frombuffer(key.stream("groups", 2 * grid.PERIOD**2), "<u2")


def proof_scores(key: MarkKey, pyramid: Pyramid, detail: Array) -> Array:
    """Every nonce's score for the residual of a whole pyramid, on either backend."""
    xp = pyramid.xp
    places = pyramid.places(1, 0)[:, None] * grid.PERIOD + pyramid.places(1, 1)
    folded = xp.sum_by(places, detail, grid.PERIOD**2)
    sums = xp.sum_by(masks(key).astype(np.int32), folded * signs(key, "proof").astype(np.float32), SYMBOLS)
    return walsh_hadamard(sums, 16, xp)[0] / xp.sqrt(xp.total(folded * folded) + 1e-6)


def _signed(key: MarkKey, purpose: str, chips: grid.Chips) -> np.ndarray:
    return chips.values * signs(key, purpose).take(chips.places)


def _symbol_scores(key: MarkKey, purpose: str, chips: grid.Chips) -> np.ndarray:
    sums = backend.sum_by(masks(key).take(chips.places), _signed(key, purpose, chips), SYMBOLS)
    return walsh_hadamard(sums, 16)[0]
