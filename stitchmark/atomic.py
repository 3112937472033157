"""The one way that files are written: whole or not at all."""

import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from stitchmark.errors import InputError

PARTIAL_SUFFIX = ".stitchmark-partial"


def partial_in(folder: Path) -> Path:
    """A fresh, hidden name for something that is still being written."""
    return folder / f".{secrets.token_hex(8)}{PARTIAL_SUFFIX}"


def is_address(path: str | os.PathLike[str]) -> bool:
    """Whether this is such as s3://bucket/x, even after `Path` has dropped one of its slashes."""
    return re.match(r"[a-zA-Z][a-zA-Z0-9+.-]+:[/\\]", os.fspath(path)) is not None


def refuse_address(path: str | os.PathLike[str]) -> None:
    if is_address(path):
        raise InputError(f"{path} is an address, and only a path on this machine will do here.")


def refuse_existing(*paths: str | os.PathLike[str]) -> None:
    """Fail before long work whose result could not be saved."""
    for path in paths:
        refuse_address(path)
        if os.path.lexists(path):
            raise InputError(f"{path} already exists and will not be replaced. Choose another name.")


def write_file(
    path: str | os.PathLike[str], content: bytes, *, private: bool = False, replace: bool = False
) -> None:
    """Write `content` so that a crash or a full disk never leaves part of it under `path`.

    Args:
        private: Let only the owner read the file (mode 0600), from its first byte on.
        replace: Allow an existing file to be replaced. Otherwise that is an `InputError`.
    """
    with new_file(path, private=private, replace=replace) as file:
        file.write(content)


@contextmanager
def new_file(
    path: str | os.PathLike[str], *, private: bool = False, replace: bool = False
) -> Iterator[BinaryIO]:
    """As `write_file`, for content that is too large to hold: yields the file to write to."""
    refuse_address(path)
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = partial_in(path.parent)
    mode = 0o600 if private else 0o666
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if not replace:
            _claim(path, partial)
        else:
            partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def new_folder(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a folder to fill, which takes the name `path` only once it is whole."""
    path = Path(path)
    refuse_existing(path)
    with partial_folder(path.parent) as partial:
        yield partial
        flush_folder(partial)
        refuse_existing(path)
        partial.rename(path)


@contextmanager
def partial_folder(parent: Path, *, private: bool = False) -> Iterator[Path]:
    """Yield a new, hidden folder, which is removed unless it has been renamed."""
    refuse_address(partial := partial_in(parent))
    try:
        partial.mkdir(0o700 if private else 0o777, parents=True)
    except OSError as error:
        raise InputError(f"Cannot write into {parent}: {error.strerror}. Choose another folder.") from error
    try:
        yield partial
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def flush_folder(folder: Path) -> None:
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb+") as file:
            os.fsync(file.fileno())


def _claim(path: Path, partial: Path) -> None:
    try:
        # Unlike a rename, a link fails if another process took the name first.
        os.link(partial, path)
    except OSError:
        # Either the name is taken, or this is a disk without links, such as a FAT memory stick.
        refuse_existing(path)
        partial.rename(path)
