"""`shield` and `unshield`, in memory or streamed to disk."""

import os
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from ganmark.shielding.licence import Licence
from ganmark.shielding.pixels import shielded, unshielded
from stitchmark.data import Single, Source, layout_of, singles, write_copy
from stitchmark.data.writing import require_shape
from stitchmark.errors import InputError
from stitchmark.secret import Secret

Change = Callable[[Single, Licence], np.ndarray]


def licence_for(source: Source, secret: Secret) -> Licence:
    """The licence that takes the shield off this data. `source` is the data before shielding."""
    return Licence.of(
        secret, chain.from_iterable(singles(source, split) for split in layout_of(source).splits)
    )


def shield(images: Any, labels: Any = None, secret: Secret | Licence | None = None) -> np.ndarray:
    """Return the images with their labels' patterns, in order. No value moves by more than 8 of 255.

    Args:
        images: An array, which comes back with its shape, type and range. Or, without `labels`, any labelled
            source of `stitchmark.load`, whose training split comes back as uint8.
        secret: The owner's secret, or the data's licence from `licence_for`.
    """
    source = images if labels is None else (images, labels)
    licence = secret if isinstance(secret, Licence) else licence_for(source, secret)  # type: ignore[arg-type]
    return _in_memory(shielded, source, licence)


def unshield(images: Any, labels: Any = None, licence: Licence | None = None) -> np.ndarray:
    """Undo `shield`: exactly, but for one level near black and white. Any subset or order will do."""
    if not isinstance(licence, Licence):
        raise InputError(f"`licence` must be a ganmark.Licence, but is a {type(licence).__name__}.")
    return _in_memory(unshielded, images if labels is None else (images, labels), licence)


def _in_memory(change: Change, source: Source, licence: Licence) -> np.ndarray:
    rows: list[np.ndarray] = []
    for example in singles(source):
        require_shape(example, rows[0].shape if rows else example.pixels.shape)
        rows.append(change(example, licence))
    given = source[0] if isinstance(source, tuple) else None
    if not isinstance(given, np.ndarray):
        return np.stack(rows)
    white = 65535 if given.dtype == np.uint16 else 1 if given.dtype != np.uint8 and given.max() < 2 else 255
    stacked = np.stack(rows).reshape(given.shape)
    return (stacked if white == 255 else stacked * np.float32(white) / 255).astype(given.dtype, copy=False)


def write_shielded(source: Source, out: str | os.PathLike[str], licence: Licence, verbose: int = 1) -> int:
    """Stream every split, shielded, into a new `.npz` or new class folders. Returns the number of images."""
    return _write(shielded, source, Path(out), licence, verbose)


def write_unshielded(source: Source, out: str | os.PathLike[str], licence: Licence, verbose: int = 1) -> int:
    return _write(unshielded, source, Path(out), licence, verbose)


def _write(change: Change, source: Source, out: Path, licence: Licence, verbose: int) -> int:
    layout, count = layout_of(source), 0

    def changed(split: str) -> Iterator[Single]:
        nonlocal count
        for example in tqdm(singles(source, split), split, unit=" images", disable=not verbose):
            count += 1
            yield example._replace(pixels=change(example, licence))

    write_copy(layout, out, {split: changed(split) for split in layout.splits})
    return count
