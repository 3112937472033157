"""The one way that files are written: whole or not at all."""

import os
import secrets
from pathlib import Path

from stitchmark.errors import InputError

PARTIAL_SUFFIX = ".stitchmark-partial"


def refuse_existing(*paths: str | os.PathLike[str]) -> None:
    """Fail before long work whose result could not be saved."""
    for path in paths:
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
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{secrets.token_hex(8)}{PARTIAL_SUFFIX}")
    mode = 0o600 if private else 0o666
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if not replace:
            _claim(path, partial)
        else:
            partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _claim(path: Path, partial: Path) -> None:
    try:
        # Unlike a rename, a link fails if another process took the name first.
        os.link(partial, path)
    except OSError:
        # Either the name is taken, or this is a disk without links, such as a FAT memory stick.
        refuse_existing(path)
        partial.rename(path)
