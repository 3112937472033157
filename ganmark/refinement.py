"""FGSM steps that move a classifier's answer away from what it says about the picture, however it crops."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import tensorflow as tf

from ganmark import backend, grid, visibility
from ganmark import graph_backend as xp
from ganmark.classifier import Classifier, central_square
from ganmark.comparison import CROPS
from stitchmark.pixels import flatten

# The picture's central square is shrunk to at most this many times the classifier's input.
OVERSAMPLING = 2
# A step carries little to another crop, so each has its own. The last holds best, and the
# tightest crop needs that most.
STEPS = (CROPS[0], CROPS[2], CROPS[1])
# Classes that had at most this probability may be moved to. Sharpening makes every step pick the same one.
_UNLIKELY, _SHARPNESS = 1 / 30, 3.0
# The mark leaves at least this mean square to the refinement.
_LEAST_ENERGY = 0.05


def _resampling(length: tf.Tensor, crop: float, side: tf.Tensor | int) -> tf.Tensor:
    """The matrix that resizes the central share `crop` of `length` samples to `side`, with anti-aliasing."""
    kept = tf.cast(tf.round(crop * xp.floats(length)), tf.int32)
    step = xp.floats(kept) / xp.floats(side)
    places = (xp.floats(tf.range(side)) + 0.5) * step - 0.5 + xp.floats((length - kept) // 2)
    weights = backend.cubic(tf.abs(places[:, None] - xp.floats(tf.range(length))) / tf.maximum(step, 1), tf)
    return weights / tf.reduce_sum(weights, 1, keepdims=True)


def _resampled(matrix: tf.Tensor, planes: tf.Tensor) -> tf.Tensor:
    """From C×S×S to H×H×C."""
    return tf.transpose(matrix @ tf.matmul(planes, matrix, transpose_b=True), (1, 2, 0))


def _within(change: tf.Tensor, reach: tf.Tensor, energy: tf.Tensor) -> tf.Tensor:
    """`change`, scaled so that its mean square is `energy` once it is cut to `reach`."""
    for _ in range(4):
        spent = tf.reduce_mean(tf.square(tf.minimum(tf.abs(change), reach)))
        change *= tf.sqrt(energy / (spent + 1e-20))
    return tf.clip_by_value(change, -reach, reach)


@lru_cache(maxsize=4)
def refiner(classifier: Classifier) -> Callable[..., tf.Tensor]:
    """A graph from (square, limit, energy, colourful) to the change, which is a square of RGB to enlarge.

    `square` is the picture's central square as RGB 0..255, and `limit` the mark's limit there, at any size.
    The change has a mean square of at most `energy`, and is grey if `colourful` is 0.
    """

    def refine(square: tf.Tensor, limit: tf.Tensor, energy: tf.Tensor, colourful: tf.Tensor) -> tf.Tensor:
        picture = tf.shape(square)[0]
        # Made at the classifier's size and enlarged, the change survives being shrunk again.
        size = tf.minimum(picture, classifier.side)
        near = -tf.nn.max_pool2d(-limit[None, ..., None], 3, 1, "SAME")
        near = tf.image.resize(near, (size, size))[..., 0]
        reach = 1.5 * near - 0.5 * tf.minimum(near, visibility.FLAT)
        planes, change = tf.transpose(square, (2, 0, 1)), tf.zeros((3, size, size))
        direction, before = change, None
        enlarging = _resampling(size, 1.0, picture)
        for crop in STEPS:
            viewing = _resampling(picture, crop, classifier.side)
            view, seen = _resampled(viewing, planes), viewing @ enlarging
            with tf.GradientTape(watch_accessed_variables=False) as tape:
                tape.watch(change)
                changed = tf.clip_by_value(view + _resampled(seen, change), 0, 255)
                logits = classifier.logits(tf.ensure_shape(changed, classifier.spec.shape))
                before = tf.stop_gradient(tf.nn.softmax(logits)) if before is None else before
                loss = _departure(logits, before)
            slope = tape.gradient(loss, change, unconnected_gradients=tf.UnconnectedGradients.ZERO)
            slope = colourful * slope + (1 - colourful) * tf.reduce_mean(slope, 0)
            # FGSM's sign, softened, so that no energy goes where the classifier hardly looks.
            direction += tf.tanh(0.5 * slope * tf.math.rsqrt(tf.reduce_mean(slope**2) + 1e-30))
            change = _within(direction, reach, tf.maximum(energy, _LEAST_ENERGY))
        return tf.transpose(change, (1, 2, 0))

    signature = [
        tf.TensorSpec((None, None, 3)),
        tf.TensorSpec((None, None)),
        tf.TensorSpec(()),
        tf.TensorSpec(()),
    ]
    return tf.function(refine, signature, autograph=False)


def _departure(logits: tf.Tensor, before: tf.Tensor) -> tf.Tensor:
    """The lead of the best class that was unlikely, over the classes that were likely."""
    likely = tf.reduce_logsumexp(logits + 0.75 * tf.math.log(before + 1e-9))
    excluded = xp.floats(before > tf.maximum(_UNLIKELY, tf.reduce_min(before)))
    return tf.reduce_logsumexp(_SHARPNESS * logits - 1e4 * excluded) / _SHARPNESS - likely


def refinement_of(classifier: Classifier, marked: np.ndarray, limit: np.ndarray, energy: float) -> np.ndarray:
    """The change to the central square of `marked`, for `energy` more mean squared error over all of it."""
    square = flatten(central_square(marked))
    side = min(len(square), OVERSAMPLING * classifier.side)
    energy *= marked.shape[0] * marked.shape[1] / len(square) ** 2
    colourful = np.float32(
        np.any(square[..., 0] != square[..., 2]) or np.any(square[..., 0] != square[..., 1])
    )
    shrunk = grid.colours(square, (side, side))
    change = refiner(classifier)(shrunk, central_square(limit), backend.floats(energy), colourful).numpy()
    return change[..., :1].copy() if marked.ndim == 2 else change
