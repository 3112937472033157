"""Read a sample of any source, which may be sorted by class, batched or endless."""

import os
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from frontier.examples import Examples, first_of_each
from stitchmark.data import Source, open_source
from stitchmark.data.loader import fit_batch
from stitchmark.errors import InputError
from stitchmark.pixels import LUMA
from stitchmark.value_range import CONVENTIONS, LEVELS, ValueRange, is_picture_shape

type Shape = tuple[int | None, ...]
type Batches = Iterator[tuple[np.ndarray, np.ndarray]]

MAX_VALUES = 300_000_000
MAX_READ = 2_000_000
# A power spectrogram that was scaled to 0..1 lies within a few levels of black. Photos do not.
_LEAST_CONTRAST_LEVELS = 12


def is_stored(source: Source) -> bool:
    """Files have no range or size of their own to respect. Data in memory is as the model takes it."""
    return isinstance(source, str | os.PathLike)


def _is_plain(source: tf.data.Dataset) -> bool:
    """Whether it yields batches of inputs and class indices already, so that nothing need be traced."""
    match source.element_spec:
        case (tf.TensorSpec(dtype=tf.float32) as inputs, tf.TensorSpec() as labels):
            return inputs.shape.rank == 4 and labels.shape.rank == 1 and labels.dtype.is_integer
    return False


def _batches(source: Source, split: str, shape: Shape | None) -> Batches:
    if isinstance(source, tf.data.Dataset) and _is_plain(source):
        return source.as_numpy_iterator()
    if not (is_stored(source) and shape and is_picture_shape(shape) and None not in shape[:2]):
        return open_source(source, split, 256).as_numpy_iterator()
    size: tuple[int, int] = shape[:2]  # type: ignore[assignment]

    def fitted(images: np.ndarray) -> np.ndarray:
        if images.ndim < 3:
            return images
        images = np.asarray(fit_batch(images, size))
        if images.shape[-1] == 3 and shape[2:] != (3,):
            grey = images @ LUMA[:, None]
            return (np.rint(grey) if images.dtype.kind == "u" else grey).astype(images.dtype)
        return images

    return ((fitted(x), y) for x, y in open_source(source, split, 256, image_size=size).as_numpy_iterator())


def _reservoir(batches: Batches, wanted: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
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
    if not seen:
        raise InputError("The data set is empty.")
    return inputs[:seen], labels[:seen]


def _as_examples(inputs: np.ndarray, labels: np.ndarray) -> Examples:
    laid_out = is_picture_shape(inputs.shape[1:])
    own = ValueRange.infer(inputs)
    if laid_out and inputs.dtype in (np.uint8, np.uint16):
        own = ValueRange.of(0, np.iinfo(inputs.dtype).max)
        if inputs.dtype == np.uint8:
            return Examples(inputs, labels, own)
    inputs = inputs.astype(np.float32, copy=False)
    levels = own.to_levels(inputs[:64])
    on_grid = np.abs(levels - np.rint(levels)).max() < 1e-3
    usual = inputs.shape[3:] == (3,) or own in CONVENTIONS.values() or own.high == (65535,)
    pictures = laid_out and (on_grid or (usual and levels.std() > _LEAST_CONTRAST_LEVELS))
    return Examples(inputs, labels, own, bool(pictures))


def read_examples(
    source: Source, wanted: int, rng: np.random.Generator, *, shape: Shape | None = None, split: str = "train"
) -> Examples:
    """Up to `wanted` distinct examples in random order, as the source has them. `shape` is the model's."""
    inputs, labels = _reservoir(_batches(source, split, shape), wanted, rng)
    if shape and None not in shape and np.prod(shape) == inputs[0].size:  # type: ignore[arg-type]
        inputs = inputs.reshape(-1, *shape)
    elif is_stored(source) and shape and shape[2:] == (1,) and inputs.ndim == 3:
        inputs = inputs[..., None]
    return _as_examples(inputs, labels)[rng.permutation(np.unique(first_of_each(inputs)))]


def holds_plain_pixels(examples: Examples) -> bool:
    """Whether the values run from 0 for black to 1, 255 or 65535 for white, and so may need another range."""
    low, high = examples.value_range.low, examples.value_range.high
    whole_numbers = high == (LEVELS,) and not (examples.inputs(slice(64)) % 1).any()
    return low == (0,) and ((examples.pictures and high in [(1,), (LEVELS,), (65535,)]) or whole_numbers)
