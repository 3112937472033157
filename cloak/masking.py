"""Visual masking: how much change each place of a picture can hide."""

import cv2
import numpy as np

# The local contrast at which half of the largest change is allowed.
_HALF_MASKED = 0.02
# The saturation at which colour may change half as much as brightness.
_HALF_COLOURED = 0.03
_RADIUS = 1.5


def local_contrast(image: np.ndarray, radius: float) -> np.ndarray:
    """H×W: the standard deviation of a float RGB image around each pixel."""
    wide = image.astype(np.float64)
    variance = cv2.GaussianBlur(wide**2, (0, 0), radius) - cv2.GaussianBlur(wide, (0, 0), radius) ** 2
    return np.sqrt(np.maximum(variance.mean(2), 0)).astype(np.float32)


def flat(image: np.ndarray) -> np.ndarray:
    """H×W: true for each pixel of a 3×3 patch of one colour. Unlike low contrast, it reaches up to a line."""
    patch = np.ones((3, 3), np.uint8)
    middles = ~cv2.morphologyEx(image, cv2.MORPH_GRADIENT, patch).any(2)
    return cv2.dilate(np.asarray(middles, np.uint8), patch).astype(bool)


def masks(image: np.ndarray) -> np.ndarray:
    """H×W×2 in 0..1, for brightness and for colour.

    Both are 0 on flat colour, and near 1 in coloured brushwork. Colour stays put where the picture is grey,
    and along outlines that have flat colour beside them, where any speckle would stand out.
    """
    plain = flat(image)
    contrast = np.where(plain, 0, local_contrast(image, _RADIUS))
    brightness = contrast / (contrast + _HALF_MASKED)
    saturation = cv2.GaussianBlur(np.ptp(image, 2), (0, 0), _RADIUS)
    busy = 1 - np.minimum(1, 3 * cv2.GaussianBlur(plain.astype(np.float32), (0, 0), 2 * _RADIUS))
    return np.dstack([brightness, brightness * busy * saturation / (saturation + _HALF_COLOURED)])
