"""Arrays and .npz files as data sets."""

import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from stitchmark.data.elements import MissingSplitError
from stitchmark.errors import InputError


def from_npz(path: Path, split: str) -> tuple[np.ndarray, ...]:
    try:
        with np.load(path) as arrays:
            names = list(arrays)
            found = tuple(arrays[name] for name in (f"x_{split}", f"y_{split}") if name in names)
    except (zipfile.BadZipFile, ValueError, EOFError, TypeError) as error:
        raise InputError(f"{path} is not an .npz file of plain arrays, or is cut off.") from error
    if f"x_{split}" not in names:
        raise MissingSplitError(f"{path} must hold x_{split} and y_{split}, but holds {names}.")
    return found


def as_arrays(source: Any) -> tuple[np.ndarray, ...]:
    """Images alone, (images, labels), or a list of (image, label) pairs as `gen_adversaries` returns."""
    if not isinstance(source, Sequence):
        return (np.asarray(source),)
    if not source:
        raise InputError("The data set is empty.")
    columns = list(zip(*source, strict=True)) if _is_list_of_pairs(source) else source[:2]
    try:
        return tuple(np.asarray(column) for column in columns)
    except ValueError as error:
        raise InputError("Images given as arrays must all have the same shape.") from error


def _is_list_of_pairs(source: Sequence[Any]) -> bool:
    return all(isinstance(item, tuple) and len(item) == 2 for item in source)


def array_batches(arrays: tuple[np.ndarray, ...], batch_size: int, order: np.random.Generator | None) -> Any:
    """Batches cut from the arrays on demand, so that nothing large is copied into a graph."""
    images, count = arrays[0], len(arrays[0]) if arrays[0].ndim > 1 else 0
    if not count or images.dtype.kind not in "buif":
        raise InputError(f"Expected numeric images, but got {images.dtype} of shape {images.shape}.")
    labels = arrays[1] if len(arrays) > 1 else np.full(count, -1)
    if labels.ndim == 0 or len(labels) != count:
        raise InputError(f"There are {count} images, but the labels have shape {labels.shape}.")
    if labels.dtype.kind not in "buif":
        raise InputError(f"Labels must be class indices or one-hot rows, but are {labels.dtype}.")
    labels = labels.reshape(count, -1)

    def cut(indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return images[indices], labels[indices]

    def fetch(indices: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        x, y = tf.numpy_function(cut, [indices], [images.dtype, labels.dtype], stateful=False)
        return tf.ensure_shape(x, (None, *images.shape[1:])), tf.ensure_shape(y, (None, labels.shape[1]))

    indices = tf.data.Dataset.range(count)
    if order is not None:
        indices = indices.shuffle(count, seed=int(order.integers(2**31)))
    return indices.batch(batch_size).map(fetch)
