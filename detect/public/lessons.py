"""The student's examples, and the teacher's verdicts on them.

A marked example has the owner's public layer, and the other layers of a throwaway key. So nothing that the
owner's proof rests on ever reaches the student.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.special import expit

from detect.public.view import SHAPE, view_of_pixels
from ganmark import grid
from ganmark.embed import Embedding
from ganmark.generator import shipped_generator
from ganmark.keyed import MarkKey
from ganmark.read import Gridded, residual
from stitchmark import edits
from stitchmark.secret import KEY_BYTES, SecretKey

# The teacher's score at which a reader that does not know the alignment is in two minds.
_DOUBTFUL_Z, _SOFTNESS = 10.0, 1.5
# The network costs less than making an example, so it sees each several times, slid as by a slight crop.
ECHOES, _SLIDE = 3, 4


def throwaway_mark(pixels: np.ndarray, rng: np.random.Generator, owner: MarkKey | None = None) -> Embedding:
    """A stranger's mark at the default strength, or one with `owner`'s public layer in place of its own."""
    key = MarkKey(SecretKey(rng.bytes(KEY_BYTES)))
    if owner:
        key.public_plane = owner.public_plane
    return Embedding(Gridded(pixels), key, int(rng.integers(2**32)), shipped_generator(), refine=True)


def _worn(grey: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if rng.random() < 0.15:
        grey = edits.noise(grey, rng.uniform(1, 6), int(rng.integers(2**31)))
    if rng.random() < 0.3:
        grey = edits.rescale(grey, rng.uniform(0.55, 1))
    return edits.jpeg(grey, int(rng.integers(35, 95))) if rng.random() < 0.6 else grey


def _window(shape: tuple[int, ...], area: float, place: np.ndarray) -> tuple[slice, ...]:
    kept = np.maximum(np.rint(np.array(shape) * area**0.5), 1).astype(int)
    starts = ((shape - kept) * place).astype(int)
    return tuple(slice(start, start + length) for start, length in zip(starts, kept, strict=True))


@dataclass
class Lessons:
    """An endless stream of (view, target) from unmarked grey `hosts`. Raise `strength` for easier ones."""

    hosts: Sequence[np.ndarray]
    owner: MarkKey
    distil: bool
    rng: np.random.Generator
    strength: float = 1.0

    def __call__(self) -> Iterator[tuple[np.ndarray, float]]:
        while True:
            for view, target in self._from_one_host():
                padded = np.pad(view, [(0, 0), (_SLIDE, _SLIDE), (0, 0)], "reflect")
                for start in self.rng.choice(2 * _SLIDE + 1, ECHOES, replace=False):
                    yield padded[:, start : start + SHAPE[1]], target

    def _from_one_host(self) -> Iterator[tuple[np.ndarray, float]]:
        rng, host = self.rng, self.hosts[int(self.rng.integers(len(self.hosts)))]
        factor = rng.uniform(1.05, 1.7) * grid.SIDE / math.sqrt(host.size)
        host = edits.stretch(host, factor * rng.uniform(0.85, 1.15), factor)
        yield self._lesson(host, marked=False)
        for owner in (self.owner, None):
            mark = throwaway_mark(host, rng, owner)
            for _ in range(2):
                yield self._lesson(mark.pixels(self.strength * rng.uniform(0.7, 1.2)), marked=bool(owner))

    def _lesson(self, grey: np.ndarray, marked: bool) -> tuple[np.ndarray, float]:
        """The teacher is asked about marked examples only, so its answers on others cannot leak."""
        area, place = min(1.0, self.rng.uniform(0.38, 1.35)), self.rng.random(2)
        worn = _worn(grey, self.rng)
        view = view_of_pixels(worn[_window(worn.shape, area, place)][..., None]).numpy()
        if not (marked and self.distil):
            return view, float(marked)
        chips = grid.grid_shape(grey.shape[:2])
        window = _window(chips, area, place)
        detail = residual(grid.luma(worn, chips))[window]
        z = abs(np.sum(detail * grid.cut(self.owner.public_plane, chips)[window])) / (cv2.norm(detail) + 1e-6)
        return view, float(expit((z - _DOUBTFUL_Z) / _SOFTNESS))
