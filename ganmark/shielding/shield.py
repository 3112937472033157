"""`shield` and `unshield`, in memory or streamed to disk."""

import os
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from tqdm import tqdm

from ganmark.shielding import textures_v1
from ganmark.shielding.levels import shielded, unshielded
from ganmark.shielding.licence import Licence
from ganmark.shielding.licensing import fitting_licence, licence_for
from stitchmark.data import Example, Source, layout_of, singles, write_copy
from stitchmark.data.arrays import SCALE_SAMPLE, white_of
from stitchmark.data.writing import require_shape
from stitchmark.secret import Secret, require_secret

type Change = Callable[[Example, Licence], np.ndarray]


class Written(NamedTuple):
    """How many images were written, and which of the source's other files or arrays were left out."""

    images: int
    left_out: list[str]


def shield(
    images: Source, labels: ArrayLike | None = None, secret: Secret | Licence | None = None
) -> np.ndarray:
    """Give each class a faint pattern, which a classifier learns instead of the images.

    This measures nothing. `check_shield` tells whether the shield holds on your data.

    Args:
        images: An array. Or, without `labels`, any labelled source of `stitchmark.load`.
        labels: Class numbers or one-hot rows.
        secret: The owner's secret, or the data's licence from `licence_for`.

    Returns:
        The images in order, with no value moved by more than 8 of 255. An array keeps its shape, type and
        range. Of any other source, the training split comes back as uint8.

    Raises:
        InputError: Labels are missing, there is only one class, or an image is under 16 px.

    >>> images, labels = np.full((4, 32, 32, 3), 100, np.uint8), np.array([0, 1, 2, 1])
    >>> licence = ganmark.licence_for((images, labels), stitchmark.Secret.create())
    >>> shielded = ganmark.shield(images, labels, licence)
    >>> np.unique(shielded[1]).tolist()
    [92, 108]
    >>> np.array_equal(ganmark.unshield(shielded, labels, licence), images)
    True
    """
    source = images if labels is None else (images, labels)
    licence = secret if isinstance(secret, Licence) else licence_for(source, require_secret(secret))
    return _in_memory(shielded, source, licence)


def unshield(
    images: Source, labels: ArrayLike | None = None, licence: Licence | Secret | None = None
) -> np.ndarray:
    """Undo `shield`: exactly, but for one level near black and white. Any subset or order will do.

    Args:
        images: Shielded images, as for `shield`.
        labels: Their class numbers or one-hot rows.
        licence: The data's licence, or the secret that shielded it, before or after rotations.

    Returns:
        The images as they were.

    Raises:
        InputError: An image lacks this licence's shield.
    """
    source = images if labels is None else (images, labels)
    return _in_memory(unshielded, source, fitting_licence(source, licence))


def _in_memory(change: Change, source: Source, licence: Licence) -> np.ndarray:
    rows: list[np.ndarray] = []
    for example in _numbered(source, "train", licence):
        require_shape(example, rows[0].shape if rows else example.pixels.shape)
        rows.append(change(example, licence))
    given = source[0] if isinstance(source, tuple) else None
    if not isinstance(given, np.ndarray):
        return np.stack(rows)
    white, stacked = white_of(given[:SCALE_SAMPLE]), np.stack(rows).reshape(given.shape)
    return (stacked if white == 255 else stacked * np.float32(white) / 255).astype(given.dtype, copy=False)


def _numbered(source: Source, split: str, licence: Licence) -> Iterator[Example]:
    """A split's examples, with their classes numbered as the licence's version does."""
    examples = singles(source, split)
    if licence.version > 1 or not (folder := layout_of(source).folder):
        return examples
    label_of = textures_v1.folder_labels(folder)
    return (example._replace(label=label_of(example.file or folder)) for example in examples)


def write_shielded(source: Source, out: str | os.PathLike[str], licence: Licence, verbose: int = 1) -> int:
    """Stream every split, shielded, into a new data set, which appears whole or not at all.

    This measures nothing. `check_shield` tells whether the shield holds on your data.

    Args:
        source: Any labelled source of `stitchmark.load`.
        out: A new `.npz` file, or a new folder for PNG files.
        licence: From `licence_for`.
        verbose: 0 hides the progress bar.

    Returns:
        The number of images.

    Raises:
        InputError: `out` exists or is inside `source`, or the data cannot be shielded.
    """
    return write_changed(shielded, source, out, licence, verbose).images


def write_unshielded(
    source: Source, out: str | os.PathLike[str], licence: Licence | Secret, verbose: int = 1
) -> int:
    """Stream every split, with its shield taken off, into a new data set.

    Args:
        source: Shielded data.
        out: A new `.npz` file, or a new folder for PNG files.
        licence: The data's licence, or the secret that shielded it.
        verbose: 0 hides the progress bar.

    Returns:
        The number of images.

    Raises:
        InputError: `out` exists or is inside `source`, or an image lacks this licence's shield.
    """
    return write_changed(unshielded, source, out, fitting_licence(source, licence), verbose).images


def write_changed(
    change: Change, source: Source, out: str | os.PathLike[str], licence: Licence, verbose: int = 1
) -> Written:
    layout, count = layout_of(source), 0

    def changed(split: str) -> Iterator[Example]:
        nonlocal count
        examples, total = _numbered(source, split, licence), layout.splits[split].size
        for example in tqdm(examples, split, total, unit=" images", disable=None if verbose else True):
            count += 1
            yield example._replace(pixels=change(example, licence))

    left_out = write_copy(layout, out, {split: changed(split) for split in layout.splits})
    return Written(count, left_out)
