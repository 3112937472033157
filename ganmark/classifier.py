"""How a classifier sees a picture."""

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


@lru_cache(maxsize=4)
def classifier_of(model: keras.Model | None, dtype: str = "float32") -> Classifier:
    """`dtype` is the arithmetic of the default model."""
    return Classifier(frozen_resnet18(dtype) if model is None else model)
