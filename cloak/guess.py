"""A small U-Net's first guess at a cloak, from the work and its target.

training/cloak_guess.py fits its weights.
"""

from collections.abc import Callable
from importlib import resources

import cv2
import numpy as np
import safetensors.numpy
import tensorflow as tf

from cloak.canvas import AXES, Canvas
from stitchmark.networks.once import once

WEIGHTS = "guess.safetensors"
WIDTHS = (32, 64, 96)
STRIDE = 2 ** len(WIDTHS)
SHOWN = tf.TensorSpec((1, None, None, 10))
# The optimiser shares both. The weights are fitted to them.
FIRST_BLEND, LARGEST_CHANGE = 0.15, 0.2

# Given maps, a name, a kernel's side and a number of filters.
Convolution = Callable[[tf.Tensor, str, int, int], tf.Tensor]


def shown(canvas: Canvas, target: np.ndarray) -> np.ndarray:
    """The network's input, H×W×10: the way to the target, the work, its fine detail, and where to hide."""
    view = canvas.trainer.image
    colours = [
        8 * (target - view),
        2 * view - 1,
        np.arcsinh(30 * (view - cv2.GaussianBlur(view, (0, 0), 1.5))),
    ]
    return np.dstack([*(planes @ AXES.T for planes in colours), 2 * canvas.cover - 1])


def network(convolve: Convolution, inputs: tf.Tensor) -> tf.Tensor:
    """From what is `shown`, with sides a multiple of `STRIDE`, to a canvas's three coordinates."""

    def block(x: tf.Tensor, name: str) -> tf.Tensor:
        inner = tf.nn.silu(convolve(x, f"{name}.a", 3, x.shape[-1]))
        return x + convolve(inner, f"{name}.b", 3, x.shape[-1])

    x, skips = inputs, []
    for level, width in enumerate(WIDTHS):
        x = convolve(tf.nn.space_to_depth(x, 2), f"down.{level}", 1 if level else 3, width)
        skips.append(x := block(x, f"in.{level}"))
    for level in (1, 0):
        x = skips[level] + tf.nn.depth_to_space(convolve(x, f"up.{level}", 1, 4 * WIDTHS[level]), 2)
        x = block(x, f"out.{level}")
    change = tf.nn.depth_to_space(convolve(x, "change", 3, 12), 2)
    return LARGEST_CHANGE * tf.tanh(0.25 * change + FIRST_BLEND / LARGEST_CHANGE * inputs[..., :3] / 8)


def convolution(weights: dict[str, tf.Tensor]) -> Convolution:
    def convolve(x: tf.Tensor, name: str, side: int, filters: int) -> tf.Tensor:
        kernel = tf.reshape(weights[f"{name}.kernel"], (side, side, -1, filters))
        return tf.nn.bias_add(tf.nn.conv2d(x, kernel, 1, "SAME"), weights[f"{name}.bias"])

    return convolve


@once
def _shipped() -> Callable[[np.ndarray], tf.Tensor]:
    stored = safetensors.numpy.load(resources.files(__package__).joinpath(WEIGHTS).read_bytes())
    convolve = convolution({name: tf.cast(values, tf.float32) for name, values in stored.items()})
    return tf.function(lambda inputs: network(convolve, inputs), [SHOWN], autograph=False)


def untinted(planes: np.ndarray) -> np.ndarray:
    """LPIPS hardly minds a colour cast, but an artist does."""
    return planes - cv2.GaussianBlur(planes, (0, 0), 24)


def first_guess(canvas: Canvas, target: np.ndarray) -> np.ndarray:
    """Coordinates whose LPIPS is about 0.05."""
    height, width = target.shape[:2]
    padded = np.pad(shown(canvas, target), [(0, -height % STRIDE), (0, -width % STRIDE), (0, 0)], "symmetric")
    return untinted(_shipped()(padded[None]).numpy()[0, :height, :width])[..., : canvas.colours]
