"""An output folder, and its record of which files in it are ours.

People publish these folders, so the record holds digests only. It has one small file for each output, named
by SHA-256 of the output's place and content. So a look-up needs no index in memory, and workers on several
machines need no lock. The file names the job: SHA-256 of the settings together with the input. Settings are
never digested alone, since a customer's number could be found from that by trying them all.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from stitchmark.atomic import PARTIAL_SUFFIX
from stitchmark.errors import InputError
from stitchmark.versioned import Versioned, parse_versioned
from stitchmark_app import storage
from stitchmark_app.storage import Place

RECORD = ".stitchmark-record"


class _Entry(Versioned):
    format: str = "stitchmark-resume-record"
    version: int = 3
    job: str


def digest(*parts: bytes) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()


class OutputFolder[P: Place]:
    def __init__(self, path: P) -> None:
        self.path = path

    def sweep(self, folder: Path) -> None:
        """Remove what a killed run was in the middle of writing. A bucket never holds such a thing."""
        if isinstance(self.path, Path) and os.path.isdir(self.path / folder):  # noqa: PTH112 - never raises
            with os.scandir(self.path / folder) as entries:
                for entry in entries:
                    if entry.name.startswith(".") and entry.name.endswith(PARTIAL_SUFFIX) and entry.is_file():
                        Path(entry).unlink()

    def sweep_record(self) -> None:
        for first in range(256):
            self.sweep(Path(RECORD, f"{first:02x}"))

    def has_done(self, name: Path, job: str) -> bool:
        """Whether the file under `name` came from `job`. An error if it is not ours."""
        if (entry := self._entry_behind(name)) is None:
            return False
        if not (text := storage.read(entry)).startswith(b"{"):  # Release 0.1 wrote a line for each job.
            return f"2 {job}".encode() in text.splitlines()
        return parse_versioned(text, [_Entry], str(entry)).job == job

    def holds_ours(self, name: Path) -> bool:
        with suppress(InputError, OSError):
            return self._entry_behind(name) is not None
        return False

    def save(self, name: Path, job: str, content: bytes) -> Place:
        earlier = self._entry_behind(name)
        # The record comes first: after a crash, an entry without a file is harmless, but a file without
        # an entry would look like somebody else's.
        entry = self._entry(name, hashlib.sha256(content).digest())
        storage.write(entry, _Entry(job=job).encoded(), replace=True)
        try:
            storage.write(self.path / name, content, replace=earlier is not None)
        except InputError:
            if not self.has_done(name, job):  # If it has, a retry of this very job on another worker won.
                raise
        return self.path / name

    def _entry(self, name: Path, output: bytes) -> Place:
        key = digest(os.fsencode(name.as_posix()), output)
        return self.path / RECORD / key[:2] / key[2:]

    def _entry_behind(self, name: Path) -> Place | None:
        if (output := storage.sha256(self.path / name)) is None:
            return None
        if storage.exists(entry := self._entry(name, output)):
            return entry
        raise InputError(
            f"{self.path / name} is in the way: stitchmark did not write it, or it was edited since. "
            "Move it, or choose another output folder."
        )
