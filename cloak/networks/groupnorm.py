"""Group normalisation (Wu and He, 2018) fused with the SiLU after it, for frozen networks."""

from collections.abc import Callable
from functools import partial

import keras
import numpy as np
import tensorflow as tf

from stitchmark.networks.once import once

GROUPS = 32
EPSILON = 1e-6
# XLA compiles for one shape, so maps of every size and depth pass through it in blocks of this one. A row
# holds one pixel or several. Convolutions are faster without XLA.
_ROWS, _WIDTH = 512, 512

_fused = partial(tf.function, jit_compile=True, autograph=False)


def _parts(x: tf.Tensor, terms: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """The normalised block, the same after gamma and beta, and SiLU's gate."""
    mean, scale, gamma, beta, opening = tf.unstack(terms)
    normal = (x - mean) * scale
    y = normal * gamma + beta
    return normal, y, tf.sigmoid(y + opening)


def _slope(x: tf.Tensor, upstream: tf.Tensor, terms: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The normalised block, and the gradient with respect to it."""
    normal, y, gate = _parts(x, terms)
    return normal, upstream * terms[2] * gate * (1 + y * (1 - gate))


@_fused
def _sums(x: tf.Tensor) -> tf.Tensor:
    return tf.stack([tf.reduce_sum(x, 0), tf.reduce_sum(x * x, 0)])


@_fused
def _output(x: tf.Tensor, terms: tf.Tensor) -> tf.Tensor:
    _, y, gate = _parts(x, terms)
    return y * gate


@_fused
def _slope_sums(x: tf.Tensor, upstream: tf.Tensor, terms: tf.Tensor) -> tf.Tensor:
    normal, slope = _slope(x, upstream, terms)
    return tf.stack([tf.reduce_sum(slope, 0), tf.reduce_sum(slope * normal, 0)])


@_fused
def _input_slope(x: tf.Tensor, upstream: tf.Tensor, terms: tf.Tensor, means: tf.Tensor) -> tf.Tensor:
    normal, slope = _slope(x, upstream, terms)
    return terms[1] * (slope - means[0] - normal * means[1])


def _blockwise(kernel: Callable[..., tf.Tensor], *maps: tf.Tensor) -> tf.Tensor:
    """What `kernel` gives for each block of `maps`, stacked. Zeros fill the last block."""
    flat, size = [tf.reshape(each, [-1]) for each in maps], _ROWS * _WIDTH

    def block(start: tf.Tensor) -> tf.Tensor:
        parts = (tf.pad(part := each[start : start + size], [(0, size - tf.size(part))]) for each in flat)
        return kernel(*(tf.reshape(part, (_ROWS, _WIDTH)) for part in parts))

    return tf.map_fn(block, tf.range(0, tf.size(flat[0]), size), fn_output_signature=tf.float32)


def _group_means(kernel: Callable[..., tf.Tensor], *maps: tf.Tensor) -> tf.Tensor:
    """(2, `_WIDTH`): for each column, the means over its group of the two things that `kernel` sums."""
    sums = tf.reduce_sum(tf.cast(_blockwise(kernel, *maps), tf.float64), 0)
    sums = tf.reshape(sums, (2, -1, GROUPS, tf.shape(maps[0])[-1] // GROUPS))
    means = tf.reduce_sum(sums, (1, 3), keepdims=True) * GROUPS / tf.cast(tf.size(maps[0]), tf.float64)
    return tf.reshape(tf.broadcast_to(means, tf.shape(sums)), (2, _WIDTH))


def _mapped(kernel: Callable[..., tf.Tensor], *maps: tf.Tensor) -> tf.Tensor:
    flat = tf.reshape(_blockwise(kernel, *maps), [-1])
    return tf.reshape(flat[: tf.size(maps[0])], tf.shape(maps[0]))


def _forward(x: tf.Tensor, weights: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    mean, square = tf.unstack(_group_means(_sums, x))
    moments = tf.cast([mean, tf.math.rsqrt(tf.nn.relu(square - mean**2) + EPSILON)], tf.float32)
    terms = tf.concat([moments, weights], 0)
    return _mapped(lambda block: _output(block, terms), x), terms


def _backward(x: tf.Tensor, upstream: tf.Tensor, terms: tf.Tensor) -> tf.Tensor:
    means = tf.cast(_group_means(lambda *blocks: _slope_sums(*blocks, terms), x, upstream), tf.float32)
    return _mapped(lambda *blocks: _input_slope(*blocks, terms, means), x, upstream)


@once
def _traced() -> tuple[Callable, Callable]:
    """Both passes, for one image. Inlined, their loops would be optimised anew for each layer."""
    maps = tf.TensorSpec((1, None, None, None))
    traced = partial(tf.function, autograph=False, experimental_attributes={"_noinline": True})
    return (
        traced(_forward).get_concrete_function(maps, tf.TensorSpec((3, _WIDTH))),
        traced(_backward).get_concrete_function(maps, maps, tf.TensorSpec((5, _WIDTH))),
    )


class FrozenGroupNorm(keras.layers.Layer):
    """Gives what `GroupNormalization(32)` and SiLU give for one image, but keeps only its input."""

    def __init__(self, gamma: np.ndarray, beta: np.ndarray, *, silu: bool) -> None:
        super().__init__(dtype="float32")
        # Without SiLU the gate is held wide open, so that the same compiled code serves.
        opening = np.full_like(beta, 0 if silu else 1e30)
        self.terms = tf.constant(np.tile([gamma, beta, opening], _WIDTH // len(gamma)))

    def compute_output_shape(self, shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return shape

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        forward, backward = _traced()

        @tf.custom_gradient
        def normalise(x: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
            y, terms = forward(tf.stop_gradient(x), self.terms)
            y.set_shape(x.shape)
            return y, lambda upstream: tf.ensure_shape(backward(x, upstream, terms), x.shape)

        return normalise(inputs)
