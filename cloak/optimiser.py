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

# These are for the default budget, and scale with it.
FIRST_BLEND, FINE_BLEND = 0.09, np.array([0.24, 0.07, 0.07], np.float32)
LEARNING_RATE, LARGEST_CHANGE = 0.006, 0.12
MOMENTUM = 0.45
# Smaller steps leave less noise, so LPIPS sinks towards the end. Aiming this high, it ends at the budget.
_AIM = 1.05
# In pixels at Stable Diffusion's size. What is finer depends on where a grid falls, and is lost to a resize.
SMOOTHING = 0.44


def _scale(budget: float) -> float:
    return (budget / DEFAULT_BUDGET) ** (1 / GROWTH)


def blended(canvas: Canvas, budget: float) -> np.ndarray:
    """A little of the way to the target, and more of its fine grey strokes, which move SDXL most."""
    way = (to_unit(canvas.target(canvas.file_side)) - to_unit(canvas.view(canvas.file_side))) @ AXES.T
    fine = way - 0.9 * cv2.GaussianBlur(way, (0, 0), 1.5 * canvas.file_side / canvas.side)
    return _scale(budget) * (FIRST_BLEND * way + FINE_BLEND * canvas.masks * fine)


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
    its strength. It looks at the trainer's size, and at the file's at every third step or if that is worse.
    """
    first = 0.6 if earlier_steps else 1
    rates = LEARNING_RATE * _scale(budget) * np.linspace(first, 0.25, effort.steps, dtype=np.float32)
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
        adam, latest = Adam(MOMENTUM, 0.9, epsilon=1e-3), dict.fromkeys(distances, 0.0)
        for step, rate in enumerate(rates):
            left = effort.steps - 1 - step
            pulls = [
                weight * pull(panel, coordinates, each.sketch if step < effort.sketch_steps else each, step)
                for each, weight in weights.items()
            ]
            wanted, side = _unit(np.sum(pulls, 0)), canvas.side
            if left % 3 == 1 or (left % 3 == 2 and latest[canvas.file_side] > latest[side]):
                side = canvas.file_side
            latest[side], slope = distances[side].with_gradient(panel.seen(coordinates, side))
            away, used = _unit(panel.pull_back(slope, side)), np.clip(latest[side] / (_AIM * budget), 0.35, 3)
            price = np.clip(-np.vdot(wanted, coordinates) / (np.vdot(away, coordinates) + 1e-12), 0, 3)
            move = rate * adam.direction(wanted + price * used**0.5 * away)
            coordinates = np.clip(coordinates * used**-0.25 - move, -limit, limit).astype(np.float32)
            stepped()
        return coordinates

    pieces = [
        polish(panel, part) for panel, (part,) in zip(canvas.panels(), panels(coordinates), strict=True)
    ]
    return np.concatenate(pieces, long_axis(coordinates))
