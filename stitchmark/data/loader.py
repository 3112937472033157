"""`load`: any source as batches of (float32 image in 0..1, int64 label)."""

import numpy as np
import tensorflow as tf

from stitchmark.data.arrays import SCALE_SAMPLE, Arrays, Npz, white_of
from stitchmark.data.elements import plain_batches
from stitchmark.data.folders import ImageFolder, fit_pixels, read_named
from stitchmark.data.named import NamedDataset
from stitchmark.data.source import Source, opened
from stitchmark.errors import InputError
from stitchmark.pixels import flatten

SHUFFLE_BUFFER = 10_000


def open_source(
    source: Source,
    split: str = "train",
    batch_size: int = 128,
    *,
    image_size: tuple[int, int] | None = None,
    order: np.random.Generator | None = None,
) -> tf.data.Dataset:
    """As `load`, but the values stay exactly as they are stored, and need not be images.

    Args:
        source: Anything that `load` takes.
        split: As for `load`.
        batch_size: The examples in a batch.
        image_size: The (height, width) for a folder's or a stream's images.
        order: Shuffles, if given.

    Returns:
        Batches of (values, int64 labels).

    Raises:
        InputError: The source cannot be read, or has no such split.
    """
    if batch_size < 1:
        raise InputError(f"`batch_size` must be at least 1. Received: {batch_size}.")
    data = opened(source)
    if isinstance(data, ImageFolder):
        return _folder_examples(data, split, image_size, order).batch(batch_size)
    if isinstance(data, Npz | Arrays):
        return _array_batches(data.arrays(split) if isinstance(data, Npz) else data, batch_size, order)
    source = data.examples(split) if isinstance(data, NamedDataset) else data
    if image_size is None and order is None:
        return plain_batches(source, batch_size)
    # One at a time, since images of different sizes can only be batched once they are fitted.
    singles = plain_batches(source, 1)
    if image_size is not None:
        singles = singles.map(lambda x, y: (fit_batch(x, image_size), y))
    if order is not None:
        singles = singles.shuffle(SHUFFLE_BUFFER, seed=int(order.integers(2**31)))
    return singles.map(lambda x, y: (x[0], y[0])).batch(batch_size)


def _indices(count: int, order: np.random.Generator | None) -> tf.data.Dataset:
    indices = tf.data.Dataset.range(count)
    return indices if order is None else indices.shuffle(count, seed=int(order.integers(2**31)))


def _array_batches(arrays: Arrays, batch_size: int, order: np.random.Generator | None) -> tf.data.Dataset:
    """Batches cut from the arrays on demand, so that nothing large is copied into a graph."""
    images, labels = arrays

    def cut(indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return images[indices], labels[indices]

    def fetch(indices: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        x, y = tf.numpy_function(cut, [indices], [images.dtype, tf.int64], stateful=False)
        return tf.ensure_shape(x, (None, *images.shape[1:])), tf.ensure_shape(y, (None,))

    return _indices(len(images), order).batch(batch_size).map(fetch)


def _folder_examples(
    folder: ImageFolder, split: str, size: tuple[int, int] | None, order: np.random.Generator | None
) -> tf.data.Dataset:
    """Unbatched uint8 RGB images. Without `size`, all are fitted to the size of the first."""
    files = list(folder.images(split))
    size = size or read_named(files[0][0]).shape[:2]

    def read(index: np.ndarray) -> tuple[np.ndarray, np.int64]:
        file, label = files[index]
        return fit_pixels(flatten(read_named(file)), size), np.int64(label)

    def example(index: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        x, y = tf.numpy_function(read, [index], [tf.uint8, tf.int64])
        return tf.ensure_shape(x, (*size, 3)), tf.ensure_shape(y, ())

    return _indices(len(files), order).map(example, num_parallel_calls=tf.data.AUTOTUNE)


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
    return white_of(np.concatenate([np.ravel(x) for x, _ in batches.unbatch().take(SCALE_SAMPLE)]))


def load(
    source: Source,
    split: str = "train",
    batch_size: int = 128,
    *,
    image_size: int | tuple[int, int] | None = None,
    shuffle: bool = False,
    seed: int | None = None,
) -> tf.data.Dataset:
    """Read any data set as one kind of `tf.data` pipeline.

    Args:
        source: A tensorflow-datasets name, a folder of images (class folders give labels), an `.npz`
            (`x_train`, `y_train`, ...), `(images, labels)`, images alone, or a `tf.data.Dataset`.
        split: `train`, `test` or `validation`, however the source spells it, or another split's own name.
            Arrays and a `tf.data.Dataset` have no splits.
        batch_size: The images in a batch.
        image_size: Scale and centre-crop to this side, or (height, width). A folder's default is the size
            of its first image.
        shuffle: Draw a new order for each epoch. Otherwise the source's order is kept.
        seed: For `shuffle`.

    Returns:
        Batches of (float32 N×H×W×C images in 0..1, int64 labels). A missing label is -1.

    Raises:
        InputError: The source cannot be read. Its kinds `MissingSplitError` and `DownloadError` are in
            `stitchmark.data`.

    >>> images, labels = next(iter(load(stitchmark.sample_path(), batch_size=8)))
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
