"""The cloak itself: a blend towards the target, and Adam steps that hide it and aim it at the encoders."""

import itertools
from collections.abc import Callable

import cv2
import numpy as np

from cloak import tiles
from cloak.adam import Adam
from cloak.canvas import AXES, Canvas
from cloak.encoders import Encoder, resolve
from cloak.preprocess import to_uint8, to_unit
from cloak.settings import LARGE, Effort, Settings
from cloak.visibility import lpips_gradient
from stitchmark import edits

JPEG_QUALITY = 75
FIRST_BLEND = 0.36
LARGEST_CHANGE = 0.3
# The first move of a run of `USUAL_STEPS`, as a share of the cloak's own size. Longer runs move less.
LEARNING_RATE, USUAL_STEPS = 0.3, 5
MOMENTUM = 0.5
# In pixels at SDXL's size. What is finer in an encoder's gradient depends on where its grid falls.
SMOOTHING = 0.8


def _fine_strokes(canvas: Canvas) -> np.ndarray:
    """The part of the way to the target that moves SDXL's latent most for its LPIPS: fine, and grey."""
    side = LARGE * canvas.side
    way = (to_unit(canvas.target(side)) - to_unit(canvas.view(side))) @ AXES.T
    return np.array([1, 0.3, 0.3], np.float32) * (way - 0.9 * cv2.GaussianBlur(way, (0, 0), 3))


def blended(canvas: Canvas) -> np.ndarray:
    return FIRST_BLEND * canvas.masks * _fine_strokes(canvas)


def _unit(gradient: np.ndarray) -> np.ndarray:
    return gradient / (np.sqrt(np.mean(gradient**2)) + 1e-30)


def _levelled(gradient: np.ndarray) -> np.ndarray:
    """A few places have gradients a thousand times the rest, and would be all that LPIPS is set against."""
    gradient = _unit(gradient)
    size = np.sqrt(cv2.GaussianBlur(np.mean(gradient**2, 2), (0, 0), 8))[..., None]
    if not size.any():
        return gradient
    return _unit(gradient / np.maximum(size, 1.5 * np.median(size[size > 1e-3 * size.mean()])))


def polished(
    canvas: Canvas, coordinates: np.ndarray, settings: Settings, effort: Effort, stepped: Callable[[], None]
) -> np.ndarray:
    """Take the steps of `effort`. Each asks the encoders once, and moves twice: against LPIPS at each size.

    LPIPS pushes back just so hard that a move leaves the cloak's strength alone. Setting that is left to
    the search for the budget.
    """
    # The seed follows the start, so that another round sees other shifts.
    rng = np.random.default_rng(np.count_nonzero(coordinates > 0)) if effort.hardened else None

    def slope(image: np.ndarray, other: np.ndarray, side: int, local: bool, of: Callable) -> np.ndarray:
        gradient = np.zeros_like(image)
        for piece in tiles.pieces(image.shape, local, rng):
            if canvas.opacity(side)[piece].any():
                gradient[piece] = of(image[piece], to_unit(other[piece]))
        return canvas.pull_back(gradient, side)

    def pull(chosen: str | Encoder, step: int) -> np.ndarray:
        sketched = step < effort.sketch_steps
        if chosen == "sdxl" and sketched:
            # Its gradient at 1,024 px costs more than all the rest, and is mostly noise beside this.
            return -_unit(canvas.masks * _fine_strokes(canvas))
        encoder = resolve(chosen, settings.vgg19)
        encoder = encoder.sketch if sketched else encoder
        side = encoder.scale * canvas.side
        image = canvas.seen(coordinates, side)
        if effort.hardened and step % 3 == 2:  # The gradient passes straight through.
            image = to_unit(edits.jpeg(to_uint8(image), JPEG_QUALITY))

        def towards(piece: np.ndarray, target: np.ndarray) -> np.ndarray:
            return encoder.gradient(piece, encoder.encode(target))

        gradient = slope(image, canvas.target(side), side, encoder.local, towards)
        return _levelled(cv2.GaussianBlur(gradient, (0, 0), SMOOTHING))

    size = np.sqrt(np.mean(coordinates**2)) * min(1, USUAL_STEPS / max(effort.steps, 1)) ** 0.5
    rates = LEARNING_RATE * size * np.linspace(1, 0.35, 2 * effort.steps, dtype=np.float32)
    weights = [resolve(each, settings.vgg19).weight for each in settings.encoders]
    adam, pulls = Adam(MOMENTUM, 0.9, epsilon=0.3), [np.zeros_like(coordinates) for _ in weights]
    for step, both_rates in enumerate(itertools.batched(rates, 2, strict=True)):
        pulls = [
            MOMENTUM * old + pull(each, step) for old, each in zip(pulls, settings.encoders, strict=True)
        ]
        wanted = _unit(sum(weight * _unit(each) for weight, each in zip(weights, pulls, strict=True)))
        for side, rate in zip((canvas.file_side, canvas.side), both_rates, strict=True):
            push = _unit(slope(canvas.seen(coordinates, side), canvas.view(side), side, True, lpips_gradient))
            price = np.clip(-np.vdot(wanted, coordinates) / (np.vdot(push, coordinates) + 1e-12), 0, 3)
            coordinates = coordinates - rate * adam.direction(wanted + price * push)
            coordinates = np.clip(coordinates, -LARGEST_CHANGE, LARGEST_CHANGE)
        stepped()
    return coordinates
