"""`verify`: ask a suspect about a key, and weigh its answers."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from frontier import statistics
from frontier.controls import LabelMap, check_controls, checked_names, learn_names, translate
from frontier.key import Key
from frontier.suspects import Suspect, open_suspect
from stitchmark.errors import InputError, SuspectError

PAIRS_THRESHOLD = 0.05
KEY_THRESHOLD = 1e-6
# A dishonest accuser may have redrawn a key this often, looking for one that fits an innocent model.
LOG_RETRIES = 80 * math.log(2)
_CHUNK = 256


class Verdict(dict[str, Any]):
    """The result of `verify`: a dict that is true when `success` is. docs/frontier.md lists its fields."""

    def __bool__(self) -> bool:
        return bool(self["success"])


@dataclass(frozen=True)
class _Rule:
    threshold: float
    keys: int
    early_stop: bool
    third_party: bool
    label_map: LabelMap | None

    @property
    def test(self) -> Callable[[int], np.ndarray]:
        return statistics.sequential_test if self.early_stop else statistics.binomial_test


def verify(
    model: Any,
    key_set: Any,
    threshold: float | None = None,
    *,
    early_stop: bool = False,
    third_party: bool = False,
    label_map: LabelMap | None = None,
    input_range: tuple[Any, Any] | None = None,
    input_size: tuple[int, int] | None = None,
    output: str | None = None,
) -> Verdict:
    """Test whether a suspect carries a key's watermark, through its answers alone.

    Args:
        model: A Keras model, a loaded SavedModel, a path to either, a serving URL, or a callable that
            returns scores or labels.
        key_set: A `Key`; a list of keys, one for each licensee; or plain (point, label) pairs, as a
            tf.data.Dataset, a list or two arrays.
        threshold: The accepted chance of accusing an innocent model, over all keys together.
            By default 0.05 for plain pairs and 1e-6 for a `Key`.
        early_stop: Stop asking as soon as the verdict is certain.
        third_party: Succeed only on evidence that holds even if the key's maker is dishonest.
        label_map: For a suspect that renamed its classes: "auto", or {its label: the owner's class}.
        input_range, input_size: The suspect's (low, high) and (height, width), if they differ from the key's.
        output: The output to read, if the suspect has several.

    Raises:
        SuspectError: The suspect is broken, unreachable or fed wrongly. That is never a verdict.
    """
    several = isinstance(key_set, Sequence) and len(key_set) > 0 and all(isinstance(k, Key) for k in key_set)
    plain = not several and not isinstance(key_set, Key)
    given = key_set if several else [Key.from_pairs(key_set) if plain else key_set]
    keys = list({key.fingerprint: key for key in given}.values())
    if threshold is None:
        threshold = PAIRS_THRESHOLD if plain else KEY_THRESHOLD
    if not 0 < threshold < 1:
        raise InputError(f"`threshold` is a probability between 0 and 1. Received: {threshold}.")
    rule = _Rule(threshold, len(keys), early_stop, third_party, label_map)
    suspect = open_suspect(model, input_range, input_size, output)
    before = suspect.queries
    verdicts = [_verify_key(suspect, key, rule) for key in keys]
    if not several:
        return verdicts[0]
    best = min(verdicts, key=lambda verdict: (not verdict, verdict["p_value"]))
    named = [verdict["licensee"] or verdict["fingerprint"] for verdict in verdicts if verdict]
    return Verdict(best, queries=suspect.queries - before, licensees=named, keys=verdicts)


def _verify_key(suspect: Suspect, key: Key, rule: _Rule) -> Verdict:
    guaranteed = key.check_draw()
    if rule.third_party and not guaranteed:
        raise InputError("A third party cannot check how this key was labelled. Make one with `watermark`.")
    owner_bar = math.log(rule.threshold / rule.keys)
    third_party_bar = owner_bar - LOG_RETRIES
    before, names, control_accuracy = suspect.queries, None, None
    if rule.label_map is not None and rule.label_map != "auto":
        names = checked_names(rule.label_map)
        # Whoever wrote the map could have picked it with the labels in view.
        third_party_bar -= math.lgamma(len(np.union1d(key.labels, list(names.values()))) + 1)
    bar = third_party_bar if rule.third_party else owner_bar
    if not statistics.tolerance(rule.test(len(key)), bar):
        raise InputError(
            f"A key of {len(key)} distinct points cannot reach this threshold even without an error. "
            f"It needs at least {math.ceil(-bar / math.log(2)) + 2 * rule.early_stop}."
        )
    if rule.label_map == "auto":
        names, control_accuracy = learn_names(suspect, key)
    elif not rule.early_stop:
        control_accuracy = check_controls(suspect, key, names)

    answers = _ask(suspect, key, names, rule, bar)
    errors, coins = _count(answers, key)
    log_p = rule.test(coins)[errors]
    if log_p >= bar and control_accuracy is None:
        control_accuracy = check_controls(suspect, key, names)
    if names is None and not len(key.control_labels):
        _check_without_controls(suspect, answers, key)
    undecided = len(answers) - coins
    return Verdict(
        success=bool(log_p < bar),
        false_preds=errors + undecided,
        max_fals_pred_tolerance=statistics.tolerance(rule.test(coins), bar) + undecided,
        p_value=statistics.from_log(log_p + math.log(rule.keys)),
        threshold=rule.threshold,
        guaranteed=guaranteed,
        third_party=bool(guaranteed and log_p < third_party_bar),
        test="sequential" if rule.early_stop else "binomial",
        points=len(answers),
        undecided=undecided,
        queries=suspect.queries - before,
        control_accuracy=control_accuracy,
        label_map=names,
        licensee=key.licensee,
        fingerprint=key.fingerprint,
        suspect=suspect.description,
    )


def _count(answers: np.ndarray, key: Key) -> tuple[int, int]:
    """(errors, coins). An answer outside the point's pair says nothing about its coin, so it is left out."""
    asked = slice(len(answers))
    coins = len(answers) if key.pairs is None else int((key.pairs[asked] == answers[:, None]).any(1).sum())
    return coins - int((answers == key.labels[asked]).sum()), coins


def _ask(suspect: Suspect, key: Key, names: Mapping[str, int] | None, rule: _Rule, bar: float) -> np.ndarray:
    """Answers to the key's points in their stored order, which was fixed before the draw."""
    answers = np.zeros(0, np.int64)
    while len(answers) < len(key):
        count = _CHUNK
        if rule.early_stop:
            errors, coins = _count(answers, key)
            missing = rule.test(coins)[errors] - bar
            if missing < 0:
                break
            # No answer is worth more than one bit, so fewer than this cannot settle it.
            count = max(math.ceil(missing / math.log(2)), len(answers) // 16, 1)
        points = key.inputs(slice(len(answers), len(answers) + count))
        answers = np.append(answers, translate(suspect.ask(points, key.value_range.bounds), names))
    return answers


def _check_without_controls(suspect: Suspect, answers: np.ndarray, key: Key) -> None:
    if suspect.classes is not None and key.labels.max() >= suspect.classes:
        raise SuspectError(
            f"The key has class {key.labels.max()}, but the suspect only {suspect.classes} classes."
        )
    if len(np.unique(answers)) == 1 < len(np.unique(key.labels)):
        raise SuspectError(
            f"The suspect answers class {answers[0]} to every point, so there is no verdict. "
            "It is broken or being fed wrongly: check its input range."
        )
