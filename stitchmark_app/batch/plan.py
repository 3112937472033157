"""A batch's files and the names that they take. They wait in a temporary database, not in memory."""

import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from stitchmark.data.walk import folded
from stitchmark.errors import InputError
from stitchmark_app import storage
from stitchmark_app.batch.sources import Source
from stitchmark_app.storage import Place

_TABLES = """
CREATE TABLE files (path, name, message, problem, real);
CREATE INDEX by_real ON files (real, name);
CREATE TABLE names (folded PRIMARY KEY, is_folder, path) WITHOUT ROWID;
CREATE TABLE visited (folder PRIMARY KEY) WITHOUT ROWID;
PRAGMA cache_size = -500;
"""


class Plan:
    """`outputs` are the folders that the files' names go below; none, if nothing is written."""

    def __init__(
        self, outputs: Sequence[Place], check_name: Callable[[Path], None] = lambda name: None
    ) -> None:
        self._outputs, self._check_name, self._count = outputs, check_name, 0
        self._ask = sqlite3.connect("", check_same_thread=False).executescript(_TABLES).connection.execute

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Source]:
        return self.every(1)

    def every(self, step: int) -> Iterator[Source]:
        rows = self._ask("SELECT * FROM files WHERE (rowid - 1) % ? = 0 ORDER BY rowid", (step,))
        for path, name, message, problem, _ in rows:
            where = (Path if problem else storage.place)(os.fsdecode(path))
            yield Source(where, Path(os.fsdecode(name)), message and int(message), os.fsdecode(problem))

    def fill(self, sources: Iterable[Source]) -> None:
        """Take all the sources, or refuse the batch."""
        try:
            for source in sources:
                self._add(source)
            for source in self:
                self._refuse_overwriting(source)
        except _RefusalError as error:
            raise InputError(f"{error} Nothing was written.") from None

    def stream(self, sources: Iterable[Source]) -> Iterator[Source]:
        """Pass on each source as it comes. One that conflicts with an earlier one gets a `problem`."""
        for source in sources:
            try:
                if not self._add(source):
                    continue
                self._refuse_overwriting(source)
            except _RefusalError as error:
                source = source._replace(problem=str(error))
            yield source

    def first_visit(self, folder: Path) -> bool:
        return self._ask("INSERT OR IGNORE INTO visited VALUES (?)", (bytes(folder),)).rowcount == 1

    def _add(self, source: Source) -> bool:
        """False for a repeat."""
        real, name = os.fsencode(storage.canonical(source.path)), bytes(source.name)
        message = None if source.message is None else str(source.message)  # SQLite's integers have 63 bits.
        if not source.problem:
            same = "SELECT 1 FROM files WHERE real = ? AND name = ? AND message IS ? AND length(problem) = 0"
            if self._ask(same, (real, name, message)).fetchone():
                return False
            if self._outputs:
                self._take_name(source)
        row = (_encoded(source.path), name, message, os.fsencode(source.problem), real)
        self._ask("INSERT INTO files VALUES (?, ?, ?, ?, ?)", row)
        self._count += 1
        return True

    def _take_name(self, source: Source) -> None:
        try:
            self._check_name(source.name)
        except InputError as error:
            raise _RefusalError(error) from None
        # A bucket tells a.jpg from A.jpg, and the disks of macOS and Windows do not.
        fold = folded if isinstance(self._outputs[0], Path) else str
        names = (source.name, *source.name.parents[:-1])
        wanted = [(os.fsencode(fold(name.as_posix())), name != source.name) for name in names]
        for key, is_folder in wanted:
            other = self._ask("SELECT is_folder, path FROM names WHERE folded = ?", (key,)).fetchone()
            if other and not (is_folder and other[0]):
                raise _RefusalError(
                    f"{os.fsdecode(other[1])} and {source.path} would both be saved as {source.name}. "
                    "Rename one, or name a folder that holds both."
                )
        for entry in wanted:
            self._ask("INSERT OR IGNORE INTO names VALUES (?, ?, ?)", (*entry, _encoded(source.path)))

    def _refuse_overwriting(self, source: Source) -> None:
        for target in (folder / source.name for folder in self._outputs if not source.problem):
            if isinstance(target, Path) and not storage.exists(target):
                continue
            real = os.fsencode(storage.canonical(target))
            is_input = self._ask("SELECT 1 FROM files WHERE real = ?", (real,)).fetchone()
            if is_input or _is_same_file(target, source.path):
                raise _RefusalError(
                    f"{target} is an input, and an output would replace it. Choose another output folder."
                )


class _RefusalError(Exception):
    pass


def _encoded(where: Place) -> bytes:
    return os.fsencode(str(where))


def _is_same_file(one: Place, other: Place) -> bool:
    """This also sees through a disk that ignores case."""
    return isinstance(one, Path) and isinstance(other, Path) and other.exists() and one.samefile(other)
