"""Adam on a change that moves each encoder towards the target, while LPIPS pushes back."""

from collections.abc import Callable, Sequence

import cv2
import keras
import numpy as np
import tensorflow as tf

from cloak.canvas import Canvas
from cloak.encoders import Encoder
from cloak.evaluate import UNSEEN_SHIFT
from cloak.guess import FIRST_BLEND, LARGEST_CHANGE, first_guess
from cloak.perception import QuickLpips
from cloak.preprocess import to_uint8, to_unit
from cloak.settings import Effort
from cloak.strength import GROWTH, strength_for
from stitchmark import edits
from stitchmark.networks.autoencoder import CELL

# Where a crop may put the encoder's 8 px grid, in an order that spreads them out. The evidence keeps one.
SHIFTS = [shift for k in range(1, CELL**2) if (shift := divmod(29 * k % CELL**2, CELL)) != UNSEEN_SHIFT]
UNCROPPED_EVERY = 5
JPEG_QUALITY = 75
# The first steps see no JPEG, which would drown so faint a change. A run as short as that takes small ones,
# from a trained guess.
EARLY_STEPS = 3
# This, FIRST_BLEND and LARGEST_CHANGE are for a budget of 0.05, and scale with it.
LEARNING_RATE = 0.012
RESISTANCE = 0.5
MOMENTUM = 0.45


def window(image: np.ndarray, shift: tuple[int, int]) -> np.ndarray:
    """`image` without its first rows and columns, mirrored out to whole cells. All shifts give one size."""
    padding = [(0, start + -length % CELL) for start, length in zip(shift, image.shape, strict=False)]
    return np.pad(image[shift[0] :, shift[1] :], (*padding, (0, 0)), "symmetric")


def unit(gradient: np.ndarray) -> np.ndarray:
    return gradient / (np.sqrt(np.mean(gradient**2)) + 1e-30)


def levelled(gradient: np.ndarray) -> np.ndarray:
    """A few places have gradients a thousand times the rest, and would be all that LPIPS is set against."""
    gradient = unit(gradient)
    size = np.sqrt(cv2.GaussianBlur(np.mean(gradient**2, 2), (0, 0), 4))[..., None]
    if not size.any():
        return gradient
    return unit(gradient / np.maximum(size, 1.5 * np.median(size[size > 1e-3 * size.mean()])))


def optimise(
    canvas: Canvas,
    target: np.ndarray,
    encoders: Sequence[Encoder],
    effort: Effort,
    budget: float,
    stepped: Callable[[], None],
) -> np.ndarray:
    """Return a float32 change whose LPIPS is about `budget`. `target` is float too."""
    trainer = canvas.trainer
    scales = [trainer] if canvas.viewer.image.shape == trainer.image.shape else [canvas.viewer, trainer]
    lpips = {masked: QuickLpips(masked.image) for masked in scales}
    goals: dict[tuple[Encoder, tuple[int, int]], np.ndarray] = {}

    def pull(encoder: Encoder, image: np.ndarray, shift: tuple[int, int]) -> np.ndarray:
        if (encoder, shift) not in goals:
            goals[encoder, shift] = encoder.encode(window(target, shift))
        slope = encoder.gradient(window(image, shift), goals[encoder, shift])
        slope = np.pad(slope, ((shift[0], 0), (shift[1], 0), (0, 0)))[: image.shape[0], : image.shape[1]]
        return encoder.weight * levelled(canvas.pull_back(slope, trainer))

    scale = (budget / 0.05) ** (1 / GROWTH)
    limit = LARGEST_CHANGE * scale
    short = effort.steps <= EARLY_STEPS
    start = first_guess(canvas, target) if short else FIRST_BLEND * canvas.coordinates(target - trainer.image)
    change = tf.Variable(np.clip(scale * start, -limit, limit))
    first_rate = LEARNING_RATE * scale * (0.6 if short else 1)
    rate = keras.optimizers.schedules.PolynomialDecay(first_rate, effort.steps, first_rate / 4)
    adam = keras.optimizers.Adam(rate, MOMENTUM, 0.9, epsilon=1e-3)
    resistance = RESISTANCE
    for step in range(effort.steps):
        left = effort.steps - 1 - step
        image = canvas.seen(change.numpy(), trainer)
        cropped = effort.hardened and (step + 1) % UNCROPPED_EVERY
        shift = SHIFTS[step % len(SHIFTS)] if cropped else (0, 0)
        if effort.hardened and left % 2 and step >= EARLY_STEPS:
            # The gradient passes straight through the compression.
            image = to_unit(edits.jpeg(to_uint8(image), JPEG_QUALITY))
        chosen = [encoder.sketch if step < effort.sketch_steps else encoder for encoder in encoders]
        pulls = unit(np.sum([pull(encoder, image, shift) for encoder in chosen], 0))

        # LPIPS pushes back in proportion to the budget used, with a gain that settles where all of it is.
        masked = scales[left % len(scales)]
        distance, push = lpips[masked].with_gradient(canvas.seen(change.numpy(), masked))
        used = min(distance / budget, 3)
        if step > effort.steps / 3:
            resistance *= max(used, 0.5) ** 0.15
        adam.apply([tf.constant(pulls + resistance * used * unit(canvas.pull_back(push, masked)))], [change])
        change.assign(tf.clip_by_value(change, -limit, limit))
        stepped()

    found = change.numpy()

    def worst(strength: float) -> float:
        return max(lpips[masked](canvas.seen(strength * found, masked)) for masked in scales)

    return canvas.change(strength_for(budget, worst, most=1.25)[0] * found)
