"""The VGG whose feature maps define style, and that the published method moves towards the target."""

import os
from dataclasses import dataclass

import keras
from absl import logging
from keras import ops

from cloak.networks.autodiff import Tensor
from stitchmark.networks.once import once
from stitchmark.networks.vgg import checkpoint, vgg
from stitchmark.networks.weights import WeightsUnavailable

STYLE_LAYERS = ("block1_conv1", "block2_conv1", "block3_conv1", "block4_conv1")
CONTENT_LAYER = "block4_conv1"

type Moments = dict[str, tuple[Tensor, Tensor]]


@dataclass(frozen=True)
class FeatureNetwork:
    name: str
    model: keras.Model

    def __call__(self, images: Tensor) -> dict[str, Tensor]:
        return self.model(images)


@once
def feature_network(vgg19: str | os.PathLike[str] | None, /) -> FeatureNetwork:
    """VGG19 from the folder `vgg19` or the hub. If no folder is named and the hub fails, LPIPS's VGG16."""
    depth = 19
    try:
        checkpoint(depth).locate(vgg19)
    except WeightsUnavailable as error:
        depth = 16
        logging.warning("The cloak uses VGG16 in place of VGG19. %s", error)
    return FeatureNetwork(f"vgg{depth}", vgg(depth, STYLE_LAYERS, folder=vgg19))


def moments(layers: dict[str, Tensor]) -> Moments:
    """The mean and the covariance of each of one image's feature maps: its style, in Gatys's sense."""
    found = {}
    for name, maps in layers.items():
        rows = ops.reshape(maps, (-1, maps.shape[-1]))
        mean = ops.mean(rows, 0)
        gram = ops.matmul(ops.transpose(rows), rows) / ops.cast(ops.shape(rows)[0], "float32")
        found[name] = mean, gram - mean[:, None] * mean
    return found
