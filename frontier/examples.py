"""A sample of the owner's data, held in memory as 8-bit codes."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import stitchmark
from frontier.value_range import LEVELS, ValueRange
from stitchmark.data import MissingSplitError, Source, open_source
from stitchmark.errors import InputError
from stitchmark.pixels import LUMA

MAX_VALUES = 300_000_000
MAX_READ = 2_000_000
_TRAINING_EXAMPLES, _TEST_EXAMPLES = 50_000, 10_000


@dataclass(frozen=True)
class Examples:
    codes: np.ndarray
    labels: np.ndarray
    value_range: ValueRange

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, which: Any) -> Examples:
        return Examples(self.codes[which], self.labels[which], self.value_range)


def first_of_each(rows: np.ndarray) -> np.ndarray:
    """For each row, the index of the first row that equals it."""
    seen: dict[int, int] = {}
    return np.array([seen.setdefault(hash(row.tobytes()), index) for index, row in enumerate(rows)], int)


def spread_over_classes(cost: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """Indices of `count` rows: the cheapest of each class in turn."""
    by_class = np.lexsort((cost, labels))
    rank = np.empty(len(labels), int)
    rank[by_class] = np.arange(len(labels)) - np.searchsorted(labels[by_class], labels[by_class])
    return np.lexsort((cost, rank))[:count]


def _batches(source: Source, split: str, shape: tuple[int | None, ...] | None) -> Iterator[Any]:
    if not isinstance(source, str | os.PathLike):
        return iter(open_source(source, split, 256).as_numpy_iterator())
    # Files have no range or size of their own to respect, so they are fitted to the model.
    size = shape[:2] if shape and len(shape) > 1 and None not in shape[:2] else None
    batches = stitchmark.load(source, split, 256, image_size=size)  # type: ignore[arg-type]
    if shape and size and shape[2:] in [(), (1,)]:
        return ((x @ LUMA[:, None] if x.shape[-1] == 3 else x, y) for x, y in batches.as_numpy_iterator())
    return iter(batches.as_numpy_iterator())


def _reservoir(batches: Iterator[Any], wanted: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """The first `wanted` examples. While the stream looks sorted by class, it reads on and samples evenly."""
    seen, changes, last, classes = 0, 0, None, set()
    for x, y in batches:
        if not seen:
            wanted = min(wanted, max(1, MAX_VALUES // x[0].size))
            inputs, labels = np.empty((wanted, *x.shape[1:]), x.dtype), np.empty(wanted, np.int64)
        if x.shape[1:] != inputs.shape[1:]:
            raise InputError(f"Inputs must share one shape, but are {inputs.shape[1:]} and {x.shape[1:]}.")
        position = seen + np.arange(len(y))
        slots = np.where(position < wanted, position, rng.integers(position + 1))
        kept = slots < wanted
        inputs[slots[kept]], labels[slots[kept]] = x[kept], y[kept]
        changes += int(np.count_nonzero(np.diff(y, prepend=y[0] if last is None else last)))
        seen, last = seen + len(y), y[-1]
        classes.update(y.tolist())
        if labels[0] < 0:
            raise InputError(
                "The data has no labels. Give (image, label) pairs, or one folder for each class."
            )
        if seen >= wanted and (changes >= 1.5 * len(classes) or seen >= MAX_READ):
            break
    return inputs[:seen], labels[:seen]


def read_examples(
    source: Source,
    wanted: int,
    rng: np.random.Generator,
    *,
    shape: tuple[int | None, ...] | None = None,
    input_range: ValueRange | None = None,
    split: str = "train",
) -> Examples:
    """Up to `wanted` distinct examples in random order, from data that may be sorted, batched or endless.

    `input_range` is the model's. Pixels in 0..1 or 0..255 are mapped to it; without it, the data's own
    range is the model's.
    """
    inputs, labels = _reservoir(_batches(source, split, shape), wanted, rng)
    if shape and None not in shape and np.prod(shape) == inputs[0].size:  # type: ignore[arg-type]
        inputs = inputs.reshape(-1, *shape)
    own = ValueRange.infer(inputs)
    if input_range and own not in (ValueRange.of(0, 1), ValueRange.of(0, LEVELS)):
        if not input_range.holds(inputs):
            raise InputError(
                f"The data spans {inputs.min():g} to {inputs.max():g}, outside the declared input range."
            )
        own = input_range
    if input_range and len(input_range.low) not in (1, inputs.shape[-1]):
        raise InputError(f"The input range has {len(input_range.low)} channels, the data {inputs.shape[-1]}.")
    codes = np.concatenate([own.to_codes(inputs[at : at + 256]) for at in range(0, len(inputs), 256)])
    return Examples(codes, labels, input_range or own)[rng.permutation(np.unique(first_of_each(codes)))]


def read_marking_data(
    dataset: Source,
    validation_data: Source | None,
    rng: np.random.Generator,
    shape: tuple[int | None, ...] | None,
    input_range: ValueRange | None,
) -> tuple[Examples, Examples, str]:
    """Examples to train on, examples to measure accuracy on, and a name for the latter."""
    data = read_examples(dataset, _TRAINING_EXAMPLES, rng, shape=shape, input_range=input_range)
    like_data = partial(read_examples, wanted=_TEST_EXAMPLES, rng=rng, shape=shape or data.codes.shape[1:])
    if validation_data is not None:
        return data, like_data(validation_data, input_range=data.value_range), "the validation data"
    if isinstance(dataset, str | os.PathLike):
        with contextlib.suppress(MissingSplitError):
            return data, like_data(dataset, input_range=data.value_range, split="test"), "the test split"
    held = max(1, len(data) // 10)
    return data[held:], data[:held], "training examples that marking left out"
