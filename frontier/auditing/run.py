"""`audit`: accuracy and verdict after each of a thief's changes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import keras
import numpy as np
from tqdm import tqdm

from frontier.auditing.thief import Predict, Thief
from frontier.classifier import Classifier, input_shape
from frontier.examples import Examples, read_marking_data
from frontier.key import Key
from frontier.verification import verify
from stitchmark import edits
from stitchmark.data import Source
from stitchmark.errors import InputError, SuspectError

_FILTERS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "jpeg": lambda image: edits.jpeg(image, 90),
    "noise": lambda image: edits.noise(image, 4, seed=int(image.sum())),
    "blur": lambda image: edits.blur(image, 0.5),
    "mirror": edits.mirror,
    "shift": lambda image: edits.shift(image, 1, 1),
}
CHANGES: dict[str, Callable[[Thief], Predict]] = {
    "unchanged": lambda thief: thief.stolen.predict,
    "fine-tune": Thief.fine_tune,
    "new-last-layer": Thief.replace_last_layer,
    "prune-50": partial(Thief.prune, share=0.5),
    "prune-80": partial(Thief.prune, share=0.8),
    "quantise": Thief.quantise,
    "low-rank": partial(Thief.lower_rank, share=0.75),
    "overwrite": Thief.overwrite,
    **{name: partial(Thief.filter_inputs, edit=edit) for name, edit in _FILTERS.items()},
    "extract-scores": partial(Thief.extract, scores=True),
    "extract-labels": partial(Thief.extract, scores=False),
}


@dataclass(frozen=True)
class AuditRow:
    """`key_errors` and `p_value` are None where the change wrecked the model, so that there is no verdict."""

    change: str
    accuracy: float
    key_errors: int | None = None
    p_value: float | None = None
    verified: bool = False
    third_party: bool = False


def audit(
    model: keras.Model,
    key: Key,
    dataset: Source,
    validation_data: Source | None = None,
    *,
    changes: Iterable[str] | None = None,
    extraction_epochs: float = 12,
    seed: int = 0,
    verbose: int = 1,
) -> list[AuditRow]:
    """Apply each change to a copy of `model`, and return its accuracy and the key's verdict on it.

    Args:
        dataset: The labelled data that the thief trains on.
        validation_data: What accuracy is measured on, as in `watermark`.
        changes: Names from `frontier.CHANGES`. By default, all that apply to the model's inputs.
    """
    names = list(CHANGES if changes is None else changes)
    if unknown := set(names) - set(CHANGES):
        raise InputError(f"Unknown changes {sorted(unknown)}. Choose from: {', '.join(CHANGES)}.")
    data, test, _ = read_marking_data(
        dataset, validation_data, np.random.default_rng(seed), input_shape(model), key.value_range
    )
    thief = Thief(Classifier(model, data), data, extraction_epochs, seed)
    if not verify(model, key):
        raise InputError("This model does not carry the key's watermark, so there is nothing to audit.")
    names = [name for name in names if thief.stolen.takes_images or name not in _FILTERS]
    return [
        _row(name, CHANGES[name](thief), key, test) for name in tqdm(names, "Auditing", disable=not verbose)
    ]


def _row(change: str, predict: Predict, key: Key, test: Examples) -> AuditRow:
    accuracy = float(np.mean(predict(test.codes).argmax(1) == test.labels))
    try:
        verdict = verify(lambda inputs: predict(key.value_range.to_codes(inputs)), key)
    except SuspectError:
        return AuditRow(change, accuracy)
    return AuditRow(
        change,
        accuracy,
        verdict["false_preds"],
        verdict["p_value"],
        verdict["success"],
        verdict["third_party"],
    )
