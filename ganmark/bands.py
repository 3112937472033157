"""A picture on the mark's grid, split into cells and into bands of scale and colour. Part of the format."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ganmark import backend, grid
from ganmark.backend import Array, Backend, Shape

# Chips along the side of a cell, which is the unit that is bound to the picture.
CELL = 8
CELLS = grid.PERIOD // CELL

# JPEG's brightness, blue difference and red difference.
TO_YCC = np.array(
    [[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]], np.float32
)


class Band(NamedTuple):
    """One channel of `TO_YCC`, in samples that are `scale` chips wide."""

    channel: int
    scale: int


# These bands add secret signs to the picture.
SPREAD = (Band(0, 1), Band(1, 2), Band(2, 2), Band(1, 4), Band(2, 4))
# These move it onto a secret lattice.
LATTICES = (Band(0, 4), Band(0, 8))
BANDS = (*SPREAD, *LATTICES)


@dataclass(frozen=True, eq=False)
class Patch:
    """A picture, or a part of one, at one sample a chip.

    Attributes:
        colours: float32 H×W×3 RGB or H×W grey, from 0 to 255.
        origin: The row and column at which the pattern starts: the centre of the picture that was marked.
        valid: 1 where `colours` shows the picture and 0 elsewhere. None is everywhere.
        seam: For a piece among other things, how far its colours differ from theirs along its edge, in
            levels. None for a whole image, or a whole picture in one.
    """

    colours: Array
    origin: Shape
    valid: Array | None = None
    seam: float | None = None

    @classmethod
    def whole(cls, pixels: np.ndarray, shape: Shape | None = None) -> Patch:
        """A whole, upright uint8 picture, by default on the grid that it would be marked on."""
        shape = shape or grid.grid_shape(pixels.shape[:2])
        return cls(grid.colours(pixels, shape), (shape[0] // 2, shape[1] // 2))

    @property
    def luma(self) -> np.ndarray:
        return self.colours if self.colours.ndim == 2 else self.colours @ TO_YCC[0]


class Pyramid:
    """A patch, padded to whole cells.

    Attributes:
        planes: The picture at the scale and in the channel of each `SPREAD` band.
        luma: By scale, the brightness.
        valid: By scale, the share of each sample that shows the picture.
    """

    def __init__(self, patch: Patch, xp: Backend = backend) -> None:
        self.xp, self.seam = xp, patch.seam
        self.size = xp.shape(patch.colours)
        self.margin = top, left = -patch.origin[0] % CELL, -patch.origin[1] % CELL
        self._padding = top, -(self.size[0] + top) % CELL, left, -(self.size[1] + left) % CELL
        self._start = -patch.origin[0] - top, -patch.origin[1] - left
        colours = self.padded(patch.colours)
        if len(colours.shape) == 2:
            luma, half = colours, xp.pool(colours, 2)
            middle = [half, 0 * half, 0 * half]
        else:
            luma, *chroma = xp.split(xp.mix(colours, TO_YCC))
            middle = [xp.pool(plane, 2) for plane in (luma, *chroma)]
        coarse = [xp.pool(plane, 2) for plane in middle]
        self.luma = {1: luma, 2: middle[0], 4: coarse[0]}
        self.planes = [luma, *middle[1:], *coarse[1:]]
        self.sides = xp.shape(luma)
        rows, columns = (
            xp.floats((xp.arange(side) >= margin) & (xp.arange(side) < margin + size))
            for side, margin, size in zip(self.sides, self.margin, self.size, strict=True)
        )
        valid = rows[:, None] * columns
        if patch.valid is not None:
            valid *= self.padded(xp.floats(patch.valid))
        self.valid = {1: valid, 2: (half := xp.pool(valid, 2)), 4: xp.pool(half, 2)}

    def padded(self, image: Array) -> Array:
        return self.xp.pad(image, *self._padding)

    def unpadded(self, image: Array) -> Array:
        top, left = self.margin
        return image[top : top + self.size[0], left : left + self.size[1]]

    def places(self, scale: int, axis: int) -> Array:
        """Where in the period each row (`axis` 0) or column of samples `scale` chips wide lies."""
        return (self.xp.arange(self.sides[axis] // scale) + self._start[axis] // scale) % (
            grid.PERIOD // scale
        )

    def cut(self, table: Array, scale: int) -> Array:
        """The part of a table, one period wide, that lies under the picture."""
        return self.xp.take(self.xp.take(table, self.places(scale, 0)), self.places(scale, 1), 1)
