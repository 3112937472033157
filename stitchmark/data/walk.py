"""The one folder walker, for data sets and batches alike."""

import os
import unicodedata
from collections.abc import Callable, Iterator
from pathlib import Path, PurePath

from stitchmark.imagefile import IMAGE_SUFFIXES

# Where zip files, network drives and operating systems keep their own copies, thumbnails and rubbish.
_CLUTTER = {
    *("__macosx", "@eadir", "#recycle", "#snapshot", "@recycle", "@recently-snapshot", "lost+found"),
    *("$recycle.bin", "system volume information", "thumbs.db", "desktop.ini", "__pycache__"),
}


def is_clutter(name: str) -> bool:
    """Whether a file or folder of this name is hidden, or is some system's own."""
    return name.startswith(".") or name.lower() in _CLUTTER


def is_image(path: PurePath) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def walk(folder: Path, leave_out: Callable[[Path], bool] = lambda folder: False) -> Iterator[Path]:
    """Every file below `folder` in sorted order, through links, less clutter and what to `leave_out`."""
    return _walk(folder, leave_out, frozenset())


def _walk(folder: Path, leave_out: Callable[[Path], bool], above: frozenset[Path]) -> Iterator[Path]:
    if (real := folder.resolve()) in above:  # A link back up.
        return
    for path in children(folder):
        if not path.is_dir():
            yield path
        elif not leave_out(path):
            yield from _walk(path, leave_out, above | {real})


def children(folder: Path) -> Iterator[Path]:
    """A folder's own files and folders in sorted order, less clutter."""
    names = sorted(os.listdir(folder))  # noqa: PTH208 - a name takes a fifth of a Path's memory
    return (folder / name for name in names if not is_clutter(name))


def folded(name: str) -> str:
    """Names that differ only in case, or in how an accent is encoded, are one name on macOS and Windows."""
    return unicodedata.normalize("NFD", name).casefold()
