"""What a viewer would notice: where a change can hide, and an LPIPS that is quick enough to steer by."""

from collections.abc import Callable

import cv2
import numpy as np
import tensorflow as tf

from cloak.features import ONE_IMAGE
from stitchmark.networks import lpips
from stitchmark.networks.once import once
from stitchmark.networks.precision import fastest_dtype
from stitchmark.networks.vgg import vgg

# The local contrast at which half of the largest change is allowed.
_HALF_COVER = 0.02
_RADIUS = 1.5


def local_contrast(image: np.ndarray, radius: float) -> np.ndarray:
    """H×W: the standard deviation of a float RGB image around each pixel."""
    wide = image.astype(np.float64)
    variance = cv2.GaussianBlur(wide**2, (0, 0), radius) - cv2.GaussianBlur(wide, (0, 0), radius) ** 2
    return np.sqrt(np.maximum(variance.mean(2), 0)).astype(np.float32)


def plain(image: np.ndarray) -> np.ndarray:
    """H×W: true for each pixel of a 3×3 patch of one colour. Unlike low contrast, it reaches up to a line."""
    patch = np.ones((3, 3), np.uint8)
    middles = ~cv2.morphologyEx(image, cv2.MORPH_GRADIENT, patch).any(2)
    return cv2.dilate(np.asarray(middles, np.uint8), patch).astype(bool)


def cover(image: np.ndarray) -> np.ndarray:
    """H×W×1: 0 on flat colour, and towards 1 where brushwork hides a change."""
    contrast = np.where(plain(image), 0, local_contrast(image, _RADIUS))[..., None]
    return contrast / (contrast + _HALF_COVER)


@once
def _traced() -> tuple[Callable, Callable]:
    backbone = vgg(16, lpips.LAYERS, dtype=fastest_dtype())

    def features(images: tf.Tensor) -> lpips.Maps:
        return {name: tf.cast(maps, tf.float32) for name, maps in backbone(images).items()}

    def distance_and_gradient(images: tf.Tensor, original: lpips.Maps) -> tuple[tf.Tensor, tf.Tensor]:
        with tf.GradientTape() as tape:
            tape.watch(images)
            distance = _total(features(images), original)
        return distance, tape.gradient(distance, images)

    any_maps = dict.fromkeys(lpips.LAYERS, tf.TensorSpec((1, None, None, None)))
    return (
        tf.function(features, [ONE_IMAGE], autograph=False),
        tf.function(distance_and_gradient, [ONE_IMAGE, any_maps], autograph=False),
    )


def _total(a: lpips.Maps, b: lpips.Maps) -> tf.Tensor:
    return tf.add_n([tf.reduce_mean(distances) for distances in lpips.distance_maps(a, b).values()])


class QuickLpips:
    """LPIPS to one float32 H×W×3 image, in the fastest arithmetic. The budget is never checked with it."""

    def __init__(self, original: np.ndarray) -> None:
        self._features, self._with_gradient = _traced()
        self._original = self._features(tf.constant(original[None]))

    def __call__(self, image: np.ndarray) -> float:
        return float(_total(self._features(tf.constant(image[None])), self._original))

    def with_gradient(self, image: np.ndarray) -> tuple[float, np.ndarray]:
        distance, gradient = self._with_gradient(tf.constant(image[None]), self._original)
        return float(distance), gradient.numpy()[0]
