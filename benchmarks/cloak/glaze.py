"""The baseline: our version of Glaze's open recipe (after Shan et al., 2023). It is not the Glaze app.

Adam at 0.01 on the pixels, for the latent's mean squared error plus 30 times the LPIPS above the budget.
"""

import functools
import time

import keras
import tensorflow as tf

from cloak.preprocess import to_uint8, to_unit
from stitchmark.networks import autoencoder, lpips
from stitchmark.networks.vgg import vgg

BUDGET = 0.05


@functools.cache
def _networks(dtype):
    encoder, backbone = autoencoder.encoder(dtype), vgg(16, lpips.LAYERS, dtype=dtype)

    def features(images):
        return {name: tf.cast(maps, tf.float32) for name, maps in backbone(images).items()}

    @tf.function(autograph=False)
    def gradient(images, original, goal):
        with tf.GradientTape() as tape:
            tape.watch(images)
            distance = sum(map(tf.reduce_mean, lpips.distance_maps(features(images), original).values()))
            # At the diffusion model's scale. Unscaled, it outweighs the penalty, and LPIPS ends at 0.13.
            error = tf.reduce_mean((encoder(images) - goal) ** 2)
            loss = error + 30 * tf.nn.relu(distance - BUDGET)
        return tape.gradient(loss, images)

    return encoder, features, gradient


def glaze(view, target, steps, dtype):
    """Return the uint8 result, and each step's CPU seconds. The first step includes tracing."""
    encoder, features, gradient = _networks(dtype)
    image = tf.Variable(to_unit(view)[None])
    original, goal = features(image), encoder(to_unit(target)[None])
    adam, seconds = keras.optimizers.Adam(0.01), []
    for _ in range(steps):
        start = time.process_time()
        adam.apply([gradient(image.read_value(), original, goal)], [image])
        image.assign(tf.clip_by_value(image, 0, 1))
        seconds.append(time.process_time() - start)
    return to_uint8(image.numpy()[0]), seconds
