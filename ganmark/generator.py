"""The generator: shapes keyed noise into a watermark that suits one picture."""

import io
import os
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers, ops

from stitchmark.atomic import write_file
from stitchmark.errors import InputError
from stitchmark.networks.once import once

_BANDS = 4
_WIDTH = 12


def initialiser() -> keras.Initializer:
    return keras.initializers.RandomNormal(0.0, 0.02)


def _starting_bands(shape: tuple[int, ...], dtype: str | None = None) -> np.ndarray:
    """Fine, coarse, and drawn out along each axis."""
    steps = np.arange(-2, 3)
    sharp, soft = (np.exp(-0.5 * (steps / sigma) ** 2) for sigma in (0.35, 0.8))
    pairs = [(sharp, sharp), (soft, soft), (sharp, soft), (soft, sharp)]
    return np.stack([np.outer(*pair) for pair in pairs], -1).reshape(shape).astype("float32")


def _swapped(planes: tf.Tensor) -> tf.Tensor:
    """Between 1×N×H×W×C and C×N×H×W×1."""
    return ops.swapaxes(planes, 0, 4)


def within_budget(shaped: tf.Tensor, wish: tf.Tensor, limit: tf.Tensor, energy: tf.Tensor) -> tf.Tensor:
    """`shaped` noise at a strength proportional to `wish`, capped by `limit`, with mean square `energy`."""
    power = ops.square(shaped)
    for _ in range(4):
        spent = ops.mean(power * ops.square(ops.minimum(wish, limit)), (1, 2, 3), keepdims=True)
        wish = wish * ops.sqrt(energy / (spent + 1e-6))
    return shaped * ops.minimum(wish, limit)


class Generator(keras.Model):
    """Maps (noise, luma, limit, energy) to the watermark. All but the last are N×H×W×1, on the mark's grid.

    A small network looks at the picture and picks, for each place, a strength and a blend of four learnt
    filters. The noise only passes through those filters, so the output changes sign with the secret signs
    and has no part in common between secrets. A reader needs none of these weights.
    """

    def __init__(self) -> None:
        super().__init__()
        self.bands = self.add_weight((5, 5, 1, _BANDS), _starting_bands)
        options = {"padding": "same", "activation": "leaky_relu", "kernel_initializer": initialiser()}
        self.look = keras.Sequential(
            [
                keras.Input((None, None, 3)),
                layers.Conv2D(_WIDTH, 4, 2, **options),
                layers.Conv2D(_WIDTH, 3, **options),
                layers.Conv2D(_WIDTH, 3, **options),
                layers.Conv2D(1 + _BANDS, 1, kernel_initializer=initialiser()),
            ]
        )
        self.built = True

    def call(self, inputs: tuple[tf.Tensor, ...]) -> tf.Tensor:
        noise, luma, limit, energy = inputs
        detail = luma - ops.average_pool(luma, 3, 1, "same")
        # TensorFlow's own arcsinh, and its joins and slices of so few channels, are several times slower.
        arcsinh = ops.sign(detail) * ops.log(abs(detail) + ops.sqrt(detail * detail + 1))
        seen = _swapped(ops.stack([luma / 64 - 2, arcsinh, 2 * ops.log(limit + 0.4)]))[0]
        choices = _swapped(tf.image.resize(self.look(seen), tf.shape(luma)[1:3])[None])
        choices = ops.exp(2 * ops.tanh(choices))
        # Symmetric filters move nothing, so the signs stay where a reader looks for them.
        bands = self.bands + ops.flip(self.bands, (0, 1))
        bands /= ops.sqrt(ops.sum(ops.square(bands), (0, 1), keepdims=True))
        filtered, blend = _swapped(ops.conv(noise, bands, padding="same")[None]), choices[1:]
        shaped = ops.sum(filtered * blend, 0) / ops.sum(blend, 0)
        return within_budget(shaped, ops.sqrt(limit) * choices[0], limit, energy)

    def write(self, path: str | os.PathLike[str]) -> None:
        """Save the weights as an .npz, which `read` loads."""
        file = io.BytesIO()
        np.savez(file, *self.get_weights())
        write_file(path, file.getvalue())

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Generator:
        generator = cls()
        try:
            with np.load(path) as arrays:
                generator.set_weights(list(arrays.values()))
        except (ValueError, TypeError, EOFError) as error:
            raise InputError(f"{path} does not hold a generator's weights.") from error
        return generator

    @tf.function(input_signature=[tf.TensorSpec((None, None))] * 3 + [tf.TensorSpec(())], autograph=False)
    def shape_noise(
        self, noise: tf.Tensor, luma: tf.Tensor, limit: tf.Tensor, energy: tf.Tensor
    ) -> tf.Tensor:
        """One picture's watermark. A single graph serves every size."""
        return self.call((*(plane[None, :, :, None] for plane in (noise, luma, limit)), energy))[0, :, :, 0]


@once
def shipped_generator() -> Generator:
    return Generator.read(Path(__file__).with_name("generator.npz"))
