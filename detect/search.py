"""The ways of laying an image on the mark's grid that are worth a try, cheapest first.

Nothing here looks at the proof layer. So these tries are independent of the signs that score them, and
the p-value only has to allow for their number.
"""

import math
from collections.abc import Iterator

import numpy as np

from detect.alignment import Aligner, folded_residual
from detect.spectrum import Spectrum
from ganmark import grid
from ganmark.keyed import MarkKey
from ganmark.read import residual

# (geometric mean of the sides to work at, least and most chips across one of those pixels)
_WHOLE_OR_CROP = (400, (0.2, 1.35))
_PART_OF_A_PAGE = (800, (0.55, 1.5))
_GUESSES = 5
_POLISHED = 2
MAX_TRIES = 2 * 8 + 2 * _POLISHED


class _Level:
    def __init__(self, pixels: np.ndarray, side: int, chips: tuple[float, float]) -> None:
        factor = side / math.sqrt(pixels.shape[0] * pixels.shape[1])
        if factor > 1:
            # Enlarging adds nothing, so keep the pixels and widen the range of scales instead.
            factor, chips = 1, (chips[0], min(chips[1] * factor, 2.5))
        height, width = (max(1, round(length * factor)) for length in pixels.shape[:2])
        self.luma = grid.luma(pixels, (height, width))
        self.detail = residual(self.luma)
        self.spectrum = Spectrum(self.detail, chips)

    def tries(self, key: MarkKey) -> Iterator[grid.Chips]:
        aligner = Aligner(self.detail, key.sync)
        poses = [aligner.place(matrix) for matrix in self.spectrum.guesses(key.sync.cycles, _GUESSES)]
        for pose in sorted(poses, key=lambda pose: -pose.score)[:_POLISHED]:
            yield folded_residual(self.luma, aligner.polish(pose))


class Search:
    """Yields folded residuals with the key to score each against: at most `MAX_TRIES` a key."""

    def __init__(self, pixels: np.ndarray, keys: list[MarkKey]) -> None:
        self._pixels, self._keys = pixels, keys
        self._shape = pixels.shape[0], pixels.shape[1]

    def __iter__(self) -> Iterator[tuple[MarkKey, grid.Chips]]:
        for folded in self._in_place():
            yield from ((key, folded) for key in self._keys)
        levels = [_WHOLE_OR_CROP]
        if math.prod(self._shape) > (1.2 * _WHOLE_OR_CROP[0]) ** 2:
            levels.append(_PART_OF_A_PAGE)
        for side, chips in levels:
            level = _Level(self._pixels, side, chips)
            yield from ((key, folded) for key in self._keys for folded in level.tries(key))

    def _in_place(self) -> Iterator[grid.Chips]:
        """The whole picture at any size, mirrored or turned by quarters. This needs no sync waves."""
        for shape in dict.fromkeys([grid.grid_shape(self._shape), grid.scaled_shape(self._shape)]):
            detail = residual(grid.luma(self._pixels, shape))
            for side in (detail, detail[:, ::-1]):
                yield from (grid.fold(np.rot90(side, quarters)) for quarters in range(4))
