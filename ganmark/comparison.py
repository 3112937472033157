"""What a mark changes: how visible it is, and how far it moves a classifier's answer."""

from typing import TYPE_CHECKING

import numpy as np

from stitchmark.errors import InputError
from stitchmark.metrics import lpips, psnr, ssim
from stitchmark.pixels import Image, as_array

if TYPE_CHECKING:
    import keras

__all__ = ["lpips", "max_probability_shift", "probability_shift", "psnr", "ssim"]

# The share of the short side that usual pipelines keep: timm's for this ResNet-18, torchvision's, and all.
CROPS = (0.95, 0.875, 1.0)


def _both(original: Image, marked: Image, model: keras.Model | None, crop: float) -> list[np.ndarray]:
    from ganmark.classifier import classifier_of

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
