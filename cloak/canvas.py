"""A work at each size that matters, and the numbers that a cloak is made of."""

import functools

import cv2
import numpy as np

from cloak.families import LARGE
from cloak.masking import masks
from cloak.preprocess import opacity, resampled, to_uint8, to_unit, trainer_view

# Brightness and two colour axes, which are nearly independent in pictures.
AXES = (np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])).astype(np.float32)


class Canvas:
    """A cloak is float32 H×W×3 coordinates at SDXL's size: brightness and two colours, before masking.

    It reaches a trainer through the file, so nothing is spent on detail that the file is too small to hold.

    Attributes:
        side: The short side at Stable Diffusion's size.
        file_side: The file's, if that is smaller than SDXL's.
        strokes: What the style transfer adds to the work.
    """

    def __init__(self, artwork: np.ndarray, side: int, strokes: np.ndarray) -> None:
        self.artwork, self.side, self.strokes = artwork, side, strokes
        self.file_side = min(*artwork.shape[:2], LARGE * side)
        self.view = functools.cache(functools.partial(trainer_view, artwork))
        self.opacity = functools.cache(functools.partial(opacity, artwork))
        self.shape = self.view(LARGE * side).shape
        self.masks = cv2.resize(masks(to_unit(self.view(side))), self.shape[1::-1])[..., [0, 1, 1]]

    def target(self, side: int) -> np.ndarray:
        """uint8 RGB: the work in the target style."""
        view = self.view(side)
        return to_uint8(to_unit(view) + self.opacity(side) * resampled(self.strokes, view.shape))

    def seen(self, coordinates: np.ndarray, side: int) -> np.ndarray:
        """float32 RGB: the cloaked work."""
        change = self._through_the_file(self.masks * coordinates, self.view(side).shape) @ AXES
        return np.clip(to_unit(self.view(side)) + self.opacity(side) * change, 0, 1)

    def pull_back(self, gradient: np.ndarray, side: int) -> np.ndarray:
        """Turn a gradient with respect to `seen` into one with respect to the coordinates, up to its size."""
        # Resampling the other way is close to the transpose.
        return self.masks * self._through_the_file(self.opacity(side) * gradient @ AXES.T, self.shape)

    def change(self, coordinates: np.ndarray) -> np.ndarray:
        """float32 RGB to add to the work, once brought to its size.

        LPIPS hardly minds a colour cast, but an artist does. Masking and clipping both make one, so the
        local mean is taken out after them.
        """
        view = to_unit(self.view(self.file_side))
        change, room = (resampled(planes, view.shape) for planes in (self.masks * coordinates, self.masks))
        spread = room / (_local_mean(room) + 0.02)
        for _ in range(3):
            change = (np.clip(view + change @ AXES, 0, 1) - view) @ AXES.T
            change -= spread * _local_mean(change)
        return change @ AXES

    def _through_the_file(self, values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        return resampled(resampled(values, self.view(self.file_side).shape), shape)


def _local_mean(planes: np.ndarray) -> np.ndarray:
    """Over about a fifth of the short side."""
    factor = 32 / min(planes.shape[:2])
    coarse = cv2.resize(planes, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)
    blurred = cv2.GaussianBlur(coarse, (0, 0), 2.5, borderType=cv2.BORDER_REFLECT)
    return cv2.resize(blurred, planes.shape[1::-1])
