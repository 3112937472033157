"""Tell which kind of data set a source is, and what it holds."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from stitchmark.data.arrays import Arrays, Npz, numbered, split_of
from stitchmark.data.folders import ImageFolder
from stitchmark.data.layout import Layout, Split
from stitchmark.data.named import NamedDataset
from stitchmark.errors import InputError

if TYPE_CHECKING:
    import tensorflow as tf

type Source = str | os.PathLike[str] | np.ndarray | Sequence[ArrayLike | tuple[object, ...]] | tf.data.Dataset


def sample_path() -> Path:
    """Find the data set that comes with the package.

    Returns:
        An .npz of 7,000 Fashion-MNIST images (Zalando Research, MIT licence).

    >>> sample_path().name
    'fashion_mnist.npz'
    """
    return Path(__file__).parents[1] / "samples" / "fashion_mnist.npz"


def opened(source: Source) -> ImageFolder | Npz | NamedDataset | Arrays | tf.data.Dataset:
    if isinstance(source, np.ndarray | Sequence) and not isinstance(source, str):
        return Arrays.of(source)
    if not isinstance(source, str | os.PathLike):
        import tensorflow as tf

        return source if isinstance(source, tf.data.Dataset) else Arrays.of(source)
    path = Path(source).expanduser()
    if path.is_dir():
        return ImageFolder(path)
    if path.is_file():
        return Npz(path)
    if "://" in str(source):
        raise InputError(
            f"A data set must be on this machine, but {source} is an address. Download it first."
        )
    if path.suffix == ".npz" or not isinstance(source, str) or source.startswith(("/", ".", "~")):
        raise InputError(f"{source} does not exist.")
    return NamedDataset(source)


def layout_of(source: Source) -> Layout:
    """Find a data set's splits and classes, without decoding its images.

    Args:
        source: Anything that `load` takes. Arrays and a `tf.data.Dataset` are one split, `train`.

    Returns:
        What was found. Print it to see whether the data is read as you meant it.

    Raises:
        InputError: The source is missing or empty, or its folders can be read in two ways.

    >>> {name: split.size for name, split in layout_of(sample_path()).splits.items()}
    {'train': 6000, 'test': 1000}
    """
    match opened(source):
        case ImageFolder() | Npz() | NamedDataset() as stored:
            return stored.layout()
        case Arrays(_, labels):
            split = split_of(labels, "only images were given")
            return Layout("The data", {"train": split}, numbered(int(labels.max()) + 1))
    return Layout("The data", {"train": Split(None)})
