"""The student's training examples, and the teacher's verdicts on them.

A marked example has the owner's public layer, and the other layers of a throwaway key. So nothing that the
owner's proof rests on ever reaches the student.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
import tensorflow as tf
from scipy.special import expit

from detect.public.features import SHAPE, brightness, wave_powers
from ganmark import grid
from ganmark.embedding import REFINED, Embedding
from ganmark.keyed import MarkKey
from ganmark.reading import residual
from stitchmark import edits
from stitchmark.secret import KEY_BYTES, SecretKey

# The teacher is in two minds at this score. Without the mark, a shrunken copy's has a spread of up to 2.
_DOUBTFUL_Z, _SOFTNESS = 7.0, 1.5
# An example costs more to make than to learn from, so it is shown several times, with its waves reordered.
ECHOES = 3


class TrainingExample(NamedTuple):
    features: np.ndarray
    marked: bool
    teacher: float


def throwaway_mark(pixels: np.ndarray, rng: np.random.Generator, owner: MarkKey | None = None) -> np.ndarray:
    """A stranger's mark at the default strength, or one with `owner`'s public layer in place of its own."""
    key = MarkKey(SecretKey(rng.bytes(KEY_BYTES)))
    if owner:
        key.public_plane = owner.public_plane
    return Embedding(pixels, key, int(rng.integers(2**32)), budget=REFINED).pixels()


def _degraded(grey: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if rng.random() < 0.15:
        grey = edits.noise(grey, rng.uniform(1, 6), int(rng.integers(2**31)))
    if rng.random() < 0.3:
        grey = edits.rescale(grey, rng.uniform(0.45, 1))
    return edits.jpeg(grey, int(rng.integers(25, 90))) if rng.random() < 0.7 else grey


def _window(shape: tuple[int, ...], area: float, place: np.ndarray) -> tuple[slice, ...]:
    kept = np.maximum(np.rint(np.array(shape) * area**0.5), 1).astype(int)
    starts = ((shape - kept) * place).astype(int)
    return tuple(slice(start, start + length) for start, length in zip(starts, kept, strict=True))


class Examples:
    """An endless stream of examples, from unmarked grey `hosts`."""

    def __init__(self, hosts: Sequence[np.ndarray], owner: MarkKey, rng: np.random.Generator) -> None:
        self._hosts, self._owner, self._rng = hosts, owner, rng
        self._features = tf.function(
            lambda grey: wave_powers(brightness(grey[..., None]), owner.public.cycles),
            [tf.TensorSpec((None, None), tf.uint8)],
            autograph=False,
        )

    def __iter__(self) -> Iterator[TrainingExample]:
        while True:
            for example in self.from_one_host():
                for _ in range(ECHOES):
                    rows = self._rng.permuted(np.arange(SHAPE[0]).reshape(-1, 4), axis=1).ravel()
                    yield example._replace(features=example.features[rows])

    def from_one_host(self, strength: float = 1.0) -> Iterator[TrainingExample]:
        """One unmarked, three with the owner's public layer, and two with a stranger's mark."""
        rng, host = self._rng, self._hosts[int(self._rng.integers(len(self._hosts)))]
        factor = rng.uniform(0.9, 1.6) * grid.SIDE / math.sqrt(host.size)
        host = edits.stretch(host, factor * rng.uniform(0.85, 1.15), factor)
        yield self._example(host, marked=False)
        for owner, count in ((self._owner, 3), (None, 2)):
            mark = throwaway_mark(host, rng, owner)
            for _ in range(count):
                share = strength * rng.uniform(0.5, 1.0)
                yield self._example(cv2.addWeighted(mark, share, host, 1 - share, 0), marked=bool(owner))

    def _example(self, grey: np.ndarray, marked: bool) -> TrainingExample:
        rng = self._rng
        area, place = min(1.0, rng.uniform(0.35, 1.8)), rng.random(2)
        degraded = _degraded(grey, rng)
        shown = degraded[_window(degraded.shape, area, place)]
        if rng.random() < 0.15:
            border = (rng.uniform(0, 0.3, (2, 2)) * np.array(shown.shape)[:, None]).astype(int)
            shown = np.pad(shown, border, constant_values=rng.integers(256))
        # The teacher is asked about marked examples only, so its answers on others cannot leak.
        teacher = self._teacher(degraded, grid.grid_shape(grey.shape), area, place) if marked else 0.0
        return TrainingExample(self._features(shown).numpy(), marked, teacher)

    def _teacher(self, grey: np.ndarray, chips: grid.Shape, area: float, place: np.ndarray) -> float:
        """The secret reader's confidence in the public layer, with the alignment and the phases known."""
        window = _window(chips, area, place)
        detail = residual(grid.luma(grey, chips))[window]
        match = np.sum(detail * grid.cut(self._owner.public_plane, chips)[window])
        return float(expit((abs(match) / (cv2.norm(detail) + 1e-6) - _DOUBTFUL_Z) / _SOFTNESS))
