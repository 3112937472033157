"""An output folder, and its record of which files in it are ours.

People publish these folders, so the record holds digests only. It has one small file for each output, named
by SHA-256 of the output's place and content. So a look-up needs no index in memory, and workers on several
machines need no lock. Its lines are `FORMAT JOB`, where JOB is SHA-256 of the settings together with the
input. Settings are never digested alone: a customer's number could be found from that by trying them all.
"""

import hashlib
import os
from pathlib import Path

from stitchmark.atomic import PARTIAL_SUFFIX, write_file
from stitchmark.errors import InputError

RECORD = ".stitchmark-record"
_FORMAT = "2"


def digest(*parts: bytes) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()


class OutputFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def sweep(self, folder: Path) -> None:
        """Remove what a killed run was in the middle of writing."""
        if os.path.isdir(self.path / folder):  # noqa: PTH112 - this one does not raise for a name too long
            with os.scandir(self.path / folder) as entries:
                for entry in entries:
                    if entry.name.startswith(".") and entry.name.endswith(PARTIAL_SUFFIX):
                        Path(entry).unlink()

    def has_done(self, name: Path, job: str) -> bool:
        """Whether the file under `name` came from `job`. An error if it is not ours."""
        entry = self._entry_behind(name)
        return entry is not None and f"{_FORMAT} {job}".encode() in entry.read_bytes().splitlines()

    def holds_ours(self, name: Path) -> bool:
        try:
            return self._entry_behind(name) is not None
        except InputError, OSError:
            return False

    def save(self, name: Path, job: str, content: bytes) -> Path:
        earlier, entry = self._entry_behind(name), self._entry(name, hashlib.sha256(content).digest())
        # The record comes first: after a crash, an entry without a file is harmless, but a file without
        # an entry would look like somebody else's. The leading line break closes a line that was cut off.
        entry.parent.mkdir(parents=True, exist_ok=True)
        with entry.open("ab") as record:
            record.write(f"\n{_FORMAT} {job}".encode())
            record.flush()
            os.fsync(record.fileno())
        try:
            write_file(self.path / name, content, replace=earlier is not None)
        except InputError:
            if not self.has_done(name, job):  # If it has, a retry of this very job on another worker won.
                raise
        return self.path / name

    def _entry(self, name: Path, output: bytes) -> Path:
        key = digest(os.fsencode(name.as_posix()), output)
        return self.path / RECORD / key[:2] / key[2:]

    def _entry_behind(self, name: Path) -> Path | None:
        path = self.path / name
        if not os.path.lexists(path):
            return None
        if path.is_file() and not path.is_symlink():
            with path.open("rb") as file:
                entry = self._entry(name, hashlib.file_digest(file, "sha256").digest())
            if entry.is_file():
                return entry
        raise InputError(
            f"{path} is in the way: stitchmark did not write it, or it was edited since. "
            "Move it, or choose another output folder."
        )
