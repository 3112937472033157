"""LPIPS place by place, and its gradient, in the fastest arithmetic. They never check the budget."""

import math
from collections.abc import Callable

import numpy as np
from keras import ops

from cloak.networks import autodiff
from cloak.networks.autodiff import Tensor
from cloak.preprocess import long_axis, panels
from stitchmark.networks import lpips
from stitchmark.networks.once import once
from stitchmark.networks.precision import fastest_dtype
from stitchmark.networks.vgg import vgg


@once
def _traced() -> tuple[Callable, Callable, Callable]:
    dtype = fastest_dtype()
    backbone = lpips.backbone() if dtype == "float32" else vgg(16, lpips.LAYERS, dtype=dtype)

    def features(images: Tensor) -> lpips.Maps:
        return {name: ops.cast(maps, "float32") for name, maps in backbone(images).items()}

    def cells(images: Tensor, original: lpips.Maps) -> Tensor:
        return lpips.cell_distances(features(images), original)

    gradient = autodiff.traced_gradient(lambda images, original: ops.sum(cells(images, original)))
    return autodiff.traced(features), autodiff.traced(cells), gradient


def lpips_map(original: np.ndarray, changed: np.ndarray) -> np.ndarray:
    """LPIPS in each cell of 16 px of two float32 RGB images."""
    features, cells, _ = _traced()
    maps = [cells(after[None], features(before[None])) for before, after in panels(original, changed)]
    return np.concatenate([ops.convert_to_numpy(each)[0, ..., 0] for each in maps], long_axis(original))


def lpips_to(original: np.ndarray) -> Callable[[np.ndarray], float]:
    """The distance to one small float32 RGB image, whose features are kept."""
    features, cells, _ = _traced()
    kept = features(original[None])
    return lambda changed: float(ops.convert_to_numpy(cells(changed[None], kept)).mean())


def lpips_gradient(changed: np.ndarray, original: np.ndarray) -> tuple[float, np.ndarray]:
    """LPIPS, and the slope with respect to `changed` of the sum of all cells' distances."""
    features, _, gradient = _traced()
    total, slope = map(ops.convert_to_numpy, gradient(changed[None], features(original[None])))
    return float(total) / math.prod(length // lpips.MIN_SIDE for length in changed.shape[:2]), slope[0]
