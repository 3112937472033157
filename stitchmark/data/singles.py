"""Any source one image at a time, each at its own size."""

import os
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from stitchmark.data.folders import SPLITS, list_images, read_named
from stitchmark.data.loader import Source, full_scale, open_source, with_channels


class Single(NamedTuple):
    """`pixels` are uint8 H×W, H×W×3 or H×W×4. `file` is set for a folder's images."""

    pixels: np.ndarray
    label: int
    file: Path | None = None


def as_folder(source: Source) -> Path | None:
    is_folder = isinstance(source, str | os.PathLike) and Path(source).expanduser().is_dir()
    return Path(source).expanduser() if is_folder else None  # type: ignore[arg-type]


def splits_of(source: Source) -> list[str]:
    """The splits that a folder or an .npz holds, `train` first. Any other source gives only `train`."""
    path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    if path and (path / "train").is_dir():
        return [split for split in SPLITS if (path / split).is_dir()]
    if path and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return ["train", *(split for split in SPLITS[1:] if f"x_{split}.npy" in archive.namelist())]
    return ["train"]


def singles(source: Source, split: str = "train") -> Iterator[Single]:
    """Stream the images in the source's order."""
    if folder := as_folder(source):
        files, labels = list_images(folder, split)
        return (Single(read_named(file), label, file) for file, label in zip(files, labels, strict=True))
    batches = open_source(source, split, 256)
    if not batches.element_spec[0].shape[1:].is_fully_defined():
        batches = open_source(source, split, 1)
    return _unbatched(batches, full_scale(batches))


def _unbatched(batches: tf.data.Dataset, white: float) -> Iterator[Single]:
    for images, labels in batches:
        images = with_channels(images).numpy()
        if images.dtype != np.uint8:
            images = np.clip(np.rint(images * np.float32(255 / white)), 0, 255).astype(np.uint8)
        yield from map(
            Single, images[..., 0] if images.shape[3] == 1 else images, labels.numpy().tolist(), strict=False
        )
