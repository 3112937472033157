"""`audit`: do to a marked model what a thief would, and see what is left of the mark."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec

import keras
import numpy as np
from tqdm import tqdm

from frontier.classifier import Classifier
from frontier.examples import Examples
from frontier.key import Key
from frontier.thief import Attempts, Predict, Thief
from frontier.verification import Verdict, verify
from frontier.watermarking import read_marking_data
from stitchmark import edits
from stitchmark.data import Source
from stitchmark.errors import InputError, SuspectError

# A thief whose accuracy is further below the owner's trains on. If it stays there, the row proves nothing.
FAR_BELOW = 0.05
_FILTERS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "jpeg": lambda image: edits.jpeg(image, 90),
    "noise": lambda image: edits.noise(image, 4, seed=int(image.sum())),
    "blur": lambda image: edits.blur(image, 0.5),
    "mirror": edits.mirror,
    "shift": lambda image: edits.shift(image, 1, 1),
}
CHANGES: dict[str, Callable[[Thief], Attempts]] = {
    "unchanged": Thief.leave_unchanged,
    "fine-tune": Thief.fine_tune,
    "new-head": Thief.replace_head,
    "new-last-layer": Thief.replace_last_layer,
    "prune-50": partial(Thief.prune, share=0.5),
    "prune-80": partial(Thief.prune, share=0.8),
    "quantise": Thief.quantise,
    "int8-tflite": Thief.convert_to_int8,
    "low-rank": partial(Thief.lower_rank, share=0.75),
    "overwrite": Thief.overwrite,
    **{name: partial(Thief.filter_inputs, edit=edit) for name, edit in _FILTERS.items()},
    "extract-scores": partial(Thief.extract, scores=True),
    "extract-labels": partial(Thief.extract, scores=False),
    "extract-disjoint": partial(Thief.extract, scores=True, disjoint=True),
}
"""The changes that `audit` can make, by name."""


@dataclass(frozen=True)
class AuditRow:
    """What one of a thief's changes left.

    Attributes:
        change: Its name in `CHANGES`.
        accuracy: The changed model's.
        key_errors: Its errors on the key. None where the change wrecked it, so that there is no verdict.
        p_value: The verdict's. None likewise.
        verified: Whether the key still verifies.
        third_party: Whether it does so for a third party.
        inconclusive: The thief ended more than 5 points below the owner's accuracy or wrecked the model,
            further training and all. A better thief might leave more of the mark, or less.
    """

    change: str
    accuracy: float
    key_errors: int | None = None
    p_value: float | None = None
    verified: bool = False
    third_party: bool = False
    inconclusive: bool = False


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
    """Apply a thief's changes to copies of a marked model, and verify each.

    Args:
        model: The marked model. It is not changed.
        key: Its key.
        dataset: The labelled data that the thief trains on.
        validation_data: What accuracy is measured on, as in `watermark`.
        changes: Names from `frontier.CHANGES`. By default all that apply to the model's inputs, with
            `int8-tflite` if LiteRT is installed.
        extraction_epochs: How long an extracted model trains.
        seed: Seeds the thief's sampling.
        verbose: 1 shows a progress bar, 0 does not.

    Returns:
        One row for each change.

    Raises:
        InputError: A change is unknown or needs pictures, or the model does not carry the key.
    """
    names = default_changes(key) if changes is None else list(changes)
    if unknown := set(names) - set(CHANGES):
        raise InputError(f"Unknown changes {sorted(unknown)}. Choose from: {', '.join(CHANGES)}.")
    if not key.pictures and (refused := set(_FILTERS).intersection(names)):
        raise InputError(f"The changes {sorted(refused)} filter pictures, and this model takes other data.")
    data = read_marking_data(
        model, dataset, validation_data, key.value_range.bounds if key.pictures else None, seed
    )
    thief = Thief(Classifier(model, data.train), data.train, key, extraction_epochs, seed)
    if not _verify(thief.stolen.predict, key):
        raise InputError("This model does not carry the key's watermark, so there is nothing to audit.")
    least = _accuracy(thief.stolen.predict, data.test) - FAR_BELOW
    return [
        _row(name, CHANGES[name](thief), key, data.test, least)
        for name in tqdm(names, "Auditing", disable=None if verbose else True)
    ]


def default_changes(key: Key) -> list[str]:
    skipped = set() if key.pictures else set(_FILTERS)
    if not find_spec("ai_edge_litert"):
        skipped.add("int8-tflite")
    return [name for name in CHANGES if name not in skipped]


def _verify(predict: Predict, key: Key) -> Verdict:
    return verify(predict, key, input_range=key.value_range.bounds, channel_order="rgb")


def _accuracy(predict: Predict, test: Examples) -> float:
    answers = np.concatenate([predict(test.inputs(slice(at, at + 512))) for at in range(0, len(test), 512)])
    return float(np.mean((answers.argmax(1) if answers.ndim > 1 else answers) == test.labels))


def _row(change: str, attempts: Attempts, key: Key, test: Examples, least: float) -> AuditRow:
    for predict in attempts:
        accuracy = _accuracy(predict, test)
        try:
            verdict = _verify(predict, key)
            found = [verdict[name] for name in ("false_preds", "p_value", "success", "third_party")]
        except SuspectError:
            found = [None, None, False, False]
        # A model that only ever names the common class can be accurate, and gets no verdict.
        if competent := accuracy >= least and found[0] is not None:
            break
    return AuditRow(change, accuracy, *found, inconclusive=not competent)  # type: ignore[misc]
