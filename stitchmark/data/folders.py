"""A folder of images as a streamed data set."""

from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import Image, ImageOps

from stitchmark.data.elements import UNLABELLED, MissingSplitError
from stitchmark.errors import InputError
from stitchmark.imagefile import IMAGE_SUFFIXES, read_pixels
from stitchmark.pixels import flatten

SPLITS = ("train", "test", "validation", "val")


def _images_below(folder: Path) -> list[Path]:
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in IMAGE_SUFFIXES
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )


def list_images(folder: Path, split: str) -> tuple[list[Path], list[int]]:
    """Files and labels. Classes are numbered in the sorted order of their folders, as Keras does."""
    roots = [folder / name for name in SPLITS if (folder / name).is_dir()]
    if not (folder / "train").is_dir():
        roots = [folder]
    root = folder if split == "train" and roots == [folder] else folder / split
    if root not in roots:
        raise MissingSplitError(f"{folder} has no {split!r} split. Put splits in folders `train` and `test`.")
    files = _images_below(root)
    if not files:
        raise InputError(f"{root} holds no images.")
    if any(path.parent == root for path in files):
        return files, [UNLABELLED] * len(files)
    # From every split, so that a class missing from one does not renumber the rest.
    names = {path.name for top in roots for path in top.iterdir() if path.is_dir() and path.name[0] != "."}
    index = {name: number for number, name in enumerate(sorted(names))}
    return files, [index[path.relative_to(root).parts[0]] for path in files]


def read_named(file: Path) -> np.ndarray:
    """The file's pixels, or an error that says which of the many files is at fault."""
    try:
        return read_pixels(file)
    except InputError as error:
        raise InputError(f"{file}: {error}") from None


def fit_pixels(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Scale and centre-crop to (height, width), without squashing."""
    if pixels.shape[:2] == size:
        return pixels
    return np.asarray(ImageOps.fit(Image.fromarray(pixels), size[::-1]))


def folder_examples(
    folder: Path, split: str, size: tuple[int, int] | None, order: np.random.Generator | None
) -> tf.data.Dataset:
    """Unbatched uint8 RGB images. Without `size`, all are fitted to the size of the first."""
    files, labels = list_images(folder, split)
    size = size or read_named(files[0]).shape[:2]

    def read(index: np.ndarray) -> np.ndarray:
        return fit_pixels(flatten(read_named(files[index])), size)

    def example(index: tf.Tensor, label: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return tf.ensure_shape(tf.numpy_function(read, [index], tf.uint8), (*size, 3)), label

    indices = tf.data.Dataset.from_tensor_slices((np.arange(len(files)), labels))
    if order is not None:
        indices = indices.shuffle(len(files), seed=int(order.integers(2**31)))
    return indices.map(example, num_parallel_calls=tf.data.AUTOTUNE)
