"""The networks that a cloak misleads. Any differentiable function of an image can be one."""

import os
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from cloak.features import CONTENT_LAYER, ONE_IMAGE, FeatureNetwork, feature_network
from cloak.thin import thin_encoder
from stitchmark.errors import InputError
from stitchmark.networks import autoencoder
from stitchmark.networks.once import once
from stitchmark.networks.precision import fastest_dtype

Network = Callable[[tf.Tensor], tf.Tensor]


class Encoder:
    """Make one and keep it: it is traced on first use, for images of every size.

    Args:
        network: From (1, H, W, 3) float32 RGB in 0..1, with sides a multiple of 8, to a float32 tensor.
        weight: Its share of the loss. Gradients are brought to one size before they are weighted.
        sketch: A cheaper likeness of it, for an effort's `sketch_steps`.
    """

    def __init__(self, name: str, network: Network, weight: float = 1, sketch: Network | None = None) -> None:
        if not 0 < weight < np.inf:
            raise InputError(f"An encoder's weight must be above 0, but {name} has {weight}.")
        self.name, self.weight = name, weight
        self.sketch: Encoder = self if sketch is None else Encoder(name, sketch, weight)

        def gradient(images: tf.Tensor, wanted: tf.Tensor) -> tf.Tensor:
            with tf.GradientTape() as tape:
                tape.watch(images)
                loss = tf.reduce_mean(tf.square(network(images) - wanted))
            if (slope := tape.gradient(loss, images)) is None:
                raise InputError(f"An encoder must be differentiable, but {name} gives no gradient.")
            return slope

        self._encode = tf.function(lambda images: network(images), [ONE_IMAGE], autograph=False)
        self._gradient = tf.function(gradient, [ONE_IMAGE, tf.TensorSpec(None)], autograph=False)

    def encode(self, image: np.ndarray) -> np.ndarray:
        """The code of a float32 H×W×3 image."""
        return self._finite(self._encode(image[None]))

    def gradient(self, image: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """The slope, H×W×3, of the mean squared distance from the image's code to `wanted`."""
        return self._finite(self._gradient(image[None], wanted)[0])

    def _finite(self, values: tf.Tensor) -> np.ndarray:
        if not np.isfinite(array := values.numpy()).all():
            raise InputError(f"An encoder must give finite numbers, but {self.name} gave NaN or infinity.")
        return array


@once
def _stable_diffusion() -> Encoder:
    return Encoder("sd", autoencoder.encoder(fastest_dtype()), sketch=thin_encoder(fastest_dtype()))


@once
def _vgg(network: FeatureNetwork) -> Encoder:
    # Half size is the scale of the style transfer, and near the 224 px that VGG was trained on.
    return Encoder(
        "vgg", lambda images: network(tf.nn.avg_pool2d(images, 2, 2, "VALID"))[CONTENT_LAYER], 0.25
    )


def resolve(encoder: str | Encoder, vgg19: str | os.PathLike[str] | None = None) -> Encoder:
    match encoder:
        case Encoder():
            return encoder
        case "sd":
            return _stable_diffusion()
        case "vgg":
            return _vgg(feature_network(vgg19))
    raise InputError(f"An encoder is sd, vgg or a cloak.Encoder, but got {encoder!r}.")
