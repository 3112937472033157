"""A hard limit on the mark's strength at each place, which no generator may exceed."""

from typing import Any

import cv2
import numpy as np

# Root mean square, in grey levels. On flat colour nearly every pixel then moves by one level or none.
FLAT = 0.6
BUSY = 6.0
_ON_AN_EDGE = 0.7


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
