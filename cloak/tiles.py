"""Parts of a picture that stand in for the whole, at a fixed cost in memory.

An autoencoder normalises by statistics of all that it is shown. A mosaic of tiles from all over a picture has
about the picture's statistics, and one crop does not.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from cloak.networks.autoencoder import CELL

PIECE = 288
# Trainers crop, so the evidence lays an encoder's grid this far in, where no step has laid it.
SHIFT = 5
# Most of a gradient depends on where the grid falls. In this order, that cancels within a few steps.
_SPREAD = ((0, 0), (4, 4), (2, 6), (6, 2), (1, 3), (5, 7), (3, 1), (7, 5))
SHIFTS = [(y, (x + turn) % CELL) for turn in range(CELL) for y, x in _SPREAD]
SHIFTS.remove((SHIFT, SHIFT))
_BANDS = 2
# Steps of the R2 sequence (Roberts, 2018): however many points are taken, they are evenly spread.
_R2 = np.array([0.7548776662466927, 0.5698402909980532])


def mosaic(image: np.ndarray, number: int, across: int, tile: int) -> np.ndarray:
    """The `number`th square of `across`² tiles. Images of one size are cut alike."""
    points = (0.5 + np.arange(number * across**2, (number + 1) * across**2)[:, None] * _R2) % 1
    # Centres fall anywhere and tiles wrap round, so that the edges count as much as the middle.
    corners = (points * image.shape[:2]).astype(int) - tile // 2
    spans = ((corner[:, None] + np.arange(tile)) % np.array(image.shape[:2])[:, None] for corner in corners)
    tiles = [image[np.ix_(*span)] for span in spans]
    return np.vstack([np.hstack(row) for row in itertools.batched(tiles, across)])  # noqa: B911


def pieces(shape: tuple[int, ...], local: bool, step: int) -> Iterator[tuple[np.ndarray, ...]]:
    """Indices that cover a picture once, but for a rim of under 8 px. The cuts move with `step`.

    If `local`, the pieces are small mosaics. Otherwise there is one.
    """

    def cut(length: int, start: int) -> list[np.ndarray]:
        cells = start + np.arange((length - start) // CELL * CELL).reshape(-1, CELL)
        if not local or length <= PIECE:
            return [cells.ravel()]
        count = math.ceil(length / PIECE)
        strips = np.array_split(np.roll(cells, 5 * step, 0), count * _BANDS)
        return [np.concatenate(strips[first::count]).ravel() for first in range(count)]

    top, left = SHIFTS[step % len(SHIFTS)]
    return (np.ix_(*spans) for spans in itertools.product(cut(shape[0], top), cut(shape[1], left)))
