"""Parts of a picture that stand in for the whole, at a fixed cost in memory.

An autoencoder normalises by statistics of all that it is shown. A mosaic of tiles from all over a picture has
about the picture's statistics, and one crop does not.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from cloak.networks.autoencoder import CELL
from cloak.preprocess import MAX_PANEL_ASPECT
from stitchmark.networks.lpips import MIN_SIDE as LPIPS_CELL

PIECE, BLOCK = 288, 400
# Trainers crop, so the evidence lays an encoder's grid this far in, where no step has laid it.
SHIFT = 5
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


def pieces(
    shape: tuple[int, ...], local: bool, rng: np.random.Generator | None
) -> Iterator[tuple[np.ndarray, ...]]:
    """Indices that cover a picture once, but for a rim of under 8 px. With `rng`, the cuts fall anew.

    If `local`, the pieces are small mosaics. Otherwise they are as large and as whole as memory allows.
    """
    longest, bands = (PIECE, _BANDS) if local else (MAX_PANEL_ASPECT * min(shape[:2]), 1)

    def cut(length: int) -> list[np.ndarray]:
        count, start = math.ceil(length / longest), (SHIFT + rng.integers(1, CELL)) % CELL if rng else 0
        cells = start + np.arange((length - start) // CELL * CELL).reshape(-1, CELL)
        if rng and local and count > 1:
            cells = np.roll(cells, rng.integers(len(cells)), 0)
        strips = np.array_split(cells, count * bands)
        return [np.concatenate(strips[first::count]).ravel() for first in range(count)]

    return (np.ix_(*spans) for spans in itertools.product(cut(shape[0]), cut(shape[1])))


def blocks(shape: tuple[int, ...], number: int) -> Iterator[tuple[slice, ...]]:
    """Rectangles that cover a picture once, on LPIPS's own grid. The cuts move with `number`."""

    def cut(length: int) -> list[slice]:
        count = math.ceil(length / BLOCK)
        inner = (
            (length * at // count // LPIPS_CELL + 2 * (number % 3 - 1)) * LPIPS_CELL for at in range(1, count)
        )
        return [slice(*ends) for ends in itertools.pairwise([0, *inner, length])]

    return itertools.product(cut(shape[0]), cut(shape[1]))
