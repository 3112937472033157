"""LPIPS place by place, and its gradient. They steer the cloak; `stitchmark.lpips` checks the budget."""

from collections.abc import Callable

import numpy as np
from keras import ops

from cloak.networks import autodiff
from cloak.networks.autodiff import Tensor
from cloak.preprocess import long_axis, panels
from stitchmark.networks import lpips
from stitchmark.networks.once import once


@once
def _traced() -> tuple[Callable, Callable, Callable]:
    backbone = lpips.backbone()

    def cells(images: Tensor, original: lpips.Maps) -> Tensor:
        return lpips.cell_distances(backbone(images), original)

    gradient = autodiff.traced_gradient(lambda images, original: ops.mean(cells(images, original)))
    return autodiff.traced(lambda images: backbone(images)), autodiff.traced(cells), gradient


class LpipsTo:
    """The distance to one float32 RGB image, whose features are kept."""

    def __init__(self, original: np.ndarray) -> None:
        features, self._cells, self._gradient = _traced()
        self._kept = features(original[None])

    def cells(self, changed: np.ndarray) -> np.ndarray:
        """In each square of 16 px."""
        return ops.convert_to_numpy(self._cells(changed[None], self._kept))[0, ..., 0]

    def __call__(self, changed: np.ndarray) -> float:
        return float(self.cells(changed).mean())

    def with_gradient(self, changed: np.ndarray) -> tuple[float, np.ndarray]:
        distance, slope = map(ops.convert_to_numpy, self._gradient(changed[None], self._kept))
        return float(distance), slope[0]


def lpips_map(original: np.ndarray, changed: np.ndarray) -> np.ndarray:
    maps = [LpipsTo(before).cells(after) for before, after in panels(original, changed)]
    return np.concatenate(maps, long_axis(original))
