"""The VGG whose feature maps define style, and that the published method moves towards the target."""

import os
from dataclasses import dataclass

import keras
import tensorflow as tf
from absl import logging

from stitchmark.networks.once import once
from stitchmark.networks.precision import fastest_dtype
from stitchmark.networks.vgg import checkpoint, vgg
from stitchmark.networks.weights import WeightsUnavailable

STYLE_LAYERS = ("block1_conv1", "block2_conv1", "block3_conv1", "block4_conv1")
CONTENT_LAYER = "block4_conv1"
ONE_IMAGE = tf.TensorSpec((1, None, None, 3))

Moments = dict[str, tuple[tf.Tensor, tf.Tensor]]


@dataclass(frozen=True)
class FeatureNetwork:
    name: str
    model: keras.Model

    def __call__(self, images: tf.Tensor) -> dict[str, tf.Tensor]:
        return {name: tf.cast(maps, tf.float32) for name, maps in self.model(images).items()}


@once
def feature_network(vgg19: str | os.PathLike[str] | None, /) -> FeatureNetwork:
    """VGG19 from the folder `vgg19` or the hub. If no folder is named and the hub fails, LPIPS's VGG16."""
    depth = 19
    try:
        checkpoint(depth).locate(vgg19)
    except WeightsUnavailable:
        depth = 16
        logging.warning("VGG19's weights could not be downloaded, so the cloak uses VGG16.")
    return FeatureNetwork(f"vgg{depth}", vgg(depth, STYLE_LAYERS, folder=vgg19, dtype=fastest_dtype()))


def moments(layers: dict[str, tf.Tensor]) -> Moments:
    """The mean and the covariance of each of one image's feature maps: its style, in Gatys's sense."""
    found = {}
    for name, maps in layers.items():
        rows = tf.reshape(maps, (-1, maps.shape[-1]))
        mean = tf.reduce_mean(rows, 0)
        gram = tf.matmul(rows, rows, transpose_a=True) / tf.cast(tf.shape(rows)[0], tf.float32)
        found[name] = mean, gram - mean[:, None] * mean
    return found
