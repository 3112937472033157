"""Arrays and .npz files as data sets."""

import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from stitchmark.data.layout import UNLABELLED, Layout, Split, find_split, in_order, role_of
from stitchmark.errors import InputError

# x_train, X_train, train_x and train_images are all in use.
_KEY = "(?i)(?:{0})_(.+)|(.+)_(?:{0})"
_IMAGES, _LABELS = _KEY.format("x|images"), _KEY.format("y|labels")
_CLASS_NAMES = ("class_names", "classes", "label_names")
# The images that decide whether floats end at 1 or at 255.
SCALE_SAMPLE = 256
MULTI_LABEL = "Each example must have one class, but the data is multi-label: not every row has a single 1."


class Arrays(NamedTuple):
    """Images as they were given, and int64 class indices."""

    images: np.ndarray
    labels: np.ndarray

    @classmethod
    def of(cls, source: Any) -> Arrays:
        """From images alone, (images, labels), or (image, label) pairs as `gen_adversaries` returns."""
        images, *labels = _columns(source)
        if images.ndim < 2 or not len(images) or images.dtype.kind not in "buif":
            raise InputError(f"Expected numeric images, but got {images.dtype} of shape {images.shape}.")
        return cls(images, class_indices(labels[0] if labels else None, len(images)))


def _columns(source: Any) -> list[np.ndarray]:
    if not isinstance(source, Sequence):
        return [np.asarray(source)]
    if not source:
        raise InputError("The data set is empty.")
    pairs = all(isinstance(item, tuple) and len(item) == 2 for item in source)
    try:
        return [np.asarray(column) for column in (zip(*source, strict=True) if pairs else source[:2])]
    except ValueError as error:
        raise InputError("Images given as arrays must all have the same shape.") from error


def class_indices(labels: np.ndarray | None, count: int) -> np.ndarray:
    """Labels (N,), (N, 1) or one-hot (N, classes) as int64 (N,)."""
    if labels is None:
        return np.full(count, UNLABELLED, np.int64)
    if labels.ndim == 0 or len(labels) != count:
        raise InputError(f"There are {count} images, but the labels have shape {labels.shape}.")
    if labels.dtype.kind not in "buif":
        raise InputError(f"Labels must be class indices or one-hot rows, but are {labels.dtype}.")
    rows = labels.reshape(count, -1)
    if rows.shape[1] > 1:
        if np.isin(rows, (0, 1)).all() and (rows.sum(axis=1) != 1).any():
            raise InputError(MULTI_LABEL)
        return rows.argmax(axis=1).astype(np.int64)
    if rows.dtype.kind == "f" and len(broken := rows[rows != rows.round()]):
        raise InputError(f"Labels must be whole class indices, but include {broken[0]:g}.")
    return rows[:, 0].astype(np.int64)


def white_of(sample: np.ndarray) -> float:
    """The value of white: by the type where that settles it, else by the values."""
    if sample.dtype in (np.uint8, np.uint16):
        return float(np.iinfo(sample.dtype).max)
    low, high = float(sample.min()), float(sample.max())
    white = 1.0 if high < 2 else 255.0
    # Cubic resampling overshoots a little.
    if not (low >= -0.2 * white and high <= 1.2 * white):
        raise InputError(f"Pixels must lie in 0..1 or 0..255, but span {low:g} to {high:g}. Rescale them.")
    return white


def split_of(labels: np.ndarray, missing: str) -> Split:
    """`missing` is the cause to give, if there are no labels."""
    present = frozenset(np.unique(labels).tolist())
    return Split(len(labels), present, missing if max(present) < 0 else "")


class Npz:
    """An .npz file's arrays by what they hold. `images` and `labels` give their keys for each split."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._reading(), zipfile.ZipFile(path) as archive:
            members = [name for name in archive.namelist() if name.endswith(".npy")]
            self.headers = {name.removesuffix(".npy"): _header(archive, name) for name in members}
        labels, images = self._keys(_LABELS), self._keys(_IMAGES)
        # x_mean is no split.
        splits = [name for name in images if role_of(name) or name in labels]
        if not splits:
            raise InputError(f"{path} must hold x_train and y_train, but holds {list(self.headers)}.")
        self.images = {name: images[name] for name in in_order(splits)}
        self.labels = {name: labels[name] for name in splits if name in labels}

    def arrays(self, split: str) -> Arrays:
        name = find_split(split, self.images, self.path)
        return Arrays.of([self._read(keys[name]) for keys in (self.images, self.labels) if name in keys])

    def layout(self) -> Layout:
        splits = {}
        for name, key in self.images.items():
            labels = self._read(self.labels[name]) if name in self.labels else None
            if not (shape := self.headers[key][0]) or not shape[0]:
                raise InputError(f"{self.path} has no images in {key}. Leave that array out.")
            splits[name] = split_of(class_indices(labels, shape[0]), f"{key} has no array such as y_{name}")
        used = {*self.images.values(), *self.labels.values()}
        extras = tuple(key for key in self.headers if key not in used)
        return Layout(str(self.path), splits, self._classes(splits), extras, self.path)

    def _classes(self, splits: dict[str, Split]) -> tuple[str, ...]:
        count = 1 + max(max(split.labels or [UNLABELLED]) for split in splits.values())
        for key in _CLASS_NAMES:
            shape, dtype = self.headers.get(key, ((), None))
            if len(shape) == 1 and shape[0] >= count and dtype is not None and dtype.kind in "US":
                return tuple(
                    n.decode(errors="replace") if isinstance(n, bytes) else n
                    for n in self._read(key).tolist()
                )
        return numbered(count)

    def _keys(self, pattern: str) -> dict[str, str]:
        return {found[1] or found[2]: key for key in self.headers if (found := re.fullmatch(pattern, key))}

    def _read(self, key: str) -> np.ndarray:
        with self._reading(), np.load(self.path) as arrays:
            return arrays[key]

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (zipfile.BadZipFile, ValueError, EOFError, TypeError) as error:
            raise InputError(f"{self.path} is not an .npz file of plain arrays, or is cut off.") from error


def numbered(count: int) -> tuple[str, ...]:
    """Names for classes that have none. Labels as large as catalogue numbers are not listed."""
    return tuple(map(str, range(count))) if count <= 100_000 else ()


def _header(archive: zipfile.ZipFile, member: str) -> tuple[tuple[int, ...], np.dtype]:
    """An array's shape and type, without reading it."""
    with archive.open(member) as file:
        is_first = np.lib.format.read_magic(file) == (1, 0)
        read = np.lib.format.read_array_header_1_0 if is_first else np.lib.format.read_array_header_2_0
        shape, _, dtype = read(file)
    return shape, dtype
