"""Stream labelled images into an .npz or into class folders, in the layouts that `load` reads."""

import tempfile
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from stitchmark.atomic import new_file, new_folder, refuse_existing
from stitchmark.data.singles import Single
from stitchmark.errors import InputError

Splits = Mapping[str, Iterable[Single]]


def require_shape(example: Single, shape: tuple[int, ...]) -> None:
    if example.pixels.shape != shape:
        raise InputError(
            f"An array needs images of one shape, but {example.file or 'one'} is {example.pixels.shape} "
            f"and the first is {shape}. Write to a folder instead."
        )


def write_npz(path: Path, splits: Splits) -> None:
    """Each split is spooled to disk first, since an array's header needs its length."""
    refuse_existing(path)
    with new_file(path) as file, ExitStack() as spools:
        arrays: dict[str, Any] = {}
        for split, examples in splits.items():
            spool, labels = spools.enter_context(tempfile.TemporaryFile(dir=path.parent)), []
            shape: tuple[int, ...] = ()
            for example in examples:
                require_shape(example, shape := shape or example.pixels.shape)
                spool.write(example.pixels.tobytes())
                labels.append(example.label)
            spool.flush()
            arrays[f"x_{split}"] = np.memmap(spool, np.uint8, "r", shape=(len(labels), *shape))
            arrays[f"y_{split}"] = np.array(labels)
        np.savez(file, **arrays)


def write_folders(path: Path, splits: Splits, origin: Path | None) -> None:
    """PNG files. They keep their places below `origin`, if they came from a folder."""
    with new_folder(path) as folder:
        top = 0
        for split, examples in splits.items():
            for index, (pixels, label, file) in enumerate(examples):
                name = (
                    file.relative_to(origin) if file and origin else Path(split, f"{label:05}", f"{index:09}")
                )
                target = folder / (name if name.suffix.lower() == ".png" else f"{name}.png")
                target.parent.mkdir(parents=True, exist_ok=True)
                with target.open("xb") as output:
                    Image.fromarray(pixels).save(output, "PNG", compress_level=1)
                top = max(top, label)
        # Classes are numbered by their folders, so one without images must be there too.
        if origin:
            roots = [origin / split for split in splits] if (origin / "train").is_dir() else [origin]
            inside = (entry for root in roots for entry in root.iterdir())
            classes = [
                entry.relative_to(origin) for entry in inside if entry.is_dir() and entry.name[0] != "."
            ]
        else:
            classes = [Path("train", f"{label:05}") for label in range(top)]
        for name in classes:
            (folder / name).mkdir(parents=True, exist_ok=True)
