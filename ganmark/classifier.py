"""How a classifier sees a picture."""

from collections.abc import Callable
from functools import lru_cache

import keras
import numpy as np
import PIL.Image
import tensorflow as tf
from scipy.special import softmax

from stitchmark.errors import InputError
from stitchmark.networks.resnet import frozen_resnet18
from stitchmark.pixels import flatten
from stitchmark.scores import are_probabilities, as_logits, behind_activation

_DEFAULT_SIDE = 224


class Classifier:
    """A Keras model that takes square RGB images in 0..1, and returns logits or probabilities."""

    def __init__(self, model: keras.Model) -> None:
        inputs = getattr(model, "inputs", None)
        shape = inputs[0].shape[1:] if inputs else (None, None, 3)
        if not isinstance(model, keras.Model) or len(shape) != 3 or shape[0] != shape[1] or shape[2] != 3:
            raise InputError(
                f"`classifier` must be a Keras model of square RGB images. Its input is {shape}."
            )
        self.side = shape[0] or _DEFAULT_SIDE
        self._model = model
        self.spec = tf.TensorSpec((self.side, self.side, 3))
        self._predict = tf.function(self._scores, [self.spec], autograph=False)
        self._probabilities = are_probabilities(self._predict(tf.fill(self.spec.shape, 128.0)).numpy())

    def _scores(self, view: tf.Tensor) -> tf.Tensor:
        return behind_activation(self._model(view[None] / 255, training=False))

    def logits(self, view: tf.Tensor) -> tf.Tensor:
        """For RGB on the scale 0..255."""
        return as_logits(self._scores(view), self._probabilities)[0]

    def probabilities(self, pixels: np.ndarray, crop: float) -> np.ndarray:
        """For the central square that has this share of the short side, resized bicubically."""
        view = PIL.Image.fromarray(flatten(central_square(pixels, crop)))
        view = view.resize((self.side, self.side), PIL.Image.Resampling.BICUBIC)
        scores = self._predict(np.asarray(view, np.float32))
        return softmax(as_logits(scores, self._probabilities)[0].numpy())


def central_square(pixels: np.ndarray, crop: float = 1.0) -> np.ndarray:
    side = max(1, round(crop * min(pixels.shape[:2])))
    top, left = ((length - side) // 2 for length in pixels.shape[:2])
    return pixels[top : top + side, left : left + side]


class _FrozenConvolution(keras.Layer):
    """A convolution of stride 1 whose gradient is another one, up to four times as fast as TensorFlow's."""

    def __init__(self, convolution: keras.layers.Conv2D) -> None:
        super().__init__(dtype=convolution.dtype_policy)
        self.convolution = convolution
        flipped = convolution.kernel.numpy()[::-1, ::-1].swapaxes(2, 3)
        self.flipped = keras.Variable(np.ascontiguousarray(flipped), dtype=self.dtype, trainable=False)
        self.built = True

    def compute_output_shape(self, input_shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
        return self.convolution.compute_output_shape(input_shape)

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        kernel, bias, flipped = (
            tf.cast(weight, inputs.dtype) for weight in (*self.convolution.weights, self.flipped)
        )

        @tf.custom_gradient
        def convolve(x: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
            y = tf.nn.bias_add(tf.nn.conv2d(x, kernel, 1, "SAME"), bias)
            return y, lambda upstream: tf.nn.conv2d(upstream, flipped, 1, "SAME")

        return convolve(inputs)


def _default_model(dtype: str) -> keras.Model:
    def quicker(layer: keras.Layer) -> keras.Layer:
        is_plain = isinstance(layer, keras.layers.Conv2D) and layer.strides == (1, 1)
        return _FrozenConvolution(layer) if is_plain else layer

    return keras.models.clone_model(frozen_resnet18(dtype), clone_function=quicker)


@lru_cache(maxsize=4)
def classifier_of(model: keras.Model | None, dtype: str = "float32") -> Classifier:
    """`dtype` is the arithmetic of the default model."""
    return Classifier(_default_model(dtype) if model is None else model)
