"""`backend` on TensorFlow, for planes whose sizes may be unknown until the graph runs."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf
from tensorflow import argmax as _argmax
from tensorflow import concat as concatenate
from tensorflow import cos, exp, maximum, minimum, reshape, sin, sqrt, stack, tanh, where
from tensorflow import range as arange
from tensorflow import reduce_mean as mean
from tensorflow import reduce_sum as total

from ganmark.backend import Array, Shape, cubic, kernel

__all__ = [
    "arange", "concatenate", "cos", "exp", "maximum", "mean", "minimum", "reshape", "sin", "sqrt", "stack",
    "tanh", "total", "where",
]  # fmt: skip

log, rint, transpose = tf.math.log, tf.math.rint, tf.linalg.matrix_transpose


def argmax(values: tf.Tensor) -> tf.Tensor:
    return _argmax(values, output_type=tf.int32)


def shape(array: tf.Tensor) -> Shape:
    sides = tf.shape(array)
    return array.shape[0] or sides[0], array.shape[1] or sides[1]


def floats(array: Array) -> tf.Tensor:
    return tf.cast(array, tf.float32)


def take(table: Array, indices: Array, axis: int = 0) -> tf.Tensor:
    return tf.gather(table, indices, axis=axis)


def sum_by(indices: Array, values: tf.Tensor, count: int) -> tf.Tensor:
    return tf.math.unsorted_segment_sum(values, indices, count)


def _padded(plane: tf.Tensor, before: Array, after: Array, axis: int = 0) -> tf.Tensor:
    length = shape(plane)[axis]
    return tf.gather(plane, tf.clip_by_value(tf.range(-before, length + after), 0, length - 1), axis=axis)


def pad(plane: tf.Tensor, top: int, bottom: int, left: int, right: int) -> tf.Tensor:
    return _padded(_padded(plane, top, bottom), left, right, 1)


def _separably(plane: tf.Tensor, length: int, down: Callable[[tf.Tensor], tf.Tensor]) -> tf.Tensor:
    """`down` gets the columns as channels, on which TensorFlow is many times faster than on one channel."""
    for _ in range(2):
        columns = _padded(plane, length // 2, length // 2)[None, :, None]
        plane = tf.transpose(tf.squeeze(down(columns), (0, 2)))
    return plane


def _filtered(plane: tf.Tensor, line: np.ndarray) -> tf.Tensor:
    def down(columns: tf.Tensor) -> tf.Tensor:
        weights = tf.tile(line.reshape(-1, 1, 1, 1), (1, 1, tf.shape(columns)[3], 1))
        return tf.nn.depthwise_conv2d(columns, weights, (1, 1, 1, 1), "VALID")

    return tf.reshape(_separably(plane, len(line), down), shape(plane))


def blur(plane: tf.Tensor, sigma: float) -> tf.Tensor:
    return _filtered(plane, kernel(sigma))


def box(plane: tf.Tensor, side: int) -> tf.Tensor:
    return _filtered(plane, np.full(side, 1 / side, np.float32))


def curvature(plane: tf.Tensor, axis: int) -> tf.Tensor:
    around = _padded(plane, 1, 1, axis)
    return (around[:, :-2] + around[:, 2:] if axis else around[:-2] + around[2:]) - 2 * plane


def erode(plane: tf.Tensor, side: int) -> tf.Tensor:
    return -_separably(-plane, side, lambda columns: tf.nn.max_pool2d(columns, (side, 1), 1, "VALID"))


def pool(plane: tf.Tensor, side: int) -> tf.Tensor:
    height, width = shape(plane)
    rows = tf.reduce_mean(tf.reshape(plane, (height // side, side, width)), 1)
    return tf.reduce_mean(tf.reshape(rows, (height // side, width // side, side)), 2)


def repeat(plane: tf.Tensor, times: int) -> tf.Tensor:
    height, width = shape(plane)
    return tf.gather(
        tf.gather(plane, tf.range(width * times) // times, axis=1), tf.range(height * times) // times
    )


def interpolate(plane: tf.Tensor, sides: Shape) -> tf.Tensor:
    return tf.image.resize(plane[..., None], sides)[..., 0]


def stretched_rows(image: tf.Tensor, length: Array, rows: tf.Tensor) -> tf.Tensor:
    """These `rows` of `image` stretched to `length` rows, and zeros for any beyond its ends.

    The kernel is OpenCV's cubic one. TensorFlow's own is another, and much slower.
    """
    have, count = shape(image)[0], tf.size(rows)
    places = (tf.cast(rows, tf.float64) + 0.5) * (
        tf.cast(have, tf.float64) / tf.cast(length, tf.float64)
    ) - 0.5
    taps = tf.floor(places)[:, None] + np.arange(-1.0, 3)
    weights = (
        floats(cubic(tf.abs(places[:, None] - taps), tf)) * floats((rows >= 0) & (rows < length))[:, None]
    )
    sources = tf.clip_by_value(tf.cast(taps, tf.int32), 0, have - 1)
    pairs = tf.stack([tf.range(4 * count) // 4, tf.reshape(sources, (-1,))], 1)
    matrix = tf.SparseTensor(
        tf.cast(pairs, tf.int64), tf.reshape(weights, (-1,)), tf.cast(tf.stack([count, have]), tf.int64)
    )
    product = tf.sparse.sparse_dense_matmul(matrix, tf.reshape(image, (have, -1)))
    return tf.reshape(product, (rows.shape[0] or count, shape(image)[1], *image.shape[2:]))


def widened(image: tf.Tensor, width: Array) -> tf.Tensor:
    swap = (1, 0, 2)[: len(image.shape)]
    return tf.transpose(stretched_rows(tf.transpose(image, swap), width, tf.range(width)), swap)


def enlarge(image: tf.Tensor, sides: Shape) -> tf.Tensor:
    return stretched_rows(widened(image, sides[1]), sides[0], tf.range(sides[0]))


def windows(image: tf.Tensor, side: int, stride: int) -> tf.Tensor:
    return tf.image.extract_patches(
        image[None], (1, side, side, 1), (1, stride, stride, 1), [1] * 4, "VALID"
    )[0]


def convolve(image: tf.Tensor, weights: Array) -> tf.Tensor:
    return tf.nn.conv2d(image[None], weights, 1, "SAME")[0]


def mix(image: tf.Tensor, matrix: np.ndarray) -> tf.Tensor:
    return tf.reshape(tf.reshape(image, (-1, 3)) @ matrix.T, (*shape(image), 3))


def split(image: tf.Tensor) -> list[tf.Tensor]:
    return tf.unstack(tf.transpose(image, (2, 0, 1)), 3)


def merge(planes: list[tf.Tensor]) -> tf.Tensor:
    return tf.transpose(tf.stack(planes), (1, 2, 0))
