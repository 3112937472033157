"""The cloak itself: a blend towards the target, and Adam steps that hide it and aim it at the encoders."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping

import cv2
import numpy as np

from cloak import tiles
from cloak.adam import Adam
from cloak.budget import GROWTH, next_strength
from cloak.canvas import AXES, Canvas
from cloak.encoders import Encoder, resolve
from cloak.families import LARGE
from cloak.preprocess import to_unit
from cloak.settings import DEFAULT_BUDGET, Effort, Settings
from cloak.visibility import lpips_gradient

FIRST_BLEND = 0.45
COARSE_CUT = 0.9
LARGEST_CHANGE = 0.3
# The first move, as a share of the cloak's own size.
LEARNING_RATE = 0.3
# How much stronger the cloak may get in one step, and in all.
STEP_GROWTH, MOST_GROWTH = 1.4, 2.0
MOMENTUM = 0.5
# In pixels at SDXL's size. What is finer in an encoder's gradient depends on where its grid falls.
SMOOTHING = 0.8


def _fine_strokes(canvas: Canvas) -> np.ndarray:
    """The part of the way to the target that moves SDXL's latent most for its LPIPS: fine, and grey."""
    side = LARGE * canvas.side
    way = (to_unit(canvas.target(side)) - to_unit(canvas.view(side))) @ AXES.T
    return np.array([1, 0.3, 0.3], np.float32) * (way - COARSE_CUT * cv2.GaussianBlur(way, (0, 0), 3))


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
    canvas: Canvas,
    coordinates: np.ndarray,
    settings: Settings,
    effort: Effort,
    emphasis: Mapping[str, float],
    stepped: Callable[[], None],
) -> np.ndarray:
    """Take the steps of `effort`. Each asks the encoders once, and moves twice: against LPIPS at each size.

    LPIPS pushes back just so hard that a move leaves the cloak's strength alone. Each step ends by scaling
    the cloak towards the budget.
    """
    # The seed follows the start, so that another round sees other shifts.
    rng = np.random.default_rng(np.count_nonzero(coordinates > 0)) if effort.hardened else None

    def shown(pieces: Iterable[tuple], side: int) -> Iterator[tuple]:
        return (piece for piece in pieces if canvas.opacity(side)[piece].any())

    def pull(chosen: str | Encoder, step: int) -> np.ndarray:
        sketched = step < effort.sketch_steps
        if chosen == "sdxl" and sketched:
            # Its gradient at 1,024 px costs more than all the rest, and is mostly noise beside this.
            return -_unit(canvas.masks * _fine_strokes(canvas))
        encoder = resolve(chosen, settings.vgg19)
        encoder = encoder.sketch if sketched else encoder
        side = encoder.scale * canvas.side
        image, target = canvas.seen(coordinates, side), to_unit(canvas.target(side))
        gradient = np.zeros_like(image)
        for piece in shown(tiles.pieces(image.shape, encoder.local, rng), side):
            gradient[piece] = encoder.gradient(image[piece], encoder.encode(target[piece]))
        return _levelled(cv2.GaussianBlur(canvas.pull_back(gradient, side), (0, 0), SMOOTHING))

    def push(side: int, step: int) -> tuple[float, np.ndarray]:
        """LPIPS, and the direction in which it grows."""
        image, view = canvas.seen(coordinates, side), to_unit(canvas.view(side))
        total, gradient = 0.0, np.zeros_like(image)
        for block in shown(tiles.blocks(image.shape, step), side):
            distance, gradient[block] = lpips_gradient(image[block], view[block])
            total += distance * image[block].size / image.size
        return total, _unit(canvas.pull_back(gradient, side))

    rates = LEARNING_RATE * np.linspace(1, 0.35, 2 * effort.steps, dtype=np.float32)
    encoders = [resolve(each, settings.vgg19) for each in settings.encoders]
    weights = [encoder.weight * emphasis.get(encoder.name, 1) for encoder in encoders]
    adam, pulls = Adam(MOMENTUM, 0.9, epsilon=0.3), [np.zeros_like(coordinates) for _ in weights]
    room = MOST_GROWTH * (settings.budget / DEFAULT_BUDGET) ** (1 / GROWTH)
    for step, both_rates in enumerate(itertools.batched(rates, 2, strict=True)):
        pulls = [
            MOMENTUM * old + pull(each, step) for old, each in zip(pulls, settings.encoders, strict=True)
        ]
        weighted = [weight * _unit(each) for weight, each in zip(weights, pulls, strict=True)]
        wanted, largest = _unit(np.sum(weighted, 0)), 0.0
        for side, rate in zip((canvas.file_side, canvas.side), both_rates, strict=True):
            distance, away = push(side, step)
            price = np.clip(-np.vdot(wanted, coordinates) / (np.vdot(away, coordinates) + 1e-12), 0, 3)
            size, largest = np.sqrt(np.mean(coordinates**2)), max(largest, distance)
            coordinates = coordinates - rate * size * adam.direction(wanted + price * away)
        # The encoders are far from linear: a cloak that is only scaled up at the end loses a third.
        gain = min(next_strength([(1, largest)], settings.budget), STEP_GROWTH, room)
        coordinates, room = np.clip(gain * coordinates, -LARGEST_CHANGE, LARGEST_CHANGE), room / gain
        stepped()
    return coordinates
