"""Pixel art that was enlarged keeps its blocks: each gets one change, so the file stays small."""

from typing import NamedTuple

import numpy as np

from ganmark import grid

# In chips. Larger blocks could not hold even the lattices.
_LARGEST_BLOCK = 4.2
# At most this share of rows and of columns differ from the one before, as at twice the size.
_MOST_DISTINCT = 0.55
_SAMPLED_COLUMNS = 64


class Blocks(NamedTuple):
    """The first row and the first column of each block."""

    rows: np.ndarray
    columns: np.ndarray

    def evened(self, marked: np.ndarray) -> np.ndarray:
        """Each block in its mean colour."""
        heights, widths = (
            np.diff(starts, append=side) for starts, side in zip(self, marked.shape, strict=False)
        )
        sums = np.add.reduceat(np.add.reduceat(marked, self.rows, 0, np.uint16), self.columns, 1, np.uint32)
        means = np.rint(sums.T / np.outer(widths, heights)).T.astype(np.uint8)
        return means.repeat(heights, 0).repeat(widths, 1)


def blocks_of(pixels: np.ndarray) -> Blocks | None:
    """The blocks, if the picture is made of small squares of one colour each."""
    # A few columns rule out any photo.
    if _differs(pixels[:, :: max(1, pixels.shape[1] // _SAMPLED_COLUMNS)]).mean() > _MOST_DISTINCT:
        return None
    largest = _LARGEST_BLOCK * len(pixels) / grid.grid_shape(pixels.shape[:2])[0]
    starts = []
    for lines in (pixels, pixels.swapaxes(0, 1)):
        edges = np.flatnonzero(np.r_[True, _differs(lines)])
        lengths = np.diff(edges, append=len(lines))
        side = int(np.median(lengths))
        if not 2 <= side <= largest:
            return None
        # Where nothing is drawn across the whole picture, blocks of that size go on.
        parts = np.maximum(np.rint(lengths / side), 1).astype(int)
        runs = zip(edges, lengths, parts, strict=True)
        starts.append(np.concatenate([edge + np.arange(n) * length // n for edge, length, n in runs]))
    return Blocks(*starts)


def _differs(lines: np.ndarray) -> np.ndarray:
    return (lines[1:] != lines[:-1]).reshape(len(lines) - 1, -1).any(1)
