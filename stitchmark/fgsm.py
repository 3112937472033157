"""The fast gradient sign method (Goodfellow, Shlens and Szegedy, 2015)."""

from collections.abc import Callable

import tensorflow as tf


def fgsm_step(
    loss: Callable[[tf.Tensor], tf.Tensor],
    images: tf.Tensor,
    eps: float | tf.Tensor,
    low: float | tf.Tensor,
    high: float | tf.Tensor,
) -> tf.Tensor:
    """Return `clip(images + eps * sign(d loss / d images), low, high)`: one step that raises `loss`.

    `eps`, `low` and `high` broadcast against `images`, so a step may be masked, or kept inside a ball.
    """
    return tf.minimum(tf.maximum(images + eps * tf.sign(gradient_of(loss, images)), low), high)


def gradient_of(loss: Callable[[tf.Tensor], tf.Tensor], images: tf.Tensor) -> tf.Tensor:
    """The gradient of the sum of `loss(images)`, without the cost of the weights' gradients."""
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(images)
        value = loss(images)
    return tape.gradient(value, images, unconnected_gradients=tf.UnconnectedGradients.ZERO)
