"""A work at each size that matters, and the numbers that a cloak is made of."""

import functools
import itertools
from dataclasses import dataclass

import cv2
import numpy as np

from cloak.families import LARGE
from cloak.masking import masks
from cloak.preprocess import opacity, panels, resampled, to_uint8, to_unit, trainer_view

# Brightness and two colour axes, which are nearly independent in pictures.
AXES = (np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Panel:
    """Part of a `Canvas`. Its uint8 `views` and `targets` and its `opacities` go by the work's side."""

    masks: np.ndarray
    views: dict[int, np.ndarray]
    targets: dict[int, np.ndarray]
    opacities: dict[int, np.ndarray]

    def seen(self, coordinates: np.ndarray, side: int) -> np.ndarray:
        """float32 RGB: the cloaked work."""
        change = resampled(self.masks * coordinates, self.views[side].shape) @ AXES
        return np.clip(to_unit(self.views[side]) + self.opacities[side] * change, 0, 1)

    def pull_back(self, gradient: np.ndarray, side: int) -> np.ndarray:
        """Turn a gradient with respect to `seen` into one with respect to the coordinates, up to its size."""
        # Resampling the other way is close to the transpose.
        return self.masks * (resampled(self.opacities[side] * gradient, self.masks.shape) @ AXES.T)


class Canvas:
    """A cloak is float32 H×W×3 coordinates at `file_side`: brightness and two colours, before masking.

    Attributes:
        side: The short side at Stable Diffusion's size.
        file_side: The file's, or SDXL's if that is smaller.
        strokes: What the style transfer adds to the work.
    """

    def __init__(self, artwork: np.ndarray, side: int, strokes: np.ndarray) -> None:
        self.artwork, self.side, self.strokes = artwork, side, strokes
        self.file_side = min(*artwork.shape[:2], LARGE * side)
        self.view = functools.cache(functools.partial(trainer_view, artwork))
        self.opacity = functools.cache(functools.partial(opacity, artwork))
        self.shape = self.view(self.file_side).shape
        self.masks = cv2.resize(masks(to_unit(self.view(side))), self.shape[1::-1])[..., [0, 1, 1]]

    def target(self, side: int) -> np.ndarray:
        """uint8 RGB: the work in the target style."""
        view = self.view(side)
        return to_uint8(to_unit(view) + self.opacity(side) * resampled(self.strokes, view.shape))

    def panels(self) -> list[Panel]:
        """Squarish pieces along the work, so that memory does not grow with its length."""
        sides = sorted({self.side, self.file_side, LARGE * self.side})
        images = [image(side) for image in (self.view, self.target, self.opacity) for side in sides]
        return [
            Panel(
                masks,
                *(
                    dict(zip(sides, kind, strict=True))
                    for kind in itertools.batched(cut, len(sides), strict=True)
                ),
            )
            for masks, *cut in panels(self.masks, *images)
        ]

    def seen(self, coordinates: np.ndarray, side: int) -> np.ndarray:
        whole = ({side: image(side)} for image in (self.view, self.target, self.opacity))
        return Panel(self.masks, *whole).seen(coordinates, side)

    def change(self, coordinates: np.ndarray) -> np.ndarray:
        """float32 RGB to add to the work, once brought to its size.

        LPIPS hardly minds a colour cast, but an artist does. Masking and clipping both make one, so the
        local mean is taken out after them.
        """
        view = to_unit(self.view(self.file_side))
        change, spread = self.masks * coordinates, self.masks / (_local_mean(self.masks) + 0.02)
        for _ in range(3):
            change = (np.clip(view + change @ AXES, 0, 1) - view) @ AXES.T
            change -= spread * _local_mean(change)
        return change @ AXES


def _local_mean(planes: np.ndarray) -> np.ndarray:
    """Over about a fifth of the short side."""
    factor = 32 / min(planes.shape[:2])
    coarse = cv2.resize(planes, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)
    blurred = cv2.GaussianBlur(coarse, (0, 0), 2.5, borderType=cv2.BORDER_REFLECT)
    return cv2.resize(blurred, planes.shape[1::-1])
