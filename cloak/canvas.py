"""From the numbers that Adam moves to the picture that somebody sees, and back for gradients."""

from dataclasses import dataclass

import numpy as np

from cloak.perception import cover
from cloak.preprocess import resampled

# Brightness and two colour axes. Adam sizes each number's step alone, and these are nearly independent.
AXES = (np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])).astype(np.float32)


@dataclass(frozen=True, eq=False)
class MaskedImage:
    """The flattened artwork at one size: float32 H×W×3, and its opacity H×W×1."""

    image: np.ndarray
    opacity: np.ndarray


class Canvas:
    """One panel, as the `trainer` sees it and as a `viewer` does, at or towards the artwork's own size.

    The change lives on the trainer's grid. It reaches either of them through the viewer's, as it will through
    the saved file, so it spends nothing on detail that resampling removes.
    """

    def __init__(self, trainer: MaskedImage, viewer: MaskedImage, grey: bool) -> None:
        self.trainer, self.viewer = trainer, viewer
        self.cover = cover(trainer.image)
        self.colours = 1 if grey else 3
        self._axes = AXES[: self.colours]

    def coordinates(self, colours: np.ndarray) -> np.ndarray:
        return colours @ self._axes.T

    def change(self, coordinates: np.ndarray) -> np.ndarray:
        """What to add to the artwork, once brought to its size. It is zero on flat colour."""
        return self.cover * (coordinates @ self._axes)

    def seen(self, coordinates: np.ndarray, masked: MaskedImage) -> np.ndarray:
        change = self._through_the_file(self.change(coordinates), masked)
        return np.clip(masked.image + masked.opacity * change, 0, 1)

    def pull_back(self, gradient: np.ndarray, masked: MaskedImage) -> np.ndarray:
        """Turn a gradient with respect to `seen` into one with respect to the coordinates, up to its size."""
        # Resampling the other way is close to the transpose.
        return self.coordinates(self.cover * self._through_the_file(masked.opacity * gradient, self.trainer))

    def _through_the_file(self, values: np.ndarray, to: MaskedImage) -> np.ndarray:
        return resampled(resampled(values, self.viewer.image.shape), to.image.shape)
