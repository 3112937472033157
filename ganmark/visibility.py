"""A hard limit on the mark's strength at each place, which no generator may exceed."""

from enum import IntEnum
from typing import Any

import cv2
import numpy as np

from ganmark.backend import Array, Backend

# Root mean square, in grey levels. On flat colour nearly every pixel then moves by one level or none.
FLAT = 0.6
BUSY = 6.0
_ON_AN_EDGE = 0.7
# Flat colour is a margin where a square of this many chips holds nothing else.
_BESIDE_CONTENT = 25


def limit(luma: Any, cv: Any = cv2, xp: Any = np) -> Any:
    """The strongest change that the detail around each chip hides. A smooth gradient hides none.

    `luma` is float32. For a tensor, `cv` and `xp` stand in for OpenCV and NumPy.
    """
    detail = abs(luma - cv.blur(luma, (3, 3)))
    # Texture has detail all around. A line or an edge has flat colour beside it, where beads would show.
    texture = cv.erode(cv.blur(detail, (3, 3)), np.ones((7, 7), np.uint8))
    edge = xp.minimum(0.2 * cv.medianBlur(detail, 3), _ON_AN_EDGE)
    return xp.minimum(FLAT + xp.maximum(2 * (texture - 0.2), edge), BUSY)


def faint_limit(luma: np.ndarray, share: float) -> np.ndarray:
    """A `share` of the least detail around each chip, so nothing on flat colour, where LPIPS sees most."""
    detail = luma - cv2.GaussianBlur(luma, (0, 0), 1)
    size = np.sqrt(cv2.GaussianBlur(detail * detail, (0, 0), 1))
    return np.minimum(share * cv2.erode(size, np.ones((5, 5), np.uint8)), BUSY)


class Spare(IntEnum):
    """What is left untouched. A picture that has no other room for the mark gets the next, which spares less."""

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


def room(luma: Array, spare: Array, xp: Backend) -> Array:
    """1 where the mark may go and 0 where it may not, for one of `Spare`."""
    # Inside a flat area, however it was resampled, nothing differs by a fiftieth of a level.
    flat = xp.floats(-xp.erode(-luma, 5) - xp.erode(luma, 5) < 0.02)
    spared = xp.where(spare == Spare.FLAT_COLOUR, flat, flat * xp.floats(luma > 254.9))
    margins = xp.erode(flat, _BESIDE_CONTENT)
    return xp.erode(1 - xp.maximum(margins, spared * xp.floats(spare != Spare.MARGINS)), 5)
