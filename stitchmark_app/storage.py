"""Read and write a batch's files alike, whether they lie on a disk or in a bucket."""

import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from stitchmark.atomic import is_address, write_file
from stitchmark.errors import InputError
from stitchmark_app.bucket import Address

type Place = Path | Address


def place(text: str) -> Place:
    """What the user typed, or what `str` made of a place."""
    return Address.parse(text) if is_address(text) else Path(text)


def exists(where: Place) -> bool:
    return where.exists() if isinstance(where, Address) else os.path.exists(where)  # noqa: PTH110


def canonical(where: Place) -> str:
    """Equal for two spellings of one place."""
    return str(where) if isinstance(where, Address) else os.path.realpath(where)


def is_inside(where: Place, folder: Place) -> bool:
    return Path(canonical(where)).is_relative_to(canonical(folder))


def read(where: Place) -> bytes:
    """A file's bytes, unless it is far too large to be an image."""
    from stitchmark.imagefile import MAX_FILE_BYTES  # It brings in NumPy, which `--help` has no use for.

    if isinstance(where, Address):
        size, chunks = where.open()
    elif where.is_file():  # Reading a pipe would never end.
        size, chunks = where.stat().st_size, map(Path.read_bytes, [where])
    else:
        raise InputError("This is not a regular file: it is gone, or is a folder, a pipe or a dead link.")
    if size > MAX_FILE_BYTES:
        raise InputError(f"An image file may have up to 2 GB, but this one has {size / 1e9:.1f} GB.")
    return b"".join(chunks)


def sha256(where: Place) -> bytes | None:
    """The digest of a file, or None if the name is free. A link or a folder gives no file's digest."""
    if isinstance(where, Address):
        with suppress(FileNotFoundError):
            digest = hashlib.sha256()
            for chunk in where.open()[1]:
                digest.update(chunk)
            return digest.digest()
    elif where.is_file() and not where.is_symlink():
        with where.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()
    elif os.path.lexists(where):
        return b""
    return None


def write(where: Place, content: bytes, *, replace: bool = False) -> None:
    """Whole or not at all. Without `replace`, a name that is taken is an `InputError`."""
    if isinstance(where, Address):
        where.write(content, replace=replace)
    else:
        write_file(where, content, replace=replace)


def names_in(folder: Place) -> list[str]:
    if isinstance(folder, Address):
        return list(folder.below())
    return [path.name for path in folder.iterdir()] if folder.exists() else []


@contextmanager
def local_copy(where: Place) -> Iterator[Path]:
    """A path for code that knows only the disk. What it writes there goes back to the bucket."""
    if isinstance(where, Path):
        yield where
        return
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, where.name)
        if where.exists():
            with copy.open("wb") as file:
                file.writelines(where.open()[1])
        before = sha256(copy)
        yield copy
        if sha256(copy) not in (before, None):
            write(where, copy.read_bytes(), replace=True)
