"""LPIPS 0.1 on VGG16 (Zhang, Isola, Efros, Shechtman and Wang, 2018), with its authors' calibration."""

from collections.abc import Mapping
from importlib import resources

import keras
import numpy as np
import safetensors.numpy
import tensorflow as tf

from stitchmark.networks.once import once
from stitchmark.networks.vgg import vgg

LAYERS = ("block1_conv2", "block2_conv2", "block3_conv3", "block4_conv3", "block5_conv3")
STRIDES = dict(zip(LAYERS, (1, 2, 4, 8, 16), strict=True))
MIN_SIDE = 16

Maps = Mapping[str, tf.Tensor]


@once
def backbone() -> keras.Model:
    """VGG16 from float32 RGB 0..1 to the five feature maps that LPIPS compares."""
    return vgg(16, LAYERS)


@once
def calibration() -> dict[str, np.ndarray]:
    return safetensors.numpy.load(resources.files(__package__).joinpath("lpips.safetensors").read_bytes())


def _unit_length(features: tf.Tensor) -> tf.Tensor:
    # The floor keeps the gradient finite where every channel is zero.
    return features * tf.math.rsqrt(tf.reduce_sum(tf.square(features), -1, keepdims=True) + 1e-20)


def distance_maps(a: Maps, b: Maps) -> dict[str, tf.Tensor]:
    """Compare two outputs of `backbone()`: an (N, h, w) map a layer. LPIPS is the sum of the maps' means."""
    weights = calibration()
    return {
        name: tf.reduce_sum(weights[name] * tf.square(_unit_length(a[name]) - _unit_length(b[name])), -1)
        for name in a
    }


def lpips_distance(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """Return the (N,) differentiable distances between two (N, H, W, 3) float32 batches in 0..1.

    Both sides of an image must be at least 16 px.
    """
    maps = distance_maps(backbone()(a), backbone()(b))
    return tf.add_n([tf.reduce_mean(distances, (1, 2)) for distances in maps.values()])
