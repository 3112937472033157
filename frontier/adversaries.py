"""`gen_adversaries`: a key as two plain lists, for owners who train it in themselves."""

from typing import Literal

import keras
import numpy as np

from frontier import candidates
from frontier.classifier import Classifier, input_shape
from frontier.draw import digest, draw_labels, randomness
from frontier.examples import Examples, read_examples
from frontier.key import MAX_POINTS
from frontier.value_range import LEVELS
from stitchmark.data import Source
from stitchmark.errors import InputError

Adversary = tuple[np.ndarray, np.int64]
_PAPER_POOL = 60_000


def gen_adversaries(
    model: keras.Model,
    l: int,
    dataset: Source,
    eps: float,
    *,
    labels: Literal["drawn", "original"] = "drawn",
    seed: int | None = None,
) -> tuple[list[Adversary], list[Adversary]]:
    """Return `l` key points as (true adversaries, false adversaries): two lists of (x, y).

    Each point is an example moved onto the model's decision frontier by one FGSM step. A secret fair coin
    labels it with its own class or with its rival. The model gets about half of them wrong: those are the
    true adversaries. Train on both lists whole; dropping or editing a point voids the p-value.

    Args:
        dataset: Labelled examples as the model takes them, or any source of `stitchmark.load`.
        eps: The largest change to any value, in the data's own units: 0.1 for 0..1 is 25.5 for 0..255.
        labels: "original" is the paper's rule: steps of exactly `eps`, true labels, `l / 2` in each list.
            It accuses innocent models, and is only for reproducing the paper.
        seed: Makes the key repeatable, and so guessable. Leave it out for a real key.
    """
    if not isinstance(l, int | np.integer) or not 2 <= l <= MAX_POINTS:
        raise InputError(f"`l` must be a whole number from 2 to {MAX_POINTS:,}. Received: {l!r}.")
    if labels not in ("drawn", "original"):
        raise InputError(f"`labels` must be 'drawn' or 'original'. Received: {labels!r}.")
    rng, salt = randomness(seed)
    pool = max(2 * l, 1024) if labels == "drawn" else max(_PAPER_POOL, 2 * l)
    examples = read_examples(dataset, pool, rng, shape=input_shape(model))
    classifier = Classifier(model, examples)
    step = candidates.step_in_levels(eps, examples.value_range)
    if labels == "original":
        codes, classes, wrong = _by_the_paper(classifier, examples, l, step)
    else:
        found = candidates.near_frontier(
            classifier, examples, classifier.predict(examples.codes), l, step, rng
        )
        codes = found.codes
        classes = draw_labels(digest("pairs", [salt, codes.tobytes(), found.pairs.tobytes()]), found.pairs)
        wrong = found.logits.argmax(1) != classes
    points = examples.value_range.from_levels(codes)
    true, false = (list(zip(points[side], classes[side], strict=True)) for side in (wrong, ~wrong))
    return true, false


def _by_the_paper(
    classifier: Classifier, examples: Examples, l: int, step: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Correctly classified examples after a full step, the first l/2 that flip and l/2 that do not."""
    wanted = {True: l // 2, False: l - l // 2}
    parts = []
    for start in range(0, len(examples), 1024):
        batch = examples[start : start + 1024]
        logits = classifier.predict(batch.codes)
        if not start:
            candidates.require_fit(logits, batch)
        batch = batch[logits.argmax(1) == batch.labels]
        signs = candidates.fgsm_directions(
            classifier, batch.codes, batch.labels, candidates.log_odds_of_error
        )
        codes = np.clip(batch.codes + step * signs.astype(np.int16), 0, LEVELS).astype(np.uint8)
        flipped = classifier.predict(codes).argmax(1) != batch.labels
        for side in wanted:
            taken = np.flatnonzero(flipped == side)[: wanted[side]]
            parts.append((codes[taken], batch.labels[taken], flipped[taken]))
            wanted[side] -= len(taken)
        if not any(wanted.values()):
            codes, classes, wrong = (np.concatenate(column) for column in zip(*parts, strict=True))
            return codes, classes, wrong
    kind, advice = ("true", "Raise") if wanted[True] else ("false", "Lower")
    raise InputError(
        f"The data gives too few {kind} adversaries for l={l}. {advice} `eps`, or give more data."
    )
