"""The cloak itself: a blend towards the target, and Adam steps that hide it and aim it at the encoders."""

from collections.abc import Callable, Mapping

import cv2
import numpy as np

from cloak import tiles
from cloak.adam import Adam
from cloak.budget import GROWTH
from cloak.canvas import AXES, Canvas, Panel
from cloak.encoders import Encoder
from cloak.preprocess import long_axis, panels, to_unit
from cloak.settings import DEFAULT_BUDGET, Effort
from cloak.visibility import LpipsTo

# These three are for the default budget, and scale with it.
FIRST_BLEND, LEARNING_RATE, LARGEST_CHANGE = 0.16, 0.008, 0.3
MOMENTUM = 0.45
# Smaller steps leave less noise, so LPIPS sinks towards the end. Aiming this high, it ends at the budget.
_AIM = 1.12
# In pixels at Stable Diffusion's size. What is finer depends on where a grid falls, and is lost to a resize.
SMOOTHING = 0.3


def _scale(budget: float) -> float:
    return (budget / DEFAULT_BUDGET) ** (1 / GROWTH)


def blended(canvas: Canvas, budget: float) -> np.ndarray:
    way = to_unit(canvas.target(canvas.file_side)) - to_unit(canvas.view(canvas.file_side))
    return FIRST_BLEND * _scale(budget) * way @ AXES.T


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
    weights: Mapping[Encoder, float],
    effort: Effort,
    budget: float,
    earlier_steps: int,
    stepped: Callable[[], None],
) -> np.ndarray:
    """Take the steps of `effort` on each panel.

    In a step the encoders pull towards the target, and LPIPS pushes back so hard that the cloak keeps about
    its strength. It looks at the file's size and at the trainer's in turn.
    """
    rates = LEARNING_RATE * _scale(budget) * np.linspace(1, 0.25, effort.steps, dtype=np.float32)
    limit = LARGEST_CHANGE * _scale(budget)

    def pull(panel: Panel, coordinates: np.ndarray, encoder: Encoder, step: int) -> np.ndarray:
        side = encoder.scale * canvas.side
        image, target = panel.seen(coordinates, side), to_unit(panel.targets[side])
        gradient = np.zeros_like(image)
        for piece in tiles.pieces(image.shape, encoder.local, (earlier_steps + step) * effort.hardened):
            gradient[piece] = encoder.gradient(image[piece], encoder.encode(target[piece]))
        radius = SMOOTHING * canvas.file_side / canvas.side
        return _levelled(cv2.GaussianBlur(panel.pull_back(gradient, side), (0, 0), radius))

    def polish(panel: Panel, coordinates: np.ndarray) -> np.ndarray:
        if not (panel.masks.any() and effort.steps):
            return coordinates
        distances = {side: LpipsTo(to_unit(panel.views[side])) for side in {canvas.side, canvas.file_side}}
        adam = Adam(MOMENTUM, 0.9, epsilon=1e-3)
        for step, rate in enumerate(rates):
            left = effort.steps - 1 - step
            pulls = [
                weight * pull(panel, coordinates, each.sketch if step < effort.sketch_steps else each, step)
                for each, weight in weights.items()
            ]
            wanted, side = _unit(np.sum(pulls, 0)), canvas.file_side if left % 2 else canvas.side
            distance, slope = distances[side].with_gradient(panel.seen(coordinates, side))
            away, used = _unit(panel.pull_back(slope, side)), np.clip(distance / (_AIM * budget), 0.35, 3)
            price = np.clip(-np.vdot(wanted, coordinates) / (np.vdot(away, coordinates) + 1e-12), 0, 3)
            move = rate * adam.direction(wanted + price * used**0.5 * away)
            coordinates = np.float32(np.clip(coordinates * used**-0.25 - move, -limit, limit))
            stepped()
        return coordinates

    pieces = [
        polish(panel, part) for panel, (part,) in zip(canvas.panels(), panels(coordinates), strict=True)
    ]
    return np.concatenate(pieces, long_axis(coordinates))
