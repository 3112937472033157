"""Group normalisation (Wu and He, 2018) fused with the SiLU after it, for frozen networks."""

from collections.abc import Callable
from functools import partial

import keras
import numpy as np
import tensorflow as tf

from stitchmark.networks.once import once

GROUPS = 32
EPSILON = 1e-6
# XLA compiles for one shape, so maps of every size pass through it in blocks of this one. A block fits the
# processor's cache, and its rows hold one pixel or several.
_ROWS, _WIDTH = 512, 512

Tensors = tuple[tf.Tensor, ...]
_fused = partial(tf.function, jit_compile=True, autograph=False)


def _normal(x: tf.Tensor, mean: tf.Tensor, scale: tf.Tensor) -> tf.Tensor:
    return (tf.cast(x, tf.float32) - mean) * scale


def _slope(
    silu: bool, upstream: tf.Tensor, normal: tf.Tensor, gamma: tf.Tensor, beta: tf.Tensor
) -> tf.Tensor:
    slope = tf.cast(upstream, tf.float32) * gamma
    if silu:
        gate = tf.sigmoid(y := normal * gamma + beta)
        slope *= gate * (1 + y * (1 - gate))
    return slope


@_fused
def _sums(x: tf.Tensor) -> tf.Tensor:
    wide = tf.cast(x, tf.float32)
    return tf.stack([tf.reduce_sum(wide, 0), tf.reduce_sum(wide * wide, 0)])


@_fused
def _output(x: tf.Tensor, terms: tf.Tensor, silu: bool) -> tf.Tensor:
    mean, scale, gamma, beta = tf.unstack(terms)
    y = _normal(x, mean, scale) * gamma + beta
    return tf.cast(y * tf.sigmoid(y) if silu else y, x.dtype)


@_fused
def _slope_sums(x: tf.Tensor, upstream: tf.Tensor, terms: tf.Tensor, silu: bool) -> tf.Tensor:
    mean, scale, gamma, beta = tf.unstack(terms)
    slope = _slope(silu, upstream, normal := _normal(x, mean, scale), gamma, beta)
    return tf.stack([tf.reduce_sum(slope, 0), tf.reduce_sum(slope * normal, 0)])


@_fused
def _input_slope(
    x: tf.Tensor, upstream: tf.Tensor, terms: tf.Tensor, means: tf.Tensor, silu: bool
) -> tf.Tensor:
    mean, scale, gamma, beta = tf.unstack(terms)
    slope = _slope(silu, upstream, normal := _normal(x, mean, scale), gamma, beta)
    return tf.cast(scale * (slope - means[0] - normal * means[1]), x.dtype)


def _blockwise(kernel: Callable[..., tf.Tensor], dtype: tf.DType, *maps: tf.Tensor) -> tf.Tensor:
    """What `kernel` gives for each block of `maps`, stacked. Zeros fill the last block."""
    flat, size = [tf.reshape(each, [-1]) for each in maps], _ROWS * _WIDTH

    def block(start: tf.Tensor) -> tf.Tensor:
        parts = (each[start : start + size] for each in flat)
        return kernel(
            *(tf.reshape(tf.pad(part, [(0, size - tf.size(part))]), (_ROWS, _WIDTH)) for part in parts)
        )

    return tf.map_fn(block, tf.range(0, tf.size(flat[0]), size), fn_output_signature=dtype)


def _group_means(kernel: Callable[..., tf.Tensor], *maps: tf.Tensor) -> tf.Tensor:
    """(2, `_WIDTH`): for each column, the means over its group of the two things that `kernel` sums."""
    channels = maps[0].shape[-1]
    sums = tf.reduce_sum(tf.cast(_blockwise(kernel, tf.float32, *maps), tf.float64), 0)
    groups = tf.reduce_sum(tf.reshape(sums, (2, -1, GROUPS, channels // GROUPS)), (1, 3))
    means = groups * GROUPS / tf.cast(tf.size(maps[0]), tf.float64)
    return tf.tile(tf.repeat(means, channels // GROUPS, 1), (1, _WIDTH // channels))


def _mapped(kernel: Callable[..., tf.Tensor], *maps: tf.Tensor) -> tf.Tensor:
    flat = tf.reshape(_blockwise(kernel, maps[0].dtype, *maps), [-1])
    return tf.reshape(flat[: tf.size(maps[0])], tf.shape(maps[0]))


def _forward(silu: bool, x: tf.Tensor, weights: tf.Tensor) -> Tensors:
    mean, square = tf.unstack(_group_means(_sums, x))
    moments = tf.cast([mean, tf.math.rsqrt(tf.nn.relu(square - mean**2) + EPSILON)], tf.float32)
    terms = tf.concat([moments, tf.tile(weights, (1, _WIDTH // x.shape[-1]))], 0)
    return _mapped(lambda block: _output(block, terms, silu), x), terms


def _backward(silu: bool, x: tf.Tensor, upstream: tf.Tensor, terms: tf.Tensor) -> tf.Tensor:
    means = tf.cast(_group_means(lambda *blocks: _slope_sums(*blocks, terms, silu), x, upstream), tf.float32)
    return _mapped(lambda *blocks: _input_slope(*blocks, terms, means, silu), x, upstream)


@once
def _traced(channels: int, dtype: str, silu: bool) -> tuple[Callable, Callable]:
    """Both passes, for one image of any size."""
    maps, traced = tf.TensorSpec((1, None, None, channels), dtype), partial(tf.function, autograph=False)
    return (
        traced(partial(_forward, silu)).get_concrete_function(maps, tf.TensorSpec((2, channels))),
        traced(partial(_backward, silu)).get_concrete_function(maps, maps, tf.TensorSpec((4, _WIDTH))),
    )


class FrozenGroupNorm(keras.layers.Layer):
    """Gives what `GroupNormalization(32)` and SiLU give, but keeps only its input for the gradient."""

    def __init__(self, gamma: np.ndarray, beta: np.ndarray, *, silu: bool, dtype: str) -> None:
        super().__init__(dtype=dtype)
        self.affine, self.silu = tf.stack([gamma, beta]), silu

    def compute_output_shape(self, shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return shape

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        forward, backward = _traced(inputs.shape[-1], self.compute_dtype, self.silu)

        @tf.custom_gradient
        def normalise(x: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
            y, terms = forward(tf.stop_gradient(x), self.affine)
            return y, lambda upstream: backward(x, upstream, terms)

        return normalise(inputs)
