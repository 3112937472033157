"""Ordinary images that show whether a suspect is being fed rightly, and what it calls each class."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from scipy.optimize import linear_sum_assignment

from frontier.key import CONTROLS, Key
from frontier.suspects import Suspect
from stitchmark.errors import InputError, SuspectError

LabelMap = Literal["auto"] | Mapping[Any, int]
UNKNOWN = -1


def translate(answers: np.ndarray, names: Mapping[str, int] | None) -> np.ndarray:
    """The suspect's answers as the owner's classes."""
    if names is not None:
        return np.array([names.get(str(answer), UNKNOWN) for answer in answers.tolist()], np.int64)
    if answers.dtype.kind == "U":
        raise SuspectError("The suspect answers with class names, not numbers. Set the label map to 'auto'.")
    return answers


def checked_names(label_map: Mapping[Any, int]) -> dict[str, int]:
    if not isinstance(label_map, Mapping) or not all(
        isinstance(number, int | np.integer) and 0 <= number < 2**31 for number in label_map.values()
    ):
        raise InputError("A label map is 'auto', or maps each of the suspect's labels to one class index.")
    if len(set(label_map.values())) != len(label_map):
        raise InputError("A label map must be one-to-one, but gives two labels the same class.")
    return {str(name): int(number) for name, number in label_map.items()}


def _ask(suspect: Suspect, key: Key, count: int | None) -> np.ndarray:
    return suspect.ask(key.value_range.from_levels(key.control_codes[:count]), key.value_range.bounds)


def learn_names(suspect: Suspect, key: Key) -> tuple[dict[str, int], float]:
    """The one-to-one map that best explains the answers to the controls, and the accuracy under it."""
    if not len(key.control_labels):
        raise InputError("Learning a label map needs control images, and this key has none.")
    answers = _ask(suspect, key, None)
    theirs, rows = np.unique(answers, return_inverse=True)
    ours, columns = np.unique(key.control_labels, return_inverse=True)
    votes = np.zeros((len(theirs), len(ours)))
    np.add.at(votes, (rows, columns), 1)
    matched = zip(*linear_sum_assignment(votes, maximize=True), strict=True)
    names = {str(theirs[row]): int(ours[column]) for row, column in matched}
    return names, _above_chance(translate(answers, names), key)


def check_controls(suspect: Suspect, key: Key, names: Mapping[str, int] | None) -> float | None:
    """The suspect's accuracy on the controls, or None for a key without any."""
    if not len(key.control_labels):
        return None
    return _above_chance(translate(_ask(suspect, key, CONTROLS), names), key)


def _above_chance(answers: np.ndarray, key: Key) -> float:
    labels = key.control_labels[: len(answers)]
    accuracy = float(np.mean(answers == labels))
    chance = np.unique(labels, return_counts=True)[1].max() / len(labels)
    # The controls are the easiest examples, so any working classifier is far above this.
    if accuracy < chance + (1 - chance) / 3:
        raise SuspectError(
            f"The suspect gets only {accuracy:.0%} of the ordinary control images right (guessing gives "
            f"{chance:.0%}), so there is no verdict. It is being fed wrongly or does another task: set its "
            "input range or input size, or set the label map to 'auto' if it renamed its classes."
        )
    return accuracy
