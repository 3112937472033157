"""What `grid` and `visibility` take from OpenCV, in TensorFlow operations on H×W planes of any size."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from ganmark.grid import PERIOD, SIDE

Kernel = Callable[[tf.Tensor], tf.Tensor]


def linear(distance: tf.Tensor) -> tf.Tensor:
    return tf.nn.relu(1 - distance)


def _cubic(distance: tf.Tensor) -> tf.Tensor:
    """Keys's kernel with OpenCV's a = -0.75. TensorFlow's own has -0.5."""
    near = (1.25 * distance - 2.25) * distance**2 + 1
    return tf.where(distance < 1, near, -0.75 * (((distance - 5) * distance + 8) * distance - 4))


def sampled(values: tf.Tensor, places: tf.Tensor, axis: int, kernel: Kernel) -> tf.Tensor:
    """`values` at fractional `places` along an axis. Beyond the edge, the edge repeats."""
    total = 0.0
    for offset in range(-1, 3):
        tap = tf.floor(places) + offset
        taken = tf.gather(
            values, tf.clip_by_value(tf.cast(tap, tf.int32), 0, tf.shape(values)[axis] - 1), axis=axis
        )
        weight = tf.cast(kernel(tf.abs(places - tap)), tf.float32)
        total += taken * tf.reshape(weight, [-1] + [1] * (values.shape.rank - axis - 1))
    return total


def stretched(values: tf.Tensor, length: tf.Tensor, axis: int) -> tf.Tensor:
    places = (tf.cast(tf.range(length), tf.float64) + 0.5) * (tf.shape(values)[axis] / length) - 0.5
    return sampled(values, places, axis, _cubic)


def resampled(values: tf.Tensor, shape: tf.Tensor) -> tf.Tensor:
    """H×W×C values: averaged when shrinking, interpolated when enlarging."""
    if tf.reduce_prod(shape) < tf.reduce_prod(tf.shape(values)[:2]):
        return tf.image.resize(values, shape, "area")
    return stretched(stretched(values, shape[1], 1), shape[0], 0)


def scaled_shape(shape: tf.Tensor) -> tf.Tensor:
    sides = tf.cast(shape, tf.float64)
    return 2 * tf.maximum(1, tf.cast(tf.round(sides / (tf.sqrt(tf.reduce_prod(sides)) / SIDE) / 2), tf.int32))


def grid_shape(shape: tf.Tensor) -> tf.Tensor:
    return tf.where(tf.reduce_prod(shape) <= SIDE**2, shape, scaled_shape(shape))


def _centred(length: tf.Tensor) -> tf.Tensor:
    return (tf.range(length) - length // 2) % PERIOD


def cut(pattern: tf.Tensor, shape: tf.Tensor) -> tf.Tensor:
    return tf.gather(tf.gather(pattern, _centred(shape[0])), _centred(shape[1]), axis=1)


def fold(plane: tf.Tensor) -> tf.Tensor:
    """One period, flat."""
    places = PERIOD * _centred(tf.shape(plane)[0])[:, None] + _centred(tf.shape(plane)[1])
    return tf.math.unsorted_segment_sum(plane, places, PERIOD**2)


class Filters:
    """The calls of `visibility.limit`, under OpenCV's and NumPy's names."""

    minimum, maximum = staticmethod(tf.minimum), staticmethod(tf.maximum)

    @staticmethod
    def blur(plane: tf.Tensor, size: tuple[int, int]) -> tf.Tensor:
        padded = tf.pad(plane, [(side // 2,) * 2 for side in size], "REFLECT")
        return tf.nn.avg_pool2d(padded[None, ..., None], size, 1, "VALID")[0, ..., 0]

    @staticmethod
    def erode(plane: tf.Tensor, square: np.ndarray) -> tf.Tensor:
        return -tf.nn.max_pool2d(-plane[None, ..., None], square.shape, 1, "SAME")[0, ..., 0]

    @staticmethod
    def medianBlur(plane: tf.Tensor, side: int) -> tf.Tensor:
        padded = tf.pad(plane, [(side // 2,) * 2] * 2, "SYMMETRIC")[None, ..., None]
        around = tf.image.extract_patches(padded, (1, side, side, 1), [1] * 4, [1] * 4, "VALID")[0]
        return tf.raw_ops.NthElement(input=around, n=side**2 // 2)
