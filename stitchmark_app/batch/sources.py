"""Which files the user means, and what their outputs are called."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from stitchmark.data.walk import is_clutter, is_image, walk
from stitchmark.errors import InputError
from stitchmark.imagefile import IMAGE_SUFFIXES
from stitchmark_app import storage
from stitchmark_app.batch.folder import RECORD
from stitchmark_app.batch.report import printable
from stitchmark_app.bucket import Address
from stitchmark_app.output import tell
from stitchmark_app.storage import Place


class Source(NamedTuple):
    """An input file, its place below the output folder, and the message for its mark.

    `problem` says why a line of a list cannot be used.
    """

    path: Place
    name: Path
    message: int | None = None
    problem: str = ""


def read(source: Source) -> bytes:
    if source.problem:
        raise InputError(source.problem)
    return storage.read(source.path)


def search(paths: Sequence[Place], leave_out: Callable[[Place], bool]) -> Iterator[Source]:
    """The named files, and the images in the named folders, in a stable order."""
    others: Counter[str] = Counter()
    images = 0
    for path in paths:
        is_folder = isinstance(path, Path) and path.is_dir()
        for name in _names_below(path, leave_out):
            is_folder = True
            if is_image(name):
                images += 1
                yield Source(path / name, name)
            else:
                others[name.suffix.lower() or "no suffix"] += 1
        if not is_folder:
            if not (isinstance(path, Path) or path.key) or not storage.exists(path):
                raise InputError(f"{path} does not exist. Name an image or a folder of images.")
            images += 1
            yield Source(path, Path(path.name))
    if others:
        kinds = ", ".join(f"{count} {suffix}" for suffix, count in others.most_common(8))
        tell(printable(f"Left out, as not images of a known format: {others.total()} ({kinds})."))
    if paths and not images:
        raise InputError(
            f"There are no images in {', '.join(map(str, paths))}. "
            f"Images end in {' '.join(sorted(IMAGE_SUFFIXES))}."
        )


def _names_below(folder: Place, leave_out: Callable[[Place], bool]) -> Iterator[Path]:
    if isinstance(folder, Address):
        return _objects_below(folder, leave_out)
    return (file.relative_to(folder) for file in (walk(folder, leave_out) if folder.is_dir() else ()))


def _objects_below(folder: Address, leave_out: Callable[[Place], bool]) -> Iterator[Path]:
    """A bucket lists its objects in one sorted stream, in which an output folder shows by its record.

    So only a folder whose first names sort no later than the record costs a request of its own.
    """
    left_out: dict[str, bool] = {}
    for key in folder.below():
        parts = key.split("/")
        parents = ["/".join(parts[:depth]) for depth in range(1, len(parts))]
        left_out = {parent: left_out[parent] for parent in parents if parent in left_out}
        for parent, child in zip(parents, parts[1:], strict=True):
            if parent not in left_out:
                left_out[parent] = (
                    child <= RECORD and not any(left_out.values()) and leave_out(folder / parent)
                )
        name = Path(*parts)
        if not (any(left_out.values()) or name.anchor or any(map(is_clutter, name.parts))):
            yield name
