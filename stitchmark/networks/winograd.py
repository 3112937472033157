"""A frozen convolution, which a CPU runs with a quarter of the products (Lavin and Gray, 2016).

Each 6×6 tile of the input gives a 4×4 tile of the output through 36 matrix products. That is twice as fast as
TensorFlow's own, and differs from it by about three parts in a million.
"""

from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf

from stitchmark.networks.once import once

_INPUT = [
    [4, 0, -5, 0, 1, 0],
    [0, -4, -4, 1, 1, 0],
    [0, 4, -4, -1, 1, 0],
    [0, -2, -1, 2, 1, 0],
    [0, 2, -1, -2, 1, 0],
    [0, 4, 0, -5, 0, 1],
]
_KERNEL = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_OUTPUT = [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]
_TILES_AT_ONCE = 192  # So many stay in the processor's cache.
_FEWEST_CHANNELS = 48


def _square(transform: np.ndarray | list[list[int]]) -> np.ndarray:
    return np.kron(transform, transform).astype(np.float32)


@once
def _traced(backward: bool) -> Callable[[tf.Tensor, tf.Tensor], tf.Tensor]:
    """The gradient is a convolution with the kernel turned round. Turning the tiles does as well."""
    turn = -1 if backward else 1
    into, out_of = _square(_INPUT)[:, ::turn], _square(_OUTPUT)[::turn]

    def convolve(maps: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        count, height, width, channels = tf.unstack(tf.shape(maps))
        down, across = (height + 3) // 4, (width + 3) // 4
        padded = tf.pad(maps, [(0, 0), (1, 4 * down - height + 1), (1, 4 * across - width + 1), (0, 0)])
        places = tf.reshape(tf.range(tf.size(padded) // channels), tf.shape(padded)[:3])
        pixels, corners = tf.reshape(padded, (-1, channels)), tf.reshape(places[:, :-2:4, :-2:4], [-1])
        rounds = (tf.size(corners) - 1) // _TILES_AT_ONCE + 1
        size = (tf.size(corners) - 1) // rounds + 1

        def some(corners: tf.Tensor) -> tf.Tensor:
            tiles = tf.reshape(tf.gather(pixels, tf.reshape(places[0, :6, :6], (36, 1)) + corners), (36, -1))
            products = tf.matmul(tf.reshape(into @ tiles, (36, size, channels)), kernel, transpose_b=backward)
            return out_of @ tf.reshape(products, (36, -1))

        corners = tf.reshape(tf.pad(corners, [(0, rounds * size - tf.size(corners))]), (rounds, size))
        found = tf.map_fn(some, corners, fn_output_signature=tf.float32)
        image, row, column = tf.range(count)[:, None, None], tf.range(height)[:, None], tf.range(width)
        tile = (image * down + row // 4) * across + column // 4
        at = (tile // size * 16 + row % 4 * 4 + column % 4) * size + tile % size
        return tf.gather(tf.reshape(found, (rounds * 16 * size, -1)), at)

    # Inlined, its loop would be optimised anew for each layer.
    traced = tf.function(convolve, autograph=False, experimental_attributes={"_noinline": True})
    return traced.get_concrete_function(tf.TensorSpec([None] * 4), tf.TensorSpec((36, None, None)))


class FrozenConvolution(keras.layers.Layer):
    """What `Conv2D` gives with these weights and "same" padding."""

    def __init__(self, kernel: np.ndarray, bias: np.ndarray | None, stride: int = 1, *, name: str) -> None:
        super().__init__(name=name, dtype="float32")
        suited = len(kernel) == 3 and stride == 1 and min(kernel.shape[2:]) >= _FEWEST_CHANNELS
        self.tiled = suited and not tf.config.list_physical_devices("GPU")  # Its library chooses for itself.
        if self.tiled:
            kernel = (_square(_KERNEL) @ kernel.reshape(9, -1)).reshape(36, *kernel.shape[2:])
        self.kernel, self.stride = tf.constant(kernel), stride
        self.bias = None if bias is None else tf.constant(bias)

    def compute_output_shape(self, shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return shape[0], *(side and -(-side // self.stride) for side in shape[1:3]), self.kernel.shape[-1]

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        @tf.custom_gradient
        def tiled(maps: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
            found = _traced(False)(tf.stop_gradient(maps), self.kernel)
            found.set_shape(self.compute_output_shape(maps.shape))
            return found, lambda upstream: tf.ensure_shape(_traced(True)(upstream, self.kernel), maps.shape)

        found = tiled(inputs) if self.tiled else tf.nn.conv2d(inputs, self.kernel, self.stride, "SAME")
        return found if self.bias is None else tf.nn.bias_add(found, self.bias)
