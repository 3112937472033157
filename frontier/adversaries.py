"""Points on the model's decision frontier, and `gen_adversaries`, which labels them as two plain lists."""

from functools import partial
from typing import Literal, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from frontier.classifier import Classifier, input_shape, require_fit
from frontier.examples import Examples, first_of_each, spread_over_classes
from frontier.input_range import in_models_range
from frontier.key import MAX_POINTS, digest, draw_labels, randomness
from frontier.sampling import is_stored, read_examples
from stitchmark.data import Source
from stitchmark.errors import InputError
from stitchmark.fgsm import gradient_of
from stitchmark.value_range import LEVELS

type Adversary = tuple[np.ndarray, np.int64]

_PAPER_POOL = 60_000
_SEARCH_STEPS = 3
# A point counts as on the frontier when its margin is this share of the examples' mean margin.
_TIE = 0.1


class Candidates(NamedTuple):
    """Points that have no label yet. `sources` are the indices of the examples that they were made from."""

    stored: np.ndarray
    pairs: np.ndarray
    logits: np.ndarray
    sources: np.ndarray


def gen_adversaries(
    model: keras.Model,
    l: int,
    dataset: Source,
    eps: float,
    *,
    labels: Literal["drawn", "original"] = "drawn",
    seed: int | None = None,
) -> tuple[list[Adversary], list[Adversary]]:
    """Make a key as two plain lists, for owners who train it in themselves.

    Each point is an example moved onto the model's decision frontier by one FGSM step. A secret fair coin
    labels it with its own class or with its rival. The model gets about half of them wrong: those are the
    true adversaries. Train on both lists whole; dropping or editing a point voids the p-value.

    Args:
        model: A trained Keras classifier. It is not changed.
        l: The number of points in both lists together.
        dataset: Labelled examples as the model takes them, or any source of `stitchmark.load`.
        eps: The largest change to any value, in the data's own units: 0.1 for 0..1 is 25.5 for 0..255.
        labels: "original" is the paper's rule: steps of exactly `eps`, true labels, `l / 2` in each list.
            It accuses innocent models, and is only for reproducing the paper.
        seed: Makes the key repeatable, and so guessable. Leave it out for a real key.

    Returns:
        The true adversaries and the false adversaries, each a list of (x, y).

    Raises:
        InputError: The model does not fit the data, or the data gives too few points.

    Examples:
        >>> import keras
        >>> x = np.random.default_rng(0).normal(size=(500, 8)).astype("float32")
        >>> model = keras.Sequential([keras.Input((8,)), keras.layers.Dense(3)])
        >>> true_advs, false_advs = frontier.gen_adversaries(model, 100, (x, np.argmax(model(x), 1)), 0.1)
        >>> len(true_advs + false_advs)
        100
    """
    if not isinstance(l, int | np.integer) or not 2 <= l <= MAX_POINTS:
        raise InputError(f"`l` must be a whole number from 2 to {MAX_POINTS:,}. Received: {l!r}.")
    if labels not in ("drawn", "original"):
        raise InputError(f"`labels` must be 'drawn' or 'original'. Received: {labels!r}.")
    rng, salt = randomness(seed)
    # A short key is chosen from six times as many examples. Ranking them is most of its time.
    pool = max(l + 156, min(6 * l, 1024), 640) if labels == "drawn" else max(_PAPER_POOL, 2 * l)
    examples = read_examples(dataset, pool, rng, shape=input_shape(model))
    classifier = Classifier(model, examples)
    if is_stored(dataset):
        examples = in_models_range(classifier, examples, None, as_given=False)
    step = step_in_levels(eps, examples)
    if labels == "original":
        stored, classes, wrong = _by_the_paper(classifier, examples, l, step)
    else:
        logits = classifier.predict(examples)
        require_fit(logits, examples)
        stored, pairs, logits, _ = near_frontier(classifier, examples, logits, l, step, rng)
        classes = draw_labels(digest("pairs", [salt, stored.tobytes(), pairs.tobytes()]), pairs)
        wrong = logits.argmax(1) != classes
    points = examples.value_range.decode(stored)
    true, false = (list(zip(points[side], classes[side], strict=True)) for side in (wrong, ~wrong))
    return true, false


def step_in_levels(eps: float, examples: Examples) -> float:
    """`eps`, which is in the data's own units, as a number of levels: a whole number for pictures."""
    level = float(examples.level(examples.inputs(slice(256))).max())
    if not examples.pictures and 0 < eps < np.inf:
        return eps / level
    if not 0.999 * level <= eps <= LEVELS * level:
        raise InputError(
            f"`eps` is in the data's own units, and must lie between one 8-bit level ({level:.3g}) and the "
            f"whole range ({LEVELS * level:.3g}). Received: {eps}."
        )
    return int(eps / level + 1e-3)


