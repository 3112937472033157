"""A key: the secret points, their labels, and ordinary control images."""

import hashlib
import json
import os
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from frontier.draw import digest, draw_labels
from frontier.examples import Examples, first_of_each, read_examples, spread_over_classes
from frontier.key_file import read_key_fields, write_key_fields
from frontier.value_range import ValueRange
from stitchmark.data import Source, open_source
from stitchmark.errors import InputError

MAX_POINTS = 100_000
CONTROLS = 64


@dataclass(frozen=True)
class MarkingReport:
    """What `watermark` measured. It is not saved with the key."""

    accuracy_before: float
    accuracy_after: float
    measured_on: str
    key_errors: int


@dataclass(frozen=True, eq=False, repr=False)
class Key:
    """Make one with `watermark`, `Key.from_pairs` or `Key.load`, and keep it secret.

    Attributes:
        stored: The points, as uint8 codes of `value_range`, or as float32 inputs if they are off its grid.
        pairs: The two classes that each label was drawn between. None if the labels' origin is unknown.
    """

    stored: np.ndarray
    labels: np.ndarray
    value_range: ValueRange
    control_codes: np.ndarray
    control_labels: np.ndarray
    pairs: np.ndarray | None = None
    salt: bytes = b""
    licensee: str | None = None
    report: MarkingReport | None = field(default=None, compare=False)

    @classmethod
    def draw(
        cls,
        codes: np.ndarray,
        pairs: np.ndarray,
        controls: Examples,
        salt: bytes,
        licensee: str | None = None,
    ) -> Key:
        """Label `codes` by the hash of everything else in the key."""
        unlabelled = cls(
            codes, pairs[:, 0], controls.value_range, controls.codes, controls.labels, pairs, salt, licensee
        )
        return replace(unlabelled, labels=draw_labels(unlabelled._commitment, pairs))

    @classmethod
    def from_pairs(cls, key_set: Any, dataset: Source | None = None) -> Key:
        """A key from `true_advs + false_advs`, or a data set of them. `dataset` supplies control images."""
        points, labels = _distinct_pairs(key_set)
        if dataset is None:
            controls = Examples(
                np.zeros((0, *points.shape[1:]), np.uint8), labels[:0], ValueRange.infer(points)
            )
        else:
            sample = read_examples(dataset, 50 * CONTROLS, np.random.default_rng(), shape=points.shape[1:])
            controls = pick_controls(sample, np.zeros(len(sample)))
        # The two lists are sorted by their draws. An early stop needs an order that ignores those.
        order = np.argsort([hashlib.sha256(point.tobytes()).hexdigest() for point in points])
        return cls(points[order], labels[order], controls.value_range, controls.codes, controls.labels)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Key:
        fields, fingerprint = read_key_fields(path)
        key = cls(**fields)
        if key.fingerprint != fingerprint:
            raise InputError(f"{path} is damaged: its contents do not match its fingerprint.")
        return key

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file that only its owner can read. An existing file is never replaced."""
        write_key_fields(path, vars(self), self.fingerprint)

    def __len__(self) -> int:
        return len(self.labels)

    def __repr__(self) -> str:
        return f"Key({len(self)} points, fingerprint {self.fingerprint[:16]})"

    def inputs(self, which: slice = slice(None)) -> np.ndarray:
        """The points as the owner's model takes them."""
        stored = self.stored[which]
        return self.value_range.from_levels(stored) if stored.dtype == np.uint8 else stored

    @cached_property
    def _commitment(self) -> bytes:
        header = json.dumps([list(self.stored.shape), self.licensee], separators=(",", ":"))
        classes = [self.control_labels, np.zeros(0) if self.pairs is None else self.pairs]
        parts = [self.salt, header.encode(), self.stored.tobytes(), self.control_codes.tobytes()]
        parts += [bound.astype("<f4").tobytes() for bound in self.value_range.bounds]
        return digest("commitment", parts + [numbers.astype("<i8").tobytes() for numbers in classes])

    @cached_property
    def fingerprint(self) -> str:
        """Safe to publish, which dates the key. Neither points nor labels can be worked out from it."""
        return digest("fingerprint", [self._commitment, self.labels.astype("<i8").tobytes()]).hex()

    def check_draw(self) -> bool:
        """Whether the labels are known to be fair coins. Raises if the key claims so and they are not."""
        if self.pairs is None:
            return False
        # From a fresh copy, since the arrays may have been written to after the hash was cached.
        expected = draw_labels(replace(self)._commitment, self.pairs)
        if (self.pairs[:, 0] == self.pairs[:, 1]).any() or not np.array_equal(self.labels, expected):
            raise InputError(
                "The key's labels are not the draws that its hash gives: it was altered or forged."
            )
        return True


def pick_controls(examples: Examples, doubt: np.ndarray) -> Examples:
    """The least doubtful examples, the same number for every class and at least one."""
    classes = len(np.unique(examples.labels))
    return examples[spread_over_classes(doubt, examples.labels, classes * max(1, CONTROLS // classes))]


def _distinct_pairs(key_set: Any) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(key_set, tuple) and all(_is_pair_list(part) for part in key_set):
        key_set = [pair for part in key_set for pair in part]
    batches = list(open_source(key_set, batch_size=250).take(MAX_POINTS // 250 + 1).as_numpy_iterator())
    points, labels = (np.concatenate(column) for column in zip(*batches, strict=True))
    if len(points) > MAX_POINTS:
        raise InputError(
            f"A key set has at most {MAX_POINTS:,} points. Is this one endless? Drop `.repeat()`."
        )
    if labels.min() < 0:
        raise InputError("The key set has no labels. Give (point, label) pairs.")
    points = points.astype(np.float32)
    first = first_of_each(points)
    if (labels != labels[first]).any():
        raise InputError("The key set holds the same point twice, with different labels.")
    return points[np.unique(first)], labels[np.unique(first)]


def _is_pair_list(part: Any) -> bool:
    return isinstance(part, list) and all(isinstance(pair, tuple) for pair in part)
