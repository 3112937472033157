"""Key points on the model's decision frontier. Nothing here knows which label a point will get."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from frontier.classifier import Classifier, traced
from frontier.examples import Examples, first_of_each, spread_over_classes
from frontier.value_range import LEVELS, ValueRange
from stitchmark.errors import InputError
from stitchmark.fgsm import fgsm_step

Loss = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]
_SEARCH_STEPS = 3


class Candidates(NamedTuple):
    codes: np.ndarray
    pairs: np.ndarray
    logits: np.ndarray
    sources: np.ndarray


def require_fit(logits: np.ndarray, examples: Examples) -> None:
    """Refuse a model that does no better than guessing on the data: it is being fed wrongly."""
    accuracy = np.mean(logits.argmax(1) == examples.labels)
    chance = 1 / len(np.unique(examples.labels))
    if chance == 1:
        raise InputError("The data has a single class; a key needs at least two.")
    if accuracy < chance + 0.1 * (1 - chance):
        low, high = examples.value_range.bounds
        raise InputError(
            f"The model gets only {accuracy:.0%} of the data right, fed as {low.min():g} to {high.max():g}. "
            "Check that it is trained, that its classes are these, and which input range it expects."
        )


def margins(logits: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """How far each point's first class leads its second."""
    both = np.take_along_axis(logits, pairs, axis=1)
    return both[:, 0] - both[:, 1]


def rival_pairs(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(N, 2): each example's own class, and the other class that the model likes best."""
    others = logits.copy()
    others[np.arange(len(labels)), labels] = -np.inf
    return np.stack([labels, others.argmax(1)], axis=1)


def _rival_lead(logits: tf.Tensor, pairs: tf.Tensor) -> tf.Tensor:
    both = tf.gather(logits, pairs, batch_dims=1)
    return both[:, 1] - both[:, 0]


def log_odds_of_error(logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    """Its gradient has the cross-entropy's signs, but does not vanish for a confident model."""
    others = tf.reduce_logsumexp(logits - 1e9 * tf.one_hot(labels, logits.shape[1]), axis=1)
    return others - tf.gather(logits, labels, batch_dims=1)


def fgsm_directions(classifier: Classifier, codes: np.ndarray, classes: np.ndarray, loss: Loss) -> np.ndarray:
    """For each point, the signs of the gradient of `loss(logits, classes)`."""

    def signs(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        moved = fgsm_step(lambda levels: loss(classifier.logits(levels), y), x, 1.0, -np.inf, np.inf)
        return tf.cast(moved - x, tf.int8)

    run = traced(signs, classifier.spec, tf.TensorSpec((None, *classes.shape[1:]), tf.int64))
    found = np.concatenate([run(codes[at].astype("f4"), classes[at]) for at in classifier.batches(codes)])
    if not found.any():
        raise InputError("The model has no gradient with respect to its input, so FGSM cannot move a point.")
    return found


def _moved(codes: np.ndarray, directions: np.ndarray, steps: np.ndarray, dither: np.ndarray) -> np.ndarray:
    """A step of 2.3 levels moves 30% of the values by 3 and the rest by 2, which keeps to the 8-bit grid."""
    whole = (steps.astype("f4").reshape(-1, *[1] * (codes.ndim - 1)) + dither).astype(np.int16)
    return np.clip(codes + whole * directions, 0, LEVELS).astype(np.uint8)


def onto_frontier(
    classifier: Classifier,
    codes: np.ndarray,
    logits: np.ndarray,
    pairs: np.ndarray,
    max_step: float,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """One FGSM step of at most `max_step` levels each, sized to land where the pair's classes tie.

    Returns the points and the model's logits for them.
    """
    start = margins(logits, pairs)
    leader_first = np.where(start[:, None] > 0, pairs, pairs[:, ::-1])
    directions = fgsm_directions(classifier, codes, leader_first, _rival_lead)
    dither = rng.random(codes.shape[1:], np.float32)
    # Secant search: the margin is close to linear over so short a step.
    before, lead_before = np.zeros(len(codes)), np.abs(start)
    steps = np.full(len(codes), min(1.0, max_step))
    points, logits = codes.copy(), logits.copy()
    for _ in range(_SEARCH_STEPS):
        tried = _moved(codes, directions, steps, dither)
        found = classifier.predict(tried)
        lead = margins(found, pairs) * np.sign(start)
        closer = np.abs(lead) < np.abs(margins(logits, pairs))
        points[closer], logits[closer] = tried[closer], found[closer]
        slope = np.minimum((lead - lead_before) / np.where(steps == before, 1, steps - before), -1e-6)
        before, lead_before, steps = steps, lead, np.clip(steps - lead / slope, 0, max_step)
    return points, logits


def near_frontier(
    classifier: Classifier,
    examples: Examples,
    logits: np.ndarray,
    count: int,
    max_step: float,
    rng: np.random.Generator,
    mirror: bool = False,
) -> Candidates:
    """`count` distinct points in random order, made from the examples that the model is least sure of.

    With `mirror`, it must be unsure of their mirror images too, which makes those cheap to stitch as well.
    """
    require_fit(logits, examples)
    pairs = rival_pairs(logits, examples.labels)
    doubt = np.abs(margins(logits, pairs))
    if mirror:
        short = spread_over_classes(doubt, examples.labels, 4 * count)
        mirrored = np.full(len(doubt), np.inf)
        mirrored[short] = margins(classifier.predict(examples.codes[short][:, :, ::-1]), pairs[short])
        doubt += np.abs(mirrored)
    # A few spares, in case two examples land on the same point.
    sources = spread_over_classes(doubt, examples.labels, count + 8)
    codes, logits = onto_frontier(
        classifier, examples.codes[sources], logits[sources], pairs[sources], max_step, rng
    )
    kept = rng.permutation(np.unique(first_of_each(codes))[:count])
    if len(kept) < count:
        raise InputError(
            f"A key of {count} points needs as many distinct examples, but the data gives {len(kept)}. "
            "Give more data, or ask for a shorter key."
        )
    return Candidates(codes[kept], pairs[sources][kept], logits[kept], sources[kept])


def step_in_levels(eps: float, value_range: ValueRange) -> int:
    """`eps`, which is in the data's own units, as a whole number of 8-bit levels."""
    level = float(value_range.span.max()) / LEVELS
    if not 0.999 * level <= eps <= LEVELS * level:
        raise InputError(
            f"`eps` is in the data's own units, and must lie between one 8-bit level ({level:.3g}) and the "
            f"whole range ({LEVELS * level:.3g}). Received: {eps}."
        )
    return int(eps / level + 1e-3)