def margins(logits: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """How far each point's first class leads its second."""
    both = np.take_along_axis(logits, pairs, axis=1)
    return both[:, 0] - both[:, 1]


def rival_pairs(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(N, 2): each example's own class, and the other class that the model likes best."""
    others = logits.copy()
    others[np.arange(len(labels)), labels] = -np.inf
    return np.stack([labels, others.argmax(1)], axis=1)


def log_odds(logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    """Of each label against the rest. Unlike the cross-entropy, it keeps a gradient in a confident model."""
    others = tf.reduce_logsumexp(logits - 1e9 * tf.one_hot(labels, logits.shape[1]), axis=1)
    return tf.gather(logits, labels, batch_dims=1) - others


def _slopes(classifier: Classifier, inputs: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """For each input, the gradient of its pair's margin, or of its one class's log odds."""

    def lead(batch: tf.Tensor, at: slice) -> tf.Tensor:
        logits = classifier.logits(batch)
        if classes.ndim == 1:
            return log_odds(logits, classes[at])
        first, second = np.eye(classifier.classes, dtype=np.float32)[classes[at].T]
        return logits * (first - second)

    batches = classifier.batches(len(inputs))
    found = np.concatenate([gradient_of(partial(lead, at=at), tf.constant(inputs[at])) for at in batches])
    if not found.any():
        raise InputError("The model has no gradient with respect to its input, so FGSM cannot move a point.")
    return np.nan_to_num(found, copy=False)


def _onto_frontier(
    classifier: Classifier,
    examples: Examples,
    level: np.ndarray,
    logits: np.ndarray,
    pairs: np.ndarray,
    max_step: float,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """One FGSM step of at most `max_step` levels each, sized to land where the pair's classes tie.

    Returns the points as a key stores them, and the model's logits for them.
    """
    inputs, start = examples.inputs(), margins(logits, pairs)
    side, each = np.where(start > 0, 1, -1), (-1, *[1] * len(examples.shape))
    slopes = _slopes(classifier, inputs, pairs)
    directions = np.sign(slopes) * (-side.reshape(each).astype(np.float32)) * level
    # A step of 2.3 levels moves 30% of a picture's values by 3 and the rest by 2.
    dither = (rng.random(examples.shape, np.float32) - 0.5) * np.float32(0.99 * examples.pictures)
    slope = np.minimum(
        side * np.einsum("nf,nf->n", *(x.reshape(len(x), -1) for x in (slopes, directions))), -1e-6
    )
    stored, logits = examples.for_key(inputs), logits.copy()
    steps, lead, best = np.zeros(len(inputs)), np.abs(start), np.full(len(inputs), np.inf)
    # Newton's step first, and then secants for the points that it leaves short of the frontier.
    for _ in range(_SEARCH_STEPS):
        tried = np.clip(steps - lead / slope, 0, max_step)
        at = np.flatnonzero(np.isinf(best) | ((best > _TIE * np.abs(start).mean()) & (tried != steps)))
        if not len(at):
            break
        moved = examples.for_key(
            inputs[at] + (tried[at].astype("f4").reshape(each) + dither) * directions[at]
        )
        found = classifier.predict(examples.value_range.decode(moved))
        reached = margins(found, pairs[at]) * side[at]
        closer = np.abs(reached) < best[at]
        stored[at[closer]], logits[at[closer]], best[at[closer]] = (
            moved[closer],
            found[closer],
            np.abs(reached[closer]),
        )
        slope[at] = np.minimum((reached - lead[at]) / np.where(tried == steps, 1, tried - steps)[at], -1e-6)
        steps[at], lead[at] = tried[at], reached
    return stored, logits


def near_frontier(
    classifier: Classifier,
    examples: Examples,
    logits: np.ndarray,
    count: int,
    max_step: float,
    rng: np.random.Generator,
    *,
    mirror: bool = False,
    taken: np.ndarray | None = None,
) -> Candidates:
    """`count` distinct points in random order, made from the examples that the model is least sure of.

    With `mirror`, it must be unsure of their mirror images too, which makes those cheap to stitch as well.
    Examples that are flagged as `taken` are used only when no others are left.
    """
    pairs = rival_pairs(logits, examples.labels)
    doubt = np.abs(margins(logits, pairs))
    free = np.arange(len(examples)) if taken is None else np.flatnonzero(~taken)
    if mirror:
        free = free[spread_over_classes(doubt[free], examples.labels[free], 3 * count)]
        doubt[free] += np.abs(margins(classifier.predict(examples.inputs(free)[:, :, ::-1]), pairs[free]))
    # A few spares, in case two examples land on the same point.
    sources = free[spread_over_classes(doubt[free], examples.labels[free], count + 8)]
    if taken is not None and len(sources) < count + 8:
        sources = np.append(sources, rng.permutation(np.flatnonzero(taken))[: count + 8 - len(sources)])
    chosen = examples[sources]
    level = examples.level(chosen.inputs())
    stored, logits = _onto_frontier(classifier, chosen, level, logits[sources], pairs[sources], max_step, rng)
    kept = rng.permutation(np.unique(first_of_each(stored))[:count])
    if len(kept) < count:
        raise InputError(
            f"A key of {count} points needs as many distinct examples, but the data gives {len(kept)}. "
            "Give more data, or ask for a shorter key."
        )
    return Candidates(stored[kept], pairs[sources][kept], logits[kept], sources[kept])


def _by_the_paper(
    classifier: Classifier, examples: Examples, l: int, step: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Correctly classified examples after a full step, the first l/2 that flip and l/2 that do not."""
    wanted = {True: l // 2, False: l - l // 2}
    parts = []
    for start in range(0, len(examples), 1024):
        batch = examples[start : start + 1024]
        logits = classifier.predict(batch)
        if not start:
            require_fit(logits, batch)
        batch = batch[logits.argmax(1) == batch.labels]
        inputs = batch.inputs()
        signs = np.sign(_slopes(classifier, inputs, batch.labels))
        stored = batch.for_key(inputs - step * examples.level(inputs) * signs)
        flipped = classifier.predict(batch.value_range.decode(stored)).argmax(1) != batch.labels
        for side in wanted:
            taken = np.flatnonzero(flipped == side)[: wanted[side]]
            parts.append((stored[taken], batch.labels[taken], flipped[taken]))
            wanted[side] -= len(taken)
        if not any(wanted.values()):
            stored, classes, wrong = (np.concatenate(column) for column in zip(*parts, strict=True))
            return stored, classes, wrong
    kind, advice = ("true", "Raise") if wanted[True] else ("false", "Lower")
    raise InputError(
        f"The data gives too few {kind} adversaries for l={l}. {advice} `eps`, or give more data."
    )
