"""A batch's files and the names that they take. They wait in a temporary database, not in memory."""

import os
import sqlite3
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from stitchmark.errors import InputError
from stitchmark_app.batch.sources import Source

_TABLES = """
CREATE TABLE files (path, name, message, problem, real);
CREATE INDEX by_real ON files (real, name);
CREATE TABLE names (folded PRIMARY KEY, is_folder, path) WITHOUT ROWID;
CREATE TABLE visited (folder PRIMARY KEY) WITHOUT ROWID;
PRAGMA cache_size = -500;
"""


class Plan:
    """`outputs` are the folders that the files' names go below; none, if nothing is written."""

    def __init__(self, outputs: Sequence[Path]) -> None:
        self._outputs, self._count = outputs, 0
        self._ask = sqlite3.connect("", check_same_thread=False).executescript(_TABLES).connection.execute

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Source]:
        return self.every(1)

    def every(self, step: int) -> Iterator[Source]:
        rows = self._ask("SELECT * FROM files WHERE (rowid - 1) % ? = 0 ORDER BY rowid", (step,))
        for path, name, message, problem, _ in rows:
            yield Source(Path(os.fsdecode(path)), Path(os.fsdecode(name)), message, os.fsdecode(problem))

    def fill(self, sources: Iterable[Source]) -> None:
        """Take all the sources, or refuse the batch."""
        try:
            for source in sources:
                self._add(source)
            for source in self:
                self._refuse_overwriting(source)
        except _ConflictError as error:
            raise InputError(f"{error} Nothing was written.") from None

    def stream(self, sources: Iterable[Source]) -> Iterator[Source]:
        """Pass on each source as it comes. One that conflicts with an earlier one gets a `problem`."""
        for source in sources:
            try:
                if not self._add(source):
                    continue
                self._refuse_overwriting(source)
            except _ConflictError as error:
                source = source._replace(problem=str(error))
            yield source

    def first_visit(self, folder: Path) -> bool:
        return self._ask("INSERT OR IGNORE INTO visited VALUES (?)", (bytes(folder),)).rowcount == 1

    def _add(self, source: Source) -> bool:
        """False for a repeat."""
        real, name = os.path.realpath(bytes(source.path)), bytes(source.name)
        if not source.problem:
            same = "SELECT 1 FROM files WHERE real = ? AND name = ? AND message IS ? AND length(problem) = 0"
            if self._ask(same, (real, name, source.message)).fetchone():
                return False
            if self._outputs:
                self._take_name(source)
        row = (bytes(source.path), name, source.message, os.fsencode(source.problem), real)
        self._ask("INSERT INTO files VALUES (?, ?, ?, ?, ?)", row)
        self._count += 1
        return True

    def _take_name(self, source: Source) -> None:
        wanted = [(_folded(name), name != source.name) for name in (source.name, *source.name.parents[:-1])]
        for folded, is_folder in wanted:
            other = self._ask("SELECT is_folder, path FROM names WHERE folded = ?", (folded,)).fetchone()
            if other and not (is_folder and other[0]):
                raise _ConflictError(
                    f"{os.fsdecode(other[1])} and {source.path} would both be saved as {source.name}. "
                    "Rename one, or name a folder that holds both."
                )
        for entry in wanted:
            self._ask("INSERT OR IGNORE INTO names VALUES (?, ?, ?)", (*entry, bytes(source.path)))

    def _refuse_overwriting(self, source: Source) -> None:
        for target in (folder / source.name for folder in self._outputs if not source.problem):
            if not os.path.exists(target):  # noqa: PTH110 - this one does not raise for a name too long
                continue
            real = os.path.realpath(bytes(target))
            is_input = self._ask("SELECT 1 FROM files WHERE real = ?", (real,)).fetchone()
            # `samefile` also sees through a disk that ignores case.
            if is_input or (source.path.exists() and target.samefile(source.path)):
                raise _ConflictError(
                    f"{target} is an input, and an output would replace it. Choose another output folder."
                )


class _ConflictError(Exception):
    pass


def _folded(name: Path) -> bytes:
    """Names that differ only in case, or in how an accent is encoded, are one name on macOS and Windows."""
    return os.fsencode(unicodedata.normalize("NFD", name.as_posix()).casefold())
