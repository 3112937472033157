"""Write a changed copy of a data set, as an .npz or as class folders, laid out like the original."""

import math
import os
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image

from stitchmark.atomic import new_file, new_folder, refuse_existing
from stitchmark.data.arrays import Npz, numbered
from stitchmark.data.folders import ImageFolder
from stitchmark.data.layout import UNLABELLED, Layout
from stitchmark.data.stream import Example
from stitchmark.errors import InputError

type Splits = Mapping[str, Iterable[Example]]


def write_copy(layout: Layout, out: str | os.PathLike[str], splits: Splits) -> list[str]:
    """Stream changed images into a new data set, which appears whole or not at all.

    Splits, classes and files keep their names. An .npz keeps its labels as stored, and its other arrays
    unless they could hold images. A folder's other files are not copied, since they could too.

    Args:
        layout: The original's, from `layout_of`.
        out: A new `.npz` file, or else a new folder, for PNG files.
        splits: For each of the layout's splits, its changed examples in the original's order.

    Returns:
        Those of `layout.extras` that the copy lacks.

    Raises:
        InputError: `out` exists or is inside the original, or an .npz would need images of several shapes.
    """
    out = Path(out)
    refuse_existing(out)
    if layout.folder and out.resolve().is_relative_to(layout.folder.resolve()):
        raise InputError(f"{out} is inside {layout.folder}, where it would count as data. Put it elsewhere.")
    if out.suffix.lower() != ".npz":
        with new_folder(out) as folder:
            _write_folders(folder, layout, splits)
        return list(layout.extras)
    with new_file(out) as file, zipfile.ZipFile(file, "w") as archive:
        copied = _write_npz(archive, layout, splits, out.parent)
    return [name for name in layout.extras if name not in copied]


def require_shape(example: Example, shape: tuple[int, ...]) -> None:
    if example.pixels.shape != shape:
        raise InputError(
            f"An array needs images of one shape, but {example.file or 'one'} is {example.pixels.shape} "
            f"and the first is {shape}. Write to a folder instead."
        )


def _write_npz(archive: zipfile.ZipFile, layout: Layout, splits: Splits, scratch: Path) -> list[str]:
    """Returns the arrays that were copied as they are."""

    def add(key: str, array: np.ndarray) -> None:
        with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
            np.lib.format.write_array(member, array, allow_pickle=False)

    origin = Npz(layout.path) if layout.path and not layout.folder else None
    for name, examples in splits.items():
        # An array's header needs its length, so the images wait on disk.
        with tempfile.TemporaryFile(dir=scratch) as spool:
            images, labels = _spooled(examples, spool)
            if origin:
                add(origin.images[name], images.reshape(origin.headers[origin.images[name]][0]))
            else:
                add(f"x_{name}", images)
                add(f"y_{name}", labels)
    if not origin:
        if layout.classes != numbered(len(layout.classes)):
            add("class_names", np.array(layout.classes))
        return []
    small = [key for key in layout.extras if not _could_hold_images(origin, key)]
    with zipfile.ZipFile(origin.path) as original:
        for key in [*(origin.labels[name] for name in splits if name in origin.labels), *small]:
            with original.open(f"{key}.npy") as old, archive.open(f"{key}.npy", "w", force_zip64=True) as new:
                shutil.copyfileobj(old, new)
    return small


def _could_hold_images(origin: Npz, key: str) -> bool:
    """Rows at least as large as an image's one channel, or a pickle that is that large."""
    (shape, dtype), image = origin.headers[key], origin.headers[next(iter(origin.images.values()))][0]
    if dtype.hasobject:
        with zipfile.ZipFile(origin.path) as archive:
            return archive.getinfo(f"{key}.npy").file_size >= math.prod(image[:3])
    return len(shape) > 1 and math.prod(shape[1:]) >= math.prod(image[1:3])


def _spooled(examples: Iterable[Example], spool: BinaryIO) -> tuple[np.ndarray, np.ndarray]:
    shape: tuple[int, ...] = ()
    labels = []
    for example in examples:
        require_shape(example, shape := shape or example.pixels.shape)
        spool.write(example.pixels.tobytes())
        labels.append(example.label)
    spool.flush()
    return np.memmap(spool, np.uint8, "r", shape=(len(labels), *shape)), np.array(labels)


def _write_folders(folder: Path, layout: Layout, splits: Splits) -> None:
    def class_folder(split: str, label: int) -> Path:
        """The number comes first, so that sorting the folders gives the labels back."""
        name = re.sub(r"\W+", "_", layout.classes[label])[:80] if 0 <= label < len(layout.classes) else ""
        suffix = "" if name in ("", str(label)) else f"-{name}"
        return Path(split, "" if label == UNLABELLED else f"{label:05}{suffix}")

    origin, count = layout.folder, len(layout.classes)
    for split, examples in splits.items():
        for index, (pixels, label, file) in enumerate(examples):
            name = file.relative_to(origin) if file and origin else class_folder(split, label) / f"{index:09}"
            target = folder / (name if name.suffix.lower() == ".png" else f"{name}.png")
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("xb") as output:
                Image.fromarray(pixels).save(output, "PNG", compress_level=1)
            count = max(count, label + 1)
    # Classes are numbered by their folders, so one without images must be there too.
    if origin:
        classes = [path.relative_to(origin) for path in ImageFolder(origin).labels]
    else:
        classes = [class_folder(next(iter(splits)), label) for label in range(count)]
    for name in classes:
        (folder / name).mkdir(parents=True, exist_ok=True)
