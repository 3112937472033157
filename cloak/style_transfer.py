"""Style transfer by optimisation (Gatys, Ecker and Bethge, 2016): the target that a cloak moves towards."""

from collections.abc import Callable

import cv2
import keras
import numpy as np
import tensorflow as tf

from cloak.features import CONTENT_LAYER, ONE_IMAGE, FeatureNetwork, Moments, moments
from cloak.perception import local_contrast
from cloak.preprocess import resampled, scaled, to_uint8, to_unit
from stitchmark import edits
from stitchmark.networks.once import once

STEPS = 16
BOLDEST = 2.5


def _relative_error(value: tf.Tensor, wanted: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum((value - wanted) ** 2) / (tf.reduce_sum(wanted**2) + 1e-6)


@once
def _gradient(network: FeatureNetwork) -> Callable[[tf.Tensor, tf.Tensor, Moments], tf.Tensor]:
    def gradient(image: tf.Tensor, content: tf.Tensor, style: Moments) -> tf.Tensor:
        with tf.GradientTape() as tape:
            tape.watch(image)
            maps = network(image)
            errors = tf.nest.map_structure(_relative_error, moments(maps), style)
            loss = _relative_error(maps[CONTENT_LAYER], content) + tf.add_n(tf.nest.flatten(errors))
        return tape.gradient(loss, image)

    style = dict.fromkeys(network.model.output, (tf.TensorSpec((None,)), tf.TensorSpec((None, None))))
    return tf.function(gradient, [ONE_IMAGE, tf.TensorSpec((1, None, None, None)), style], autograph=False)


def transfer(
    view: np.ndarray, style: np.ndarray, network: FeatureNetwork, stepped: Callable[[], None] = lambda: None
) -> np.ndarray:
    """Repaint uint8 RGB `view` with the brushwork of `style`, keeping its subject and its broad colours.

    It runs at half size. That costs a quarter, and gives strokes wide enough to show in a latent.
    """
    small = to_unit(edits.rescale(view, 0.5))
    height, width = small.shape[:2]
    sample = to_unit(scaled(style, min(height, width)))
    # A style far bolder than the work would paint over its subject.
    boldness = min(1, BOLDEST * (local_contrast(small, 2).mean() + 0.005) / local_contrast(sample, 2).mean())
    sample = np.clip(small.mean((0, 1)) + boldness * (sample - sample.mean((0, 1))), 0, 1)
    wanted = moments(network(tf.constant(sample[None])))
    content = network(tf.constant(small[None]))[CONTENT_LAYER]

    # Starting from the style's own grain saves most of the steps, and gives flat colour something to grow.
    grain = np.pad(
        sample - cv2.GaussianBlur(sample, (0, 0), 3), ((0, height), (0, width), (0, 0)), "symmetric"
    )
    image = tf.Variable((small + 0.3 * grain[:height, :width])[None])
    rate = 0.075 * boldness**0.5
    adam = keras.optimizers.Adam(keras.optimizers.schedules.PolynomialDecay(rate, STEPS, rate / 5), 0.8, 0.95)
    for _ in range(STEPS):
        adam.apply([_gradient(network)(image.read_value(), content, wanted)], [image])
        image.assign(tf.clip_by_value(image, 0, 1))
        stepped()
    change = image.numpy()[0] - small
    return to_uint8(to_unit(view) + resampled(change - cv2.GaussianBlur(change, (0, 0), 12), view.shape))
