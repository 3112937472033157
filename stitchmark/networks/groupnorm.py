"""Group normalisation (Wu and He, 2018) fused with the SiLU after it, for frozen networks."""

from collections.abc import Callable
from functools import partial

import keras
import numpy as np
import tensorflow as tf

from stitchmark.networks.once import once

GROUPS = 32
EPSILON = 1e-6


def _group_mean(values: tf.Tensor) -> tf.Tensor:
    """(N, H, W, C) to (N, 1, 1, C): the mean of each channel's group."""
    channels = values.shape[-1]
    groups = tf.reshape(tf.reduce_mean(tf.reduce_mean(values, 1), 1), (-1, GROUPS, channels // GROUPS))
    return tf.repeat(tf.reduce_mean(groups, -1), channels // GROUPS, -1)[:, None, None]


def _forward(silu: bool, x: tf.Tensor, gamma: tf.Tensor, beta: tf.Tensor) -> tuple[tf.Tensor, ...]:
    wide = tf.cast(x, tf.float32)
    mean = _group_mean(wide)
    scale = tf.math.rsqrt(_group_mean(tf.square(wide - mean)) + EPSILON)
    y = (wide - mean) * (scale * gamma) + beta
    return tf.cast(y * tf.sigmoid(y) if silu else y, x.dtype), mean, scale


def _backward(
    silu: bool,
    upstream: tf.Tensor,
    x: tf.Tensor,
    gamma: tf.Tensor,
    beta: tf.Tensor,
    mean: tf.Tensor,
    scale: tf.Tensor,
) -> tf.Tensor:
    normal = (tf.cast(x, tf.float32) - mean) * scale
    slope = tf.cast(upstream, tf.float32) * gamma
    if silu:
        y = normal * gamma + beta
        gate = tf.sigmoid(y)
        slope *= gate * (1 + y * (1 - gate))
    return tf.cast(scale * (slope - _group_mean(slope) - normal * _group_mean(slope * normal)), x.dtype)


@once
def _compiled(channels: int, dtype: str, silu: bool) -> tuple[Callable, Callable]:
    """Both passes under XLA, traced once for images of any size. Convolutions are faster without it."""
    maps = tf.TensorSpec((None, None, None, channels), dtype)
    weight, moment = tf.TensorSpec((channels,)), tf.TensorSpec((None, 1, 1, channels))
    fused = partial(tf.function, jit_compile=True, autograph=False)
    return (
        fused(partial(_forward, silu)).get_concrete_function(maps, weight, weight),
        fused(partial(_backward, silu)).get_concrete_function(maps, maps, weight, weight, moment, moment),
    )


class FrozenGroupNorm(keras.layers.Layer):
    """Gives what `GroupNormalization(32)` and SiLU give, but keeps only its input for the gradient."""

    def __init__(self, gamma: np.ndarray, beta: np.ndarray, *, silu: bool, dtype: str) -> None:
        super().__init__(dtype=dtype)
        self.gamma, self.beta, self.silu = tf.constant(gamma), tf.constant(beta), silu

    def compute_output_shape(self, shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return shape

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        forward, backward = _compiled(inputs.shape[-1], self.compute_dtype, self.silu)

        @tf.custom_gradient
        def normalise(x: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
            y, mean, scale = forward(tf.stop_gradient(x), self.gamma, self.beta)
            return y, lambda upstream: backward(upstream, x, self.gamma, self.beta, mean, scale)

        return normalise(inputs)
