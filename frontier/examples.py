"""A sample of the owner's data in memory, with the values exactly as the model is given them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from stitchmark.value_range import LEVELS, ValueRange

# A photo's pixels lie about so many 8-bit levels from their median. That gives other data a level too.
_LEVELS_A_SPREAD = 48
_MOST_CATEGORIES = 16


@dataclass(frozen=True)
class Examples:
    """`stored` holds uint8 codes of `value_range` where those lose nothing, and else float32 inputs."""

    stored: np.ndarray
    labels: np.ndarray
    value_range: ValueRange
    pictures: bool = True
    class_names: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, which: slice | np.ndarray) -> Examples:
        return replace(self, stored=self.stored[which], labels=self.labels[which])

    @property
    def shape(self) -> tuple[int, ...]:
        return self.stored.shape[1:]

    def inputs(self, which: slice | np.ndarray = slice(None)) -> np.ndarray:
        return self.value_range.decode(self.stored[which])

    def in_range(self, value_range: ValueRange) -> Examples:
        """The same pictures, for a model that takes `value_range`."""
        stored = self.stored
        if stored.dtype != np.uint8 and value_range != self.value_range:
            stored = value_range.from_levels(self.value_range.to_levels(stored))
        return replace(self, stored=stored, value_range=value_range)

    def for_key(self, inputs: np.ndarray) -> np.ndarray:
        """As a key stores them. Pictures keep to the 8-bit grid, so that they can be sent as files."""
        return self.value_range.to_codes(inputs) if self.pictures else inputs.astype(np.float32)

    def name(self, label: int) -> str:
        return repr(self.class_names[label]) if label < len(self.class_names) else str(label)

    def level(self, inputs: np.ndarray) -> np.ndarray:
        """The unit of small changes to each value: one 8-bit level of a picture, or its like in a table.

        It shrinks near a column's least value, so that zeros stay zeros and a long tail's small values keep
        their size. Columns of categories do not change.
        """
        if self.pictures:
            return self.value_range.span / LEVELS
        least, spread = self._columns
        return np.clip(inputs - least, 0, spread) / _LEVELS_A_SPREAD

    @cached_property
    def _columns(self) -> tuple[np.ndarray, np.ndarray]:
        rows = self.inputs(slice(max(64, 2_000_000 // self.stored[0].size)))
        spread = np.abs(rows - np.median(rows, 0)).mean(0)
        distinct = 1 + np.count_nonzero(np.diff(np.sort(rows, 0), axis=0), 0)
        categories = (rows % 1 == 0).all(0) & (distinct <= _MOST_CATEGORIES)
        return rows.min(0), spread if categories.all() else np.where(categories, 0, spread)

    def nearest(self, inputs: np.ndarray) -> np.ndarray:
        """For each of `inputs`, the index of the example that it is most like."""
        scale = 1 if self.pictures else 1 / np.where(self._columns[1] > 0, self._columns[1], 1)
        stride = (self.stored[0].size // 512) | 1

        def sketch(rows: np.ndarray) -> np.ndarray:
            return (rows * scale).reshape(len(rows), -1)[:, ::stride].astype(np.float64)

        rows = np.concatenate([sketch(self.inputs(slice(at, at + 256))) for at in range(0, len(self), 256)])
        lengths, points = np.square(rows).sum(1), sketch(inputs)
        parts = np.array_split(points, len(points) // 256 + 1)
        return np.concatenate([(lengths - 2 * part @ rows.T).argmin(1) for part in parts])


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
