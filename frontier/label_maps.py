"""What a suspect calls each of the owner's classes."""

import unicodedata
from collections import defaultdict
from collections.abc import Mapping
from typing import Literal

import numpy as np
from scipy.optimize import linear_sum_assignment

from stitchmark.errors import InputError, SuspectError

type LabelMap = Literal["auto"] | Mapping[str, int] | Mapping[int, int]
UNKNOWN = -1


def checked_label_map(label_map: LabelMap | None) -> Literal["auto"] | dict[str, int] | None:
    if label_map is None or label_map == "auto":
        return label_map
    if not isinstance(label_map, Mapping) or not all(
        isinstance(number, int | np.integer) and 0 <= number < 2**31 for number in label_map.values()
    ):
        raise InputError("A label map is 'auto', or maps each of the suspect's labels to one class index.")
    if len(set(label_map.values())) != len(label_map):
        raise InputError("A label map must be one-to-one, but gives two labels the same class.")
    return {str(name): int(number) for name, number in label_map.items()}


def translate(answers: np.ndarray, names: Mapping[str, int] | None) -> np.ndarray:
    """The suspect's answers as the owner's classes.

    A name matches whatever its case, spacing and Unicode form, unless that leaves two entries to choose from.

    >>> translate(np.array(["Dog ", "a", "A", "fox"]), {"dog": 0, "a": 1, "A": 2})
    array([ 0,  1,  2, -1])
    """
    if names is None:
        if answers.dtype.kind == "U":
            raise SuspectError("The suspect answers with class names, not numbers. Give a label map.")
        return answers
    alike = defaultdict(list)
    for name, number in names.items():
        alike[_folded(name)].append(number)
    loose = {name: numbers[0] for name, numbers in alike.items() if len(numbers) == 1}
    distinct, places = np.unique(answers, return_inverse=True)
    classes = [names.get(name, loose.get(_folded(name), UNKNOWN)) for name in map(str, distinct.tolist())]
    return np.array(classes, np.int64)[places]


def _folded(name: str) -> str:
    text = unicodedata.normalize("NFKC", unicodedata.normalize("NFKD", name).casefold())
    visible = "".join(character for character in text if unicodedata.category(character) != "Cf")
    return " ".join(visible.replace("_", " ").split())


def learn_label_map(answers: np.ndarray, labels: np.ndarray) -> dict[str, int]:
    """The one-to-one map that best explains a suspect's answers to images whose `labels` are known."""
    theirs, rows = np.unique(answers, return_inverse=True)
    ours, columns = np.unique(labels, return_inverse=True)
    votes = np.zeros((len(theirs), len(ours)))
    np.add.at(votes, (rows, columns), 1)
    matched = zip(*linear_sum_assignment(votes, maximize=True), strict=True)
    return {str(theirs[row]): int(ours[column]) for row, column in matched if votes[row, column]}
