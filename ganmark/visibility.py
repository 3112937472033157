"""A hard limit on the mark's strength at each place, which no generator may exceed."""

from enum import IntEnum

from ganmark.backend import Array, Backend

# Root mean square, in grey levels. On flat colour nearly every pixel then moves by one level or none.
FLAT = 0.6
BUSY = 6.0
_ON_AN_EDGE = 0.7
# Flat colour is a margin where a square of this many chips holds nothing else.
_BESIDE_CONTENT = 25


class Spare(IntEnum):
    """What is left untouched. A picture with no other room for the mark gets the next, which spares less."""

    FLAT_COLOUR = 0
    WHITE = 1
    MARGINS = 2


def strength_limit(luma: Array, xp: Backend) -> Array:
    """The strongest change that the detail around each chip hides. A smooth gradient hides none."""
    around = xp.box(abs(luma - xp.box(luma, 3)), 3)
    # Texture has detail all around. A line or an edge has flat colour beside it, where beads would show.
    near = xp.erode(around, 3)
    hidden = xp.maximum(2 * (xp.erode(near, 5) - 0.2), xp.minimum(0.2 * near, _ON_AN_EDGE))
    return xp.minimum(FLAT + hidden, BUSY)


def rooms(luma: Array, xp: Backend) -> list[Array]:
    """For each of `Spare`, 1 where the mark may go and 0 where it may not."""
    # Inside a flat area, however it was resampled, nothing differs by a fiftieth of a level.
    flat = xp.floats(-xp.erode(-luma, 5) - xp.erode(luma, 5) < 0.02)
    margins = xp.erode(flat, _BESIDE_CONTENT)
    white = xp.maximum(margins, flat * xp.floats(luma > 254.9))
    return [xp.erode(1 - spared, 5) for spared in (flat, white, margins)]
