"""Batches that write one file for each that they read, and can be resumed."""

import errno
import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from stitchmark.errors import InputError
from stitchmark_app.batch.folder import RECORD, OutputFolder, digest
from stitchmark_app.batch.pool import Pool, read
from stitchmark_app.batch.report import printable, show, show_error
from stitchmark_app.batch.sources import Source, find, refuse_collisions, refuse_overwriting
from stitchmark_app.output import DONE, ERROR, NOT_FOUND, tell

_LOCK = ".stitchmark-lock"


@dataclass(frozen=True)
class Outcome:
    """A new file and what to report about it. One that is not `ok` is kept apart from the good files."""

    content: bytes
    fields: dict[str, Any]
    ok: bool = True


def transform(
    paths: Sequence[Path],
    out: Path,
    work: Callable[[bytes], Outcome],
    *,
    settings: Mapping[str, Any],
    describe: Callable[[Mapping[str, Any]], str],
    as_json: bool,
    workers: int | None = None,
) -> int:
    """Save `work` of each file below `out`, or below `OUT-failed` if it is not ok. Returns the exit code.

    Args:
        work: Called from several threads.
        settings: All that the result depends on besides the input. JSON-able, and without secrets.
        describe: Puts an outcome's fields into words, which are printed after "PATH: ".
    """
    out = Path(out)
    if out.exists() and not out.is_dir():
        raise InputError(f"The output must be a folder, but {out} is a file. Choose another name.")
    aside = Path(f"{out.resolve() if out.name in ('', '..') else out}-failed")
    sources = find(paths, partial(_holds_outputs, (out.resolve(), aside.resolve())))
    refuse_collisions(sources)
    refuse_overwriting(sources, out)
    refuse_overwriting(sources, aside)
    counts: Counter[str] = Counter()
    with _alone_in(out), Pool(sources, workers) as pool:
        run = _Run(
            pool, work, json.dumps(settings, sort_keys=True).encode(), OutputFolder(out), OutputFolder(aside)
        )
        for folder in (run.good, run.failed):
            folder.sweep(source.name for source in sources)
        for source, fields in pool.map(run.process):
            state = _report(source, fields, describe, as_json)
            counts[state] += 1
            if state in ("failed", "with an error") and run.good.holds_ours(source.name):
                tell(printable(f"{out / source.name} is from an earlier run, and was left as it is."))
    tell(", ".join(f"{count} {state}" for state, count in counts.items()) + ".")
    if counts["not started"]:
        tell("The disk is full. Make room, and run the same command again to do the rest.")
    return ERROR if counts["with an error"] else NOT_FOUND if counts["failed"] else DONE


@dataclass(frozen=True)
class _Run:
    pool: Pool
    work: Callable[[bytes], Outcome]
    settings: bytes
    good: OutputFolder
    failed: OutputFolder

    def process(self, source: Source) -> dict[str, Any]:
        content = read(source)
        job = digest(self.settings, content)
        if job in self.good.jobs_behind(source.name):
            self.pool.discount()
            return {"output": str(self.good.path / source.name), "ok": True, "skipped": True}
        outcome = self.pool.run(self.work, content)
        try:
            output = (self.good if outcome.ok else self.failed).save(source.name, job, outcome.content)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):  # Hours more of work could not be saved either.
                self.pool.stop()
            raise
        if outcome.ok and self.failed.holds_ours(source.name):
            (self.failed.path / source.name).unlink()
        return {**outcome.fields, "output": str(output), "ok": outcome.ok}


def _report(
    source: Source,
    fields: dict[str, Any] | Exception,
    describe: Callable[[Mapping[str, Any]], str],
    as_json: bool,
) -> str:
    """Print the file's line, and return its word for the summary."""
    if isinstance(fields, CancelledError):
        return "not started"
    if isinstance(fields, Exception):
        show_error(source.path, fields, as_json=as_json)
        return "with an error"
    if fields.get("skipped"):
        state, text = "already done", "already done"
    elif fields["ok"]:
        state, text = "saved", describe(fields)
    else:
        state, text = "failed", f"FAILED: {describe(fields)} (set aside as {fields['output']})"
    show(source.path, text, fields, as_json=as_json)
    return state


def _holds_outputs(ours: tuple[Path, ...], folder: Path) -> bool:
    if folder.resolve() in ours:
        return True
    if earlier := (folder / RECORD).exists():
        tell(printable(f"Left out {folder}, the output of another run. Name it to include it."))
    return earlier


@contextmanager
def _alone_in(out: Path) -> Iterator[None]:
    out.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(out / _LOCK).acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another run is writing to {out}. Wait for it, or choose another folder.") from None
    with held:
        yield
