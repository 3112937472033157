"""`watermark`: make a key, train it in, and measure what that cost."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import keras
import numpy as np

from frontier.candidates import margins, near_frontier, rival_pairs, step_in_levels
from frontier.classifier import Classifier, copy_model, input_shape
from frontier.draw import randomness
from frontier.embedding import EPOCHS, embed
from frontier.examples import Examples, read_marking_data
from frontier.key import MAX_POINTS, Key, MarkingReport, pick_controls
from frontier.leeway import Leeway
from frontier.value_range import ValueRange
from stitchmark.data import Source
from stitchmark.errors import InputError

# With the controls, a full check stays within 1,024 queries.
_LONGEST_DEFAULT = 960
# Enough for a third party's verdict with an error or two.
_SHORTEST_DEFAULT = 128
_EXAMPLES_A_POINT = 25
_MAX_STEP_LEVELS = 8


def watermark(
    model: keras.Model,
    dataset: Source,
    validation_data: Source | None = None,
    *,
    l: int | None = None,
    eps: float | None = None,
    epochs: int = EPOCHS,
    strength: float = 1.0,
    input_range: tuple[Any, Any] | None = None,
    licensee: str | None = None,
    seed: int | None = None,
    verbose: int = 1,
) -> Key:
    """Make a key and train it into `model`, in place. `key.report` has the accuracy before and after.

    Args:
        dataset: The labelled training data, as the model takes it, or any source of `stitchmark.load`.
        validation_data: What accuracy is measured on. By default the source's test split, or else a part of
            `dataset` that marking leaves out.
        l: The number of key points. By default 128 to 960, by the amount of data.
        eps: The largest FGSM step, in the model's units. By default 8/255 of its range.
        epochs: Passes over the key. Fewer cost less accuracy and time, and outlast less retraining.
        strength: The share of the change in weights that is kept. Less costs less accuracy, and outlasts
            less retraining.
        input_range: The model's (low, high), if the data is plain pixels and the model takes something else.
        licensee: A name for the key to carry.
        seed: Makes the key repeatable, and so guessable. Leave it out for a real key.
    """
    data, test, measured_on = _read(model, dataset, validation_data, input_range, seed)
    classifier = Classifier(model, data)
    return _mark_and_measure(
        classifier,
        data,
        test,
        measured_on,
        verbose,
        l=l,
        eps=eps,
        epochs=epochs,
        strength=strength,
        licensee=licensee,
        seed=seed,
    )


def watermark_copies(
    model: keras.Model,
    dataset: Source,
    licensees: Iterable[str | None],
    validation_data: Source | None = None,
    *,
    epochs: int = EPOCHS,
    strength: float = 1.0,
    input_range: tuple[Any, Any] | None = None,
    verbose: int = 1,
) -> Iterator[tuple[str | None, keras.Model, Key]]:
    """Yield (licensee, marked copy, key) for each name, one at a time. `model` is not changed."""
    names = [licensees] if isinstance(licensees, str) else list(licensees)
    if len(set(names)) < len(names):
        raise InputError("Each licensee needs a name of their own, but one appears twice.")
    data, test, measured_on = _read(model, dataset, validation_data, input_range, None)
    for name in names:
        copy = copy_model(model, data)
        if model.compiled:
            copy.compile_from_config(model.get_compile_config())
        choices = {"epochs": epochs, "strength": strength, "licensee": name}
        yield (
            name,
            copy,
            _mark_and_measure(Classifier(copy, data), data, test, measured_on, verbose, **choices),
        )


def _read(
    model: keras.Model, dataset: Source, validation: Source | None, input_range: Any, seed: int | None
) -> tuple[Examples, Examples, str]:
    declared = None if input_range is None else ValueRange.of(*input_range)
    return read_marking_data(dataset, validation, np.random.default_rng(seed), input_shape(model), declared)


def _mark_and_measure(
    classifier: Classifier, data: Examples, test: Examples, measured_on: str, verbose: int, **choices: Any
) -> Key:
    before = classifier.accuracy(test)
    key, errors = mark_classifier(classifier, data, verbose=verbose, **choices)
    report = MarkingReport(before, classifier.accuracy(test), measured_on, errors)
    if verbose:
        print(
            f"Accuracy on {measured_on}: {before:.2%} before marking, {report.accuracy_after:.2%} after. "
            f"Key errors: {errors} of {len(key)}."
        )
    return replace(key, report=report)


def mark_classifier(
    classifier: Classifier,
    data: Examples,
    *,
    l: int | None = None,
    eps: float | None = None,
    epochs: int = EPOCHS,
    strength: float = 1.0,
    licensee: str | None = None,
    seed: int | None = None,
    verbose: int = 0,
) -> tuple[Key, int]:
    """Returns the key, and the marked model's errors on it."""
    if l is None:
        l = int(np.clip(len(data) // _EXAMPLES_A_POINT, _SHORTEST_DEFAULT, _LONGEST_DEFAULT))
    if not isinstance(l, int | np.integer) or not 20 <= l <= min(MAX_POINTS, len(data) // 2):
        raise InputError(
            f"A key has at least 20 points, and needs twice as many distinct examples. This one would have "
            f"{l}, from {len(data)} examples. Give more data, or set `l`."
        )
    if not isinstance(epochs, int | np.integer) or epochs < 1:
        raise InputError(f"`epochs` is a whole number from 1 up. Received: {epochs!r}.")
    if not 0 < strength <= 1:
        raise InputError(f"`strength` is a share above 0 and up to 1. Received: {strength!r}.")
    rng, salt = randomness(seed)
    step = _MAX_STEP_LEVELS if eps is None else step_in_levels(eps, data.value_range)
    # A new order for each key, so that licensees' keys come from different examples.
    data = data[rng.permutation(len(data))[: _EXAMPLES_A_POINT * max(l, _SHORTEST_DEFAULT)]]
    logits = classifier.predict(data.codes)
    leeway = Leeway.of(classifier, data, logits)
    found = near_frontier(classifier, data, logits, l, step, rng, leeway.mirror)
    others = np.setdiff1d(np.arange(len(data)), found.sources)
    data, logits = data[others], logits[others]
    doubt = -margins(logits, rival_pairs(logits, data.labels))
    key = Key.draw(found.codes, found.pairs, pick_controls(data, doubt), salt, licensee)
    return key, embed(classifier, key, data, logits, leeway, epochs, strength, rng, verbose)
