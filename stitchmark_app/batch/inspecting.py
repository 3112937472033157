"""Batches that only read."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stitchmark_app.batch.pool import Pool, read
from stitchmark_app.batch.report import show, show_error
from stitchmark_app.batch.sources import find


@dataclass(frozen=True)
class Tally:
    """`files` counts every file, with or without an error; `passed`, those whose "found" is true."""

    files: int
    errors: int
    passed: int


def inspect(
    paths: Sequence[Path],
    look: Callable[[bytes], Mapping[str, Any]],
    *,
    describe: Callable[[Mapping[str, Any]], str],
    as_json: bool,
    workers: int | None = None,
) -> Tally:
    """Print what `look` says of each file, in a stable order, as "PATH: " + `describe(fields)` or as JSON."""
    sources = find(paths)
    errors = passed = 0
    with Pool(sources, workers) as pool:
        for source, fields in pool.map(lambda source: pool.run(look, read(source))):
            if isinstance(fields, Exception):
                errors += 1
                show_error(source.path, fields, as_json=as_json)
            else:
                passed += bool(fields.get("found"))
                show(source.path, describe(fields), fields, as_json=as_json)
    return Tally(len(sources), errors, passed)
