"""LPIPS 0.1 on VGG16 (Zhang, Isola, Efros, Shechtman and Wang, 2018), with its authors' calibration."""

from collections.abc import Mapping
from importlib import resources

import keras
import numpy as np
import safetensors.numpy
from keras import ops

from stitchmark.networks.once import once
from stitchmark.networks.vgg import vgg

LAYERS = ("block1_conv2", "block2_conv2", "block3_conv3", "block4_conv3", "block5_conv3")
STRIDES = dict(zip(LAYERS, (1, 2, 4, 8, 16), strict=True))
MIN_SIDE = 16

type Tensor = keras.KerasTensor
type Maps = Mapping[str, Tensor]


@once
def backbone() -> keras.Model:
    """VGG16 from float32 RGB 0..1 to the five feature maps that LPIPS compares."""
    return vgg(16, LAYERS)


@once
def calibration() -> dict[str, np.ndarray]:
    return safetensors.numpy.load(resources.files(__package__).joinpath("lpips.safetensors").read_bytes())


def _unit_length(features: Tensor) -> Tensor:
    # The floor keeps the gradient finite where every channel is zero.
    return features * ops.rsqrt(ops.sum(ops.square(features), -1, keepdims=True) + 1e-20)


def distance_maps(a: Maps, b: Maps) -> dict[str, Tensor]:
    """Compare two outputs of `backbone()`: an (N, h, w) map a layer. LPIPS is the sum of the maps' means."""
    weights = calibration()
    return {
        name: ops.sum(ops.multiply(weights[name], (_unit_length(a[name]) - _unit_length(b[name])) ** 2), -1)
        for name in a
    }


def lpips_distance(a: Tensor, b: Tensor) -> Tensor:
    """Return the (N,) differentiable distances between two (N, H, W, 3) float32 batches in 0..1.

    Both sides of an image must be at least 16 px.
    """
    maps = distance_maps(backbone()(a), backbone()(b))
    return sum(ops.mean(distances, (1, 2)) for distances in maps.values())


def cell_distances(a: Maps, b: Maps) -> Tensor:
    """Compare two outputs of `backbone()` place by place: (N, h, w, 1), the LPIPS of each cell of 16 px."""
    sides = {name: MIN_SIDE // stride for name, stride in STRIDES.items()}
    maps = distance_maps(a, b)
    return sum(ops.average_pool(maps[name][..., None], sides[name], sides[name]) for name in maps)
