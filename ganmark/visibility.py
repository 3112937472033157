"""A hard limit on the mark's strength at each place, which no generator may exceed."""

import cv2
import numpy as np

# Root mean square, in grey levels. On flat colour nearly every pixel then moves by one level or none.
FLAT = 0.6
BUSY = 6.0
_ON_AN_EDGE = 0.7


def limit(luma: np.ndarray) -> np.ndarray:
    """The strongest change that the detail around each chip hides. A smooth gradient hides none."""
    detail = np.abs(luma - cv2.blur(luma, (3, 3)))
    # Texture has detail all around. A line or an edge has flat colour beside it, where beads would show.
    texture = cv2.erode(cv2.blur(detail, (3, 3)), np.ones((7, 7), np.uint8))
    edge = np.minimum(0.2 * cv2.medianBlur(detail, 3), _ON_AN_EDGE)
    return np.minimum(FLAT + np.maximum(2 * (texture - 0.2), edge), BUSY).astype(np.float32)
