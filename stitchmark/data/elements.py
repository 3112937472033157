"""Bring whatever a tf.data.Dataset yields to (input, int64 class index), one example at a time."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from stitchmark.data.arrays import MULTI_LABEL, class_indices
from stitchmark.data.layout import UNLABELLED
from stitchmark.errors import InputError


def _pick(value: Any, names: tuple[str, ...], what: str) -> Any:
    if not isinstance(value, Mapping):
        return value
    found = [name for name in names if name in value] or list(value)
    if len(found) != 1:
        raise InputError(f"The data must have one {what}, but has {sorted(value)}. Map it to (image, label).")
    return value[found[0]]


def _input_and_label(*element: Any) -> tuple[tf.Tensor, tf.Tensor | None]:
    """A third item is a sample weight, which no part uses."""
    inputs, label = element[0], element[1] if len(element) > 1 else None
    if label is None and isinstance(inputs, Mapping):
        label = inputs.get("label", inputs.get("labels"))
    inputs = _pick(inputs, ("image", "images"), "input")
    if isinstance(inputs, tuple):
        raise InputError(f"The data must have one input, but has {len(inputs)}.")
    return inputs, _pick(label, ("label", "labels"), "label")


def _is_batch(inputs: tf.Tensor, label: tf.Tensor | None) -> bool:
    rank = len(inputs.shape)
    if label is not None and len(label.shape) != 1:
        return len(label.shape) > 1
    if rank < 2 or (rank == 3 and inputs.shape[-1] <= 4):
        return False
    return rank > 2 if label is None else label.shape[0] == inputs.shape[0]


def _class_indices(labels: tf.Tensor) -> tf.Tensor:
    """Labels (N,), (N, 1) or one-hot (N, classes) as int64 (N,)."""
    rows = tf.cast(tf.reshape(labels, (tf.shape(labels)[0], -1)), tf.float32)

    def hot() -> tf.Tensor:
        is_binary = tf.reduce_all((rows == 0) | (rows == 1))
        tf.debugging.Assert(~is_binary | tf.reduce_all(tf.reduce_sum(rows, axis=1) == 1), [MULTI_LABEL])
        return tf.argmax(rows, axis=1)

    indices = tf.cond(tf.shape(rows)[1] > 1, hot, lambda: tf.cast(rows[:, 0], tf.int64))
    return tf.ensure_shape(indices, (None,))


def _check(inputs: tf.Tensor, label: tf.Tensor | None, batched: bool) -> None:
    if inputs.dtype == tf.string:
        raise InputError("The data's inputs are strings. Decode them to pixels first.")
    if label is None:
        return
    if label.dtype == tf.string:
        raise InputError("Labels must be class indices or one-hot rows, but are strings. Number the classes.")
    class_indices(np.asarray(label if batched else label[None]), len(inputs) if batched else 1)


def plain_batches(dataset: tf.data.Dataset, batch_size: int) -> tf.data.Dataset:
    """Return batches of (inputs as they are, class indices), whether or not `dataset` was batched."""
    first = next(iter(dataset), None)
    if first is None:
        raise InputError("The data set is empty.")
    inputs, label = _input_and_label(*(first if isinstance(first, tuple) else (first,)))
    batched = _is_batch(inputs, label)
    _check(inputs, label, batched)
    # The pipeline checks every row too, but only here can the error be an InputError.
    if label is not None and len(label.shape) > batched and label.shape[-1] > 1:
        for element in dataset.take(4 if batched else 256):
            _check(*_input_and_label(*(element if isinstance(element, tuple) else (element,))), batched)

    def plain(*element: Any) -> tuple[tf.Tensor, tf.Tensor]:
        x, y = _input_and_label(*element)
        # A generator's elements may come without even a rank.
        x = tf.ensure_shape(x, [None] * len(inputs.shape))
        if not batched:
            x, y = x[None], None if y is None else y[None]
        if y is None:
            return x, tf.fill(tf.shape(x)[:1], tf.constant(UNLABELLED, tf.int64))
        return x, _class_indices(y)

    batches = dataset.map(plain)
    if batched:
        return batches.rebatch(batch_size)
    return batches.map(lambda x, y: (x[0], y[0])).batch(batch_size)
