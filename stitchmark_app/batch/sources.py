"""Which files the user means, and what their outputs are called."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from stitchmark.errors import InputError
from stitchmark.imagefile import IMAGE_SUFFIXES, read_content
from stitchmark_app.batch.report import printable
from stitchmark_app.output import tell

# Folders in which zip files and network drives keep their own copies and thumbnails.
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir")


class Source(NamedTuple):
    """An input file, its place below the output folder, and the message for its mark.

    `problem` says why a line of a list cannot be used.
    """

    path: Path
    name: Path
    message: int | None = None
    problem: str = ""


def read(source: Source) -> bytes:
    if source.problem:
        raise InputError(source.problem)
    if not source.path.is_file():  # Reading a pipe would never end.
        raise InputError("This is not a regular file: it is gone, or is a folder, a pipe or a dead link.")
    return read_content(source.path)


def search(paths: Sequence[Path], leave_out: Callable[[Path], bool]) -> Iterator[Source]:
    """The named files, and the images in the named folders, in a stable order."""
    others: Counter[str] = Counter()
    images = 0
    for path in map(Path, paths):
        if not path.exists():
            raise InputError(f"{path} does not exist. Name an image or a folder of images.")
        if not path.is_dir():
            images += 1
            yield Source(path, Path(path.name))
            continue
        for file in _walk(path, leave_out, frozenset()):
            if file.suffix.lower() in IMAGE_SUFFIXES:
                images += 1
                yield Source(file, file.relative_to(path))
            else:
                others[file.suffix.lower() or "no suffix"] += 1
    if others:
        kinds = ", ".join(f"{count} {suffix}" for suffix, count in others.most_common(8))
        tell(printable(f"Left out, as not images of a known format: {others.total()} ({kinds})."))
    if paths and not images:
        raise InputError(
            f"There are no images in {', '.join(map(str, paths))}. "
            f"Images end in {' '.join(sorted(IMAGE_SUFFIXES))}."
        )


def find(paths: Sequence[Path], leave_out: Callable[[Path], bool] = lambda folder: False) -> list[Source]:
    """All that `search` gives, each once, for a caller that needs them in memory."""
    return list({(os.path.realpath(s.path), s.name): s for s in search(paths, leave_out)}.values())


def _walk(folder: Path, leave_out: Callable[[Path], bool], above: frozenset[Path]) -> Iterator[Path]:
    if (real := folder.resolve()) in above:  # A link back up.
        return
    for name in sorted(os.listdir(folder)):  # noqa: PTH208 - a name takes a fifth of a Path's memory
        if name.startswith(".") or name in _SYSTEM_FOLDERS:
            continue
        if not (path := folder / name).is_dir():
            yield path
        elif not leave_out(path):
            yield from _walk(path, leave_out, above | {real})
