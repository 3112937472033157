"""A hard limit on the mark's strength at each place, which no generator may exceed."""

import cv2
import numpy as np

# Root mean square, in grey levels. On flat colour nearly every pixel then moves by one level or none.
FLAT = 0.6
BUSY = 7.0


def limit(luma: np.ndarray) -> np.ndarray:
    """The strongest change that the detail around each chip hides. A smooth gradient hides none."""
    detail = np.abs(luma - cv2.blur(luma, (3, 3)))
    # The median keeps a line's strength off the flat colour beside it.
    busy = np.minimum(cv2.medianBlur(detail, 3), cv2.blur(detail, (3, 3)))
    return np.minimum(FLAT + np.maximum(busy - 0.25, 0), BUSY).astype(np.float32)
