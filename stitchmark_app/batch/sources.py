"""Which files the user means, and what their outputs are called."""

import os
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from stitchmark.errors import InputError
from stitchmark.imagefile import IMAGE_SUFFIXES
from stitchmark_app.batch.report import printable
from stitchmark_app.output import tell

# Folders in which zip files and network drives keep their own copies and thumbnails.
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir")


class Source(NamedTuple):
    """An input file, and its place below the folder that the user named."""

    path: Path
    name: Path


def find(paths: Sequence[Path], leave_out: Callable[[Path], bool] = lambda folder: False) -> list[Source]:
    """The named files, and the images in the named folders, in a stable order and each once."""
    sources: dict[tuple[str, Path], Source] = {}
    others: Counter[str] = Counter()
    for path in map(Path, paths):
        if not path.exists():
            raise InputError(f"{path} does not exist. Name an image or a folder of images.")
        if not path.is_dir():
            sources.setdefault((os.path.realpath(path), Path(path.name)), Source(path, Path(path.name)))
            continue
        for file in _walk(path, leave_out, frozenset()):
            if file.suffix.lower() in IMAGE_SUFFIXES:
                name = file.relative_to(path)
                sources.setdefault((os.path.realpath(file), name), Source(file, name))
            else:
                others[file.suffix.lower() or "no suffix"] += 1
    if others:
        kinds = ", ".join(f"{count} {suffix}" for suffix, count in others.most_common(8))
        tell(printable(f"Left out, as not images of a known format: {others.total()} ({kinds})."))
    if not sources:
        raise InputError(
            f"There are no images in {', '.join(map(str, paths))}. "
            f"Images end in {' '.join(sorted(IMAGE_SUFFIXES))}."
        )
    return list(sources.values())


def _walk(folder: Path, leave_out: Callable[[Path], bool], above: frozenset[Path]) -> Iterator[Path]:
    if (real := folder.resolve()) in above:  # A link back up.
        return
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.name in _SYSTEM_FOLDERS:
            continue
        if not path.is_dir():
            yield path
        elif not leave_out(path):
            yield from _walk(path, leave_out, above | {real})


def refuse_collisions(sources: Sequence[Source]) -> None:
    """Names that differ only in case, or in how an accent is encoded, are one name on macOS and Windows."""
    taken: dict[str, Source] = {}
    folders = {_folded(folder): source for source in sources for folder in source.name.parents}
    for source in sources:
        name = _folded(source.name)
        if other := taken.get(name) or folders.get(name):
            raise InputError(
                f"{other.path} and {source.path} would both be saved as {source.name}. "
                "Rename one, or name a folder that holds both. Nothing was written."
            )
        taken[name] = source


def refuse_overwriting(sources: Sequence[Source], out: Path) -> None:
    inputs = {os.path.realpath(source.path) for source in sources}
    for source in sources:
        target = out / source.name
        # `samefile` also sees through a disk that ignores case.
        if target.exists() and (os.path.realpath(target) in inputs or _same(target, source.path)):
            raise InputError(
                f"{target} is an input, and an output would replace it. Choose another output folder. "
                "Nothing was written."
            )


def _same(target: Path, source: Path) -> bool:
    return source.exists() and target.samefile(source)


def _folded(name: Path) -> str:
    return unicodedata.normalize("NFD", name.as_posix()).casefold()
