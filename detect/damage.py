"""Whether a copy is too damaged for a miss to mean anything. This looks at the image alone."""

import cv2
import numpy as np

from ganmark import grid

# Beyond each of these, marked copies are often missed.
_LEAST_SHARPNESS = 0.25
_MOST_NOISE = 6.0
_MOST_BLOCKINESS = 1.6
_BLOCK = 8


def is_damaged(grey: np.ndarray) -> bool:
    """True for a uint8 image that is very blurred, noisy or compressed, at the scale of the mark."""
    sharpness, noise, blockiness = _measures(grey)
    return sharpness < _LEAST_SHARPNESS or noise > _MOST_NOISE or blockiness > _MOST_BLOCKINESS


def _measures(grey: np.ndarray) -> tuple[float, float, float]:
    """Fine detail over coarse detail; the detail of the calmest tenth; steps at JPEG's blocks over others."""
    luma = grid.luma(grey, grid.grid_shape(grey.shape))
    soft = cv2.GaussianBlur(luma, (0, 0), 1)
    fine, coarse = luma - soft, soft - cv2.GaussianBlur(luma, (0, 0), 4)
    # The constant keeps a smooth gradient, which would show a mark well, from counting as blurred.
    sharpness = (fine.std() + 0.1) / (coarse.std() + 0.1)
    noise = np.sqrt(np.quantile(np.abs(cv2.blur(fine * fine, (9, 9)))[::4, ::4], 0.1))
    # Blocks that are smaller than two chips do the mark little harm.
    blocks = _BLOCK**2 * luma.size > 4 * grey.size
    return float(sharpness), float(noise), min(_blockiness(grey), _blockiness(grey.T)) if blocks else 1.0


def _blockiness(grey: np.ndarray) -> float:
    steps = np.minimum(cv2.absdiff(grey[1:], grey[:-1]), 8).mean(axis=1)
    by_phase = steps[: len(steps) // _BLOCK * _BLOCK].reshape(-1, _BLOCK).mean(axis=0) + 0.1
    return float(by_phase.max() / np.median(by_phase))
