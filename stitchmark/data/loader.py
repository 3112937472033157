"""`load`: any source as batches of (float32 image in 0..1, int64 label)."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from stitchmark.data.arrays import array_batches, as_arrays, from_npz
from stitchmark.data.elements import UNLABELLED as UNLABELLED
from stitchmark.data.elements import MissingSplitError as MissingSplitError
from stitchmark.data.elements import plain_batches
from stitchmark.data.folders import folder_examples
from stitchmark.data.named import named_examples
from stitchmark.errors import InputError

type Source = str | os.PathLike[str] | np.ndarray | tuple[Any, ...] | list[Any] | tf.data.Dataset
SHUFFLE_BUFFER = 10_000


def sample_path() -> Path:
    """The bundled .npz: 7,000 Fashion-MNIST images (Zalando Research, MIT licence)."""
    return Path(__file__).parents[1] / "samples" / "fashion_mnist.npz"


def open_source(
    source: Source,
    split: str = "train",
    batch_size: int = 128,
    *,
    image_size: tuple[int, int] | None = None,
    order: np.random.Generator | None = None,
) -> tf.data.Dataset:
    """Batches of (values exactly as stored, int64 label), shuffled if `order` is given."""
    if batch_size < 1:
        raise InputError(f"`batch_size` must be at least 1. Received: {batch_size}.")
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        if path.is_dir():
            return _keep_length(folder_examples(path, split, image_size, order).batch(batch_size), batch_size)
        if path.is_file():
            source = from_npz(path, split)
        elif path.suffix == ".npz" or not isinstance(source, str) or source.startswith(("/", ".", "~")):
            raise InputError(f"{source} does not exist.")
        else:
            source = named_examples(source, split)
    if not isinstance(source, tf.data.Dataset):
        return _keep_length(array_batches(as_arrays(source), batch_size, order), batch_size)
    if image_size is None and order is None:
        return plain_batches(source, batch_size)
    # One at a time, since images of different sizes can only be batched once they are fitted.
    singles = plain_batches(source, 1)
    if image_size is not None:
        singles = singles.map(lambda x, y: (fit_batch(x, image_size), y))
    if order is not None:
        singles = singles.shuffle(SHUFFLE_BUFFER, seed=int(order.integers(2**31)))
    return singles.map(lambda x, y: (x[0], y[0])).batch(batch_size)


def _keep_length(batches: tf.data.Dataset, batch_size: int) -> tf.data.Dataset:
    return plain_batches(batches, batch_size).apply(tf.data.experimental.assert_cardinality(len(batches)))


def with_channels(images: tf.Tensor) -> tf.Tensor:
    if len(images.shape) not in (3, 4):
        raise InputError(f"Images must be H×W or H×W×C, but a batch has shape {images.shape}.")
    return images[..., None] if len(images.shape) == 3 else images


def fit_batch(images: tf.Tensor, size: tuple[int, int]) -> tf.Tensor:
    """Centre-crop to the shape of `size` and scale to it, keeping the type."""
    images = with_channels(images)
    if tuple(images.shape[1:3]) == size:
        return images
    shape = tf.cast(tf.shape(images)[1:3], tf.float32)
    window = tf.cast(tf.round(size * tf.reduce_min(shape / size)), tf.int32)
    cropped = tf.image.resize_with_crop_or_pad(images, window[0], window[1])
    resized = tf.image.resize(cropped, size, antialias=True)
    return tf.cast(tf.round(resized) if images.dtype.is_integer else resized, images.dtype)


def full_scale(batches: tf.data.Dataset) -> float:
    """The value of white: by the type where that settles it, else by the first images."""
    dtype = batches.element_spec[0].dtype
    if dtype in (tf.uint8, tf.uint16):
        return float(dtype.max)
    values = np.concatenate([np.ravel(x).astype(np.float32) for x, _ in batches.unbatch().take(256)])
    low, high = values.min(), values.max()
    white = 1.0 if high < 2 else 255.0
    # Cubic resampling overshoots a little.
    if not (low >= -0.2 * white and high <= 1.2 * white):
        raise InputError(f"Pixels must lie in 0..1 or 0..255, but span {low:g} to {high:g}. Rescale them.")
    return white


def load(
    source: Source,
    split: str = "train",
    batch_size: int = 128,
    *,
    image_size: int | tuple[int, int] | None = None,
    shuffle: bool = False,
    seed: int | None = None,
) -> tf.data.Dataset:
    """Return batches of (float32 N×H×W×C images in 0..1, int64 labels).

    Args:
        source: A tensorflow-datasets name, a folder of images (class folders give labels), an `.npz`
            (`x_train`, `y_train`, `x_test`, `y_test`), `(images, labels)` arrays, or a `tf.data.Dataset`.
            Images without a label get -1.
        split: Which part of a named data set, `.npz` or folder to read.
        image_size: Scale and centre-crop to this side, or to (height, width).
        shuffle: Draw a new order for each epoch, from `seed`. Otherwise the source's order is kept.

    >>> images, labels = next(iter(load(sample_path(), batch_size=8)))
    >>> images.shape, labels.shape
    (TensorShape([8, 28, 28, 1]), TensorShape([8]))
    """
    size = (image_size, image_size) if isinstance(image_size, int) else image_size
    order = np.random.default_rng(seed) if shuffle else None
    batches = open_source(source, split, batch_size, image_size=size, order=order)
    white = full_scale(batches)

    def scaled(images: tf.Tensor, labels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        images = with_channels(images if size is None else fit_batch(images, size))
        return tf.clip_by_value(tf.cast(images, tf.float32) / white, 0.0, 1.0), labels

    return batches.map(scaled).prefetch(2)
