"""Style transfer by optimisation (Gatys, Ecker and Bethge, 2016): the target that a cloak moves towards."""

from collections.abc import Callable

import cv2
import keras
import numpy as np
from keras import ops

from cloak.adam import Adam
from cloak.masking import local_contrast
from cloak.networks import autodiff
from cloak.networks.autodiff import Tensor
from cloak.networks.features import CONTENT_LAYER, FeatureNetwork, Moments, moments
from cloak.preprocess import scaled, to_unit
from stitchmark import edits
from stitchmark.networks.once import once

STEPS = 16
BOLDEST = 2.5


def _relative_error(value: Tensor, wanted: Tensor) -> Tensor:
    return ops.sum((value - wanted) ** 2) / (ops.sum(wanted**2) + 1e-6)


@once
def _traced(network: FeatureNetwork) -> tuple[Callable, Callable]:
    def describe(image: Tensor) -> tuple[Tensor, Moments]:
        maps = network(image)
        return maps[CONTENT_LAYER], moments(maps)

    def loss(image: Tensor, content: Tensor, style: Moments) -> Tensor:
        errors = keras.tree.map_structure(_relative_error, describe(image), (content, style))
        return sum(keras.tree.flatten(errors))

    return autodiff.traced(describe), autodiff.traced_gradient(loss)


def brushwork(
    view: np.ndarray, style: np.ndarray, network: FeatureNetwork, stepped: Callable[[], None] = lambda: None
) -> np.ndarray:
    """What to add to uint8 RGB `view` to repaint it in `style`, keeping its subject and its broad colours.

    The result is float32, and half the size. That costs a quarter, and gives strokes wide enough to show in
    a latent.
    """
    describe, gradient = _traced(network)
    small = to_unit(edits.rescale(view, 0.5))
    height, width = small.shape[:2]
    sample = to_unit(scaled(style, min(height, width)))
    # A style far bolder than the work would paint over its subject.
    boldness = min(1, BOLDEST * (local_contrast(small, 2).mean() + 0.005) / local_contrast(sample, 2).mean())
    sample = np.clip(small.mean((0, 1)) + boldness * (sample - sample.mean((0, 1))), 0, 1)
    content, wanted = describe(small[None])[0], describe(sample[None])[1]

    # Starting from the style's own grain saves most of the steps, and gives flat colour something to grow.
    grain = sample - cv2.GaussianBlur(sample, (0, 0), 3)
    image = small + 0.3 * np.pad(grain, ((0, height), (0, width), (0, 0)), "symmetric")[:height, :width]
    adam = Adam(0.8, 0.95, epsilon=1e-7)
    for rate in 0.075 * boldness**0.5 * np.linspace(1, 0.25, STEPS, dtype=np.float32):
        slope = ops.convert_to_numpy(gradient(image[None], content, wanted)[1])[0]
        image = np.clip(image - rate * adam.direction(slope), 0, 1)
        stepped()
    return image - small - cv2.GaussianBlur(image - small, (0, 0), 12)
