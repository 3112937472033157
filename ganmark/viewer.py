"""How a classifier sees a picture, and how far a mark moves its answer."""

from functools import lru_cache
from typing import NamedTuple

import keras
import numpy as np
import PIL.Image
import tensorflow as tf
from scipy.special import softmax

from stitchmark.errors import InputError
from stitchmark.networks.resnet import frozen_resnet18
from stitchmark.pixels import Image, as_array, flatten
from stitchmark.scores import are_probabilities, as_logits, behind_activation

_DEFAULT_SIDE = 224
# timm evaluates this ResNet-18 on the central 95% of the short side, resized bicubically.
CROP = 0.95


class Window(NamedTuple):
    """The central square that the classifier looks at."""

    top: int
    left: int
    side: int

    @classmethod
    def of(cls, shape: tuple[int, ...]) -> Window:
        side = max(1, round(CROP * min(shape[:2])))
        return cls((shape[0] - side) // 2, (shape[1] - side) // 2, side)

    @property
    def area(self) -> tuple[slice, slice]:
        return slice(self.top, self.top + self.side), slice(self.left, self.left + self.side)


def shrink(plane: np.ndarray, width: int, height: int) -> np.ndarray:
    """The resampling of the classifier's own pipeline."""
    return np.asarray(PIL.Image.fromarray(plane).resize((width, height), PIL.Image.Resampling.BICUBIC))


class Viewer:
    """A Keras classifier that takes square RGB images in 0..1, and returns logits or probabilities."""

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
        return as_logits(self._scores(view), self._probabilities)[0]

    def view(self, pixels: np.ndarray) -> np.ndarray:
        """float32 RGB on the scale 0..255."""
        return shrink(flatten(pixels[Window.of(pixels.shape).area]), self.side, self.side).astype(np.float32)

    def probabilities(self, pixels: np.ndarray) -> np.ndarray:
        return softmax(as_logits(self._predict(self.view(pixels)), self._probabilities)[0].numpy())


@lru_cache(maxsize=4)
def viewer_of(classifier: keras.Model | None, dtype: str = "float32") -> Viewer:
    """`dtype` is the arithmetic of the default classifier."""
    return Viewer(frozen_resnet18(dtype) if classifier is None else classifier)


def _both(original: Image, marked: Image, classifier: keras.Model | None) -> list[np.ndarray]:
    return [viewer_of(classifier).probabilities(as_array(image)) for image in (original, marked)]


def probability_shift(original: Image, marked: Image, classifier: keras.Model | None = None) -> float:
    """Σ |p(marked) − p(original)| over all classes: from 0 to 2. By default for ImageNet ResNet-18."""
    before, after = _both(original, marked, classifier)
    return float(np.abs(after - before).sum())


def max_probability_shift(original: Image, marked: Image, classifier: keras.Model | None = None) -> float:
    """How far the probability of the original's top class moves: from 0 to 1."""
    before, after = _both(original, marked, classifier)
    return float(abs(after - before)[before.argmax()])
