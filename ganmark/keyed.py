"""Everything that one key contributes to the mark. This is part of the stored format.

It all comes from SHAKE-256, never from NumPy's generators, whose streams may change between releases.
Each purpose has its own stream, so learning one layer of the mark says nothing about another.
"""

import hashlib
import math
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from scipy import fft, special

from ganmark import message
from ganmark.bands import BANDS, CELLS, LATTICES, SPREAD
from ganmark.binding import FEATURES, TONE_DISTANCES
from ganmark.grid import PERIOD
from stitchmark.secret import SecretKey

NONCE_BITS = 8
SYNC_WAVES = 128
PUBLIC_ORBITS = 6
# In cycles a period. Photos drown lower frequencies, and shrinking removes higher ones.
_SYNC_BAND = (40, 200)
_PUBLIC_BAND = (56, 150)
# Straight edges and JPEG blocks crowd the axes.
_OFF_AXIS = 16
_APART = 6

Region = Callable[[int, int], bool]


class Waves(NamedTuple):
    """Plane waves: (K, 2) whole cycles a period as (across, down), and K phases."""

    cycles: np.ndarray
    phases: np.ndarray

    def spectrum(self, values: np.ndarray, size: int) -> np.ndarray:
        """`values` at the waves' frequencies, laid out for a `size`×`size` inverse real FFT."""
        half = np.zeros((size, size // 2 + 1), np.complex64)
        half[self.cycles[:, 1], self.cycles[:, 0]] = values
        return half

    def render(self) -> np.ndarray:
        """One period, with unit variance."""
        plane = fft.irfft2(self.spectrum(np.exp(1j * self.phases), PERIOD))
        return plane / plane.std()


class Tables(NamedTuple):
    """All of a key that version 2 needs. None depends on the picture, so a SavedModel can hold them.

    Attributes:
        directions: By cell and band, what the picture's shapes are projected on to give a phase.
        tone_directions: By cell and lattice, the same for its tones.
        signs: By spread band, two periods of fair signs: the carrier's cosine and sine components.
        dither: By lattice band, each sample's offset as an angle.
        nonce_masks: By band and cell, the bits of the nonce whose parity flips that cell.
        slots: By band, the slot of the message's codeword that each sample carries.
    """

    directions: np.ndarray
    tone_directions: np.ndarray
    signs: list[np.ndarray]
    dither: list[np.ndarray]
    nonce_masks: np.ndarray
    slots: list[np.ndarray]
    code: message.Code


class MarkKey:
    """Both versions of the mark have the same waves, so one search and one public detector serve both."""

    PURPOSE = "mark/1"

    def __init__(self, key: SecretKey) -> None:
        self.fingerprint = key.fingerprint
        self._key = key

    def stream(self, purpose: str, length: int) -> bytes:
        return hashlib.shake_256(self._key.derive(f"{self.PURPOSE}/{purpose}")).digest(length)

    def _words(self, purpose: str, *sides: int) -> np.ndarray:
        stream = hashlib.shake_256(self._key.derive(f"mark/2/{purpose}")).digest(2 * math.prod(sides))
        return np.frombuffer(stream, "<u2").astype(np.int32).reshape(sides)

    def _normal(self, purpose: str, *sides: int) -> np.ndarray:
        return special.ndtri((self._words(purpose, *sides) + 0.5) / 2**16).astype(np.float32)

    @cached_property
    def tables(self) -> Tables:
        # One word a chip: two signs, and twelve bits of slot.
        chips = [
            self._words(f"chips/{index}", *[PERIOD // band.scale] * 2) for index, band in enumerate(BANDS)
        ]
        return Tables(
            self._normal("directions", CELLS**2, len(BANDS), FEATURES),
            self._normal("tones", CELLS**2, *TONE_DISTANCES.shape) * TONE_DISTANCES,
            [
                np.array([1 - 2 * (words >> bit & 1) for bit in (15, 14)], np.int8)
                for words in chips[: len(SPREAD)]
            ],
            [
                (2 * np.pi / 2**16 * self._words(f"dither/{scale}", *[PERIOD // scale] * 2)).astype(
                    np.float32
                )
                for _, scale in LATTICES
            ],
            self._words("nonce", len(BANDS), CELLS**2) % 2**NONCE_BITS,
            [words % message.SLOTS for words in chips],
            message.Code(
                self._words("quarters", message.QUARTERS, message.QUARTER_SLOTS),
                self._words("check", message.QUARTERS + 1, message.SYMBOLS),
            ),
        )

    @cached_property
    def sync(self) -> Waves:
        """Waves whose constellation shows the detector how a copy was cropped, scaled and turned."""
        return self._waves("sync", self._spaced("sync", _SYNC_BAND, SYNC_WAVES, lambda x, y: True))

    @cached_property
    def public(self) -> Waves:
        """The only layer that a public detector may learn. Mirrors and quarter turns keep its frequencies."""
        base = self._spaced("public", _PUBLIC_BAND, PUBLIC_ORBITS, lambda x, y: y > 0 and x >= y + _APART)
        return self._waves("public", [wave for x, y in base for wave in [(x, y), (x, -y), (y, x), (y, -x)]])

    @cached_property
    def sync_plane(self) -> np.ndarray:
        return self.sync.render()

    @cached_property
    def public_plane(self) -> np.ndarray:
        return self.public.render()

    def _waves(self, purpose: str, cycles: list[tuple[int, int]]) -> Waves:
        turns = np.frombuffer(self.stream(f"{purpose}/phases", 2 * len(cycles)), "<u2") / 2**16
        return Waves(np.array(cycles), 2 * np.pi * turns)

    def _spaced(
        self, purpose: str, band: tuple[int, int], count: int, allowed: Region
    ) -> list[tuple[int, int]]:
        chosen: list[tuple[int, int]] = []
        for x, y in self._frequencies(purpose):
            inside = band[0] ** 2 <= x * x + y * y <= band[1] ** 2 and min(x, abs(y)) >= _OFF_AXIS
            if inside and allowed(x, y) and all(max(abs(x - a), abs(y - b)) >= _APART for a, b in chosen):
                chosen.append((x, y))
                if len(chosen) == count:
                    break
        return chosen

    def _frequencies(self, purpose: str) -> Iterator[tuple[int, int]]:
        words = np.frombuffer(self.stream(f"{purpose}/cycles", 2**14), "<u2").reshape(-1, 2).tolist()
        return ((x % 256, y % 512 - 256) for x, y in words)


@lru_cache(maxsize=16)
def mark_key(key: SecretKey) -> MarkKey:
    return MarkKey(key)
