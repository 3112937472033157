"""An output folder, and its record of which files in it are ours.

People publish these folders, so the record holds digests only. A line is
`FORMAT NAME JOB OUTPUT`: the format's version, then SHA-256 of the file's place, of the settings together
with the input, and of the output. Settings are never digested alone: a customer's number could be found
from that by trying them all.
"""

import hashlib
import os
import threading
from collections.abc import Iterable
from pathlib import Path

from stitchmark.atomic import PARTIAL_SUFFIX, write_file
from stitchmark.errors import InputError

RECORD = ".stitchmark-record"
_FORMAT = "1"


def digest(*parts: bytes) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()


class OutputFolder:
    def __init__(self, path: Path) -> None:
        self.path, self._record = path, path / RECORD
        self._lock = threading.Lock()
        # (name, output) -> the jobs that gave this output.
        self._jobs: dict[tuple[str, str], set[str]] = {}
        lines = self._record.read_text("ascii", "replace").splitlines() if self._record.exists() else []
        for line in lines:
            match line.split():
                case [version, name, job, output] if version == _FORMAT:
                    self._jobs.setdefault((name, output), set()).add(job)

    def sweep(self, names: Iterable[Path]) -> None:
        """Remove what a killed run was in the middle of writing."""
        for folder in {name.parent for name in names}:
            for partial in (self.path / folder).glob(f".*{PARTIAL_SUFFIX}"):
                partial.unlink()

    def jobs_behind(self, name: Path) -> set[str]:
        """The jobs that gave the file under `name`: none if there is no file, an error if it is not ours."""
        path = self.path / name
        if not os.path.lexists(path):
            return set()
        if path.is_file() and not path.is_symlink():
            with path.open("rb") as file:
                output = hashlib.file_digest(file, "sha256").hexdigest()
            if jobs := self._jobs.get((_name_digest(name), output)):
                return jobs
        raise InputError(
            f"{path} is in the way: stitchmark did not write it, or it was edited since. "
            "Move it, or choose another output folder."
        )

    def save(self, name: Path, job: str, content: bytes) -> Path:
        replace = bool(self.jobs_behind(name))
        key = (_name_digest(name), hashlib.sha256(content).hexdigest())
        # The record comes first: after a crash, a line without a file is harmless, but a file without
        # a line would look like somebody else's. The leading line break closes a line that was cut off.
        self.path.mkdir(parents=True, exist_ok=True)
        with self._lock, self._record.open("ab") as record:
            record.write(f"\n{_FORMAT} {key[0]} {job} {key[1]}".encode())
            record.flush()
            os.fsync(record.fileno())
            self._jobs.setdefault(key, set()).add(job)
        write_file(self.path / name, content, replace=replace)
        return self.path / name

    def holds_ours(self, name: Path) -> bool:
        try:
            return bool(self.jobs_behind(name))
        except (InputError, OSError):
            return False


def _name_digest(name: Path) -> str:
    return digest(os.fsencode(name.as_posix()))
