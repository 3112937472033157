"""How a classifier sees a picture, and how far a mark moves its answer."""

from functools import lru_cache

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
# The share of the short side that usual pipelines keep: timm's for this ResNet-18, torchvision's, and all.
CROPS = (0.95, 0.875, 1.0)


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

    def probabilities(self, pixels: np.ndarray, crop: float = CROPS[0]) -> np.ndarray:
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


def _both(original: Image, marked: Image, model: keras.Model | None, crop: float) -> list[np.ndarray]:
    if not 0 < crop <= 1:
        raise InputError(f"`crop` is a share of the short side, above 0 and up to 1. Received: {crop}.")
    return [classifier_of(model).probabilities(as_array(image), crop) for image in (original, marked)]


def probability_shift(
    original: Image, marked: Image, classifier: keras.Model | None = None, crop: float = CROPS[0]
) -> float:
    """How far a mark moves a classifier's answer: Σ |p(marked) − p(original)| over all classes.

    Args:
        original: A uint8 array or a PIL image.
        marked: Its marked copy.
        classifier: A Keras model of square RGB images in 0..1. By default ImageNet ResNet-18.
        crop: The share of the short side that the classifier is shown, around the centre.

    Returns:
        From 0, for the same answer, to 2, for answers with nothing in common.

    Raises:
        InputError: An image, the classifier or the crop is not of the kind above.
    """
    before, after = _both(original, marked, classifier, crop)
    return float(np.abs(after - before).sum())


def max_probability_shift(
    original: Image, marked: Image, classifier: keras.Model | None = None, crop: float = CROPS[0]
) -> float:
    """How far a mark moves the probability of the original's top class.

    Args:
        original: A uint8 array or a PIL image.
        marked: Its marked copy.
        classifier: A Keras model of square RGB images in 0..1. By default ImageNet ResNet-18.
        crop: The share of the short side that the classifier is shown, around the centre.

    Returns:
        From 0 to 1.

    Raises:
        InputError: An image, the classifier or the crop is not of the kind above.
    """
    before, after = _both(original, marked, classifier, crop)
    return float(abs(after - before)[before.argmax()])
