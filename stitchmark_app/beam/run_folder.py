"""The folder through which the launcher and Beam's workers pass the list and the results, in shards."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from stitchmark.errors import InputError
from stitchmark_app import storage
from stitchmark_app.batch.running import Row
from stitchmark_app.batch.sources import Source
from stitchmark_app.storage import Place

_NAME = re.compile(r"(list|results|errors)-(\d+)-(\d+)\.jsonl")
# What release 0.1 left behind, and what any killed run may.
_LEFTOVER = re.compile(r"list\.jsonl|(results|errors)-\d+-of-\d+\.jsonl|beam-temp-.*|\..*")


@dataclass(frozen=True)
class RunFolder:
    """Each attempt has files of its own, so that nothing is lost and no stray worker can confuse the next."""

    place: Place
    attempt: int

    @classmethod
    def next_in(cls, place: Place) -> RunFolder:
        attempts = [0]
        for name in storage.names_in(place):
            if found := _NAME.fullmatch(name):
                attempts.append(int(found[2]))
            elif not _LEFTOVER.fullmatch(name):
                raise InputError(f"{place} holds {name}, so it is no run's folder. Choose another --run-dir.")
        return cls(place.absolute(), max(attempts) + 1)

    def write_list(self, sources: Iterable[Source]) -> int:
        """Returns the number of shards.

        They grow as the list goes on. So a short list is spread file by file, and a million files make
        4,000 shards of up to 500, which is all that the launcher and the runner ever hold.
        """
        sources = iter(sources)
        for shard in itertools.count():
            if not (batch := list(itertools.islice(sources, 1 + shard // 8))):
                break
            # Workers have working folders of their own, so the path is absolute.
            lines = ([str(s.path.absolute()), s.name.as_posix(), s.message, s.problem] for s in batch)
            self._write("list", shard, lines)
        return shard

    def sources(self, shard: int) -> Iterator[Source]:
        for path, name, message, problem in self._read("list", shard):
            yield Source(storage.place(path), Path(name), message, problem)

    def write_rows(self, shard: int, rows: list[Row]) -> None:
        """The results come last, since they say that the shard is finished."""
        if errors := [row for row in rows if "error" in row]:
            self._write("errors", shard, errors)
        self._write("results", shard, (row for row in rows if "error" not in row))

    def finished(self) -> dict[int, list[str]]:
        """The shards that are, each with the kinds of rows that it has."""
        found = filter(None, map(_NAME.fullmatch, storage.names_in(self.place)))
        files = {(name[1], int(name[3])) for name in found if int(name[2]) == self.attempt}
        return {
            shard: [kind, *["errors"] * (("errors", shard) in files)]
            for kind, shard in files
            if kind == "results"
        }

    def rows(self, shard: int, kinds: list[str]) -> Iterator[Row]:
        for kind in kinds:
            yield from self._read(kind, shard)

    def _file(self, kind: str, shard: int) -> Place:
        return self.place / f"{kind}-{self.attempt:03}-{shard:05}.jsonl"

    def _write(self, kind: str, shard: int, lines: Iterable[object]) -> None:
        content = "".join(f"{json.dumps(line)}\n" for line in lines).encode()
        storage.write(self._file(kind, shard), content, replace=True)

    def _read(self, kind: str, shard: int) -> Iterator:
        return map(json.loads, storage.read(self._file(kind, shard)).splitlines())
