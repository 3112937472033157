"""Where a batch saves: `OUT` for good results, and `OUT-failed` for those that fail their own check."""

import errno
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, cast

from filelock import FileLock, Timeout

from stitchmark.errors import InputError
from stitchmark_app import storage
from stitchmark_app.batch.folder import RECORD, OutputFolder, digest
from stitchmark_app.batch.report import printable
from stitchmark_app.batch.sources import Source
from stitchmark_app.batch.task import Outcome, Task
from stitchmark_app.bucket import Address
from stitchmark_app.output import tell
from stitchmark_app.storage import Place

_LOCK, _WRITABLE = ".stitchmark-lock", ".stitchmark-writable"


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def job_of(task: Task, content: bytes, message: int | None) -> str:
    return digest(json.dumps([task.settings(), message], sort_keys=True, default=repr).encode(), content)


def _beside(out: Place) -> Place:
    if isinstance(out, Address):
        if not out.key:
            raise InputError(f"The output must be a folder in the bucket, such as {out}copies.")
        return Address(out.bucket, f"{out.key}-failed")
    if out.exists() and not out.is_dir():
        raise InputError(f"The output must be a folder, but {out} is a file. Choose another name.")
    return Path(f"{out.resolve() if out.name in ('', '..') else out}-failed")


class Destination[P: Place]:
    def __init__(self, out: P) -> None:
        self.good, self.failed = OutputFolder(out), OutputFolder(cast(P, _beside(out)))
        self.folders = [self.good.path, self.failed.path]

    def holds_outputs(self, folder: Place) -> bool:
        if storage.canonical(folder) in map(storage.canonical, self.folders):
            return True
        record = folder / RECORD
        if earlier := any(record.below()) if isinstance(record, Address) else record.exists():
            tell(printable(f"Left out {folder}, the output of another run. Name it to include it."))
        return earlier

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other runs from sweeping away this one's partial files. Fails now if nothing can be saved."""
        out = self.good.path
        if not isinstance(out, Path):  # A bucket has neither partial files nor locks.
            storage.write(out / _WRITABLE, b"", replace=True)
            yield
            return
        out.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(out / _LOCK).acquire(blocking=False)
        except Timeout:
            raise InputError(
                f"Another run is writing to {out}. Wait for it, or choose another folder."
            ) from None
        with held:
            self.good.sweep_record()
            self.failed.sweep_record()
            yield

    def sweep(self, folder: Path) -> None:
        self.good.sweep(folder)
        self.failed.sweep(folder)

    def deliver(self, source: Source, job: str, work: Callable[[], Outcome]) -> dict[str, Any]:
        """Do `work` and save its result, unless that is already there. Safe to repeat, even side by side."""
        if self.good.has_done(source.name, job):
            return {"output": str(self.good.path / source.name), "ok": True, "skipped": True}
        outcome = work()
        output = (self.good if outcome.ok else self.failed).save(source.name, job, outcome.content)
        if outcome.ok and self.failed.holds_ours(source.name):
            with suppress(FileNotFoundError):
                (self.failed.path / source.name).unlink()
        return {**outcome.fields, "output": str(output), "ok": outcome.ok}
