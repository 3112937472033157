"""One process's way from a file to its row of results, on the local path and on Beam alike."""

import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError, Executor
from contextlib import contextmanager, suppress
from typing import Any

import psutil

from stitchmark.errors import InputError
from stitchmark.imagefile import IMAGE_SUFFIXES, pixel_count, suffixes_of
from stitchmark_app.batch.destination import Destination, is_disk_full, job_of
from stitchmark_app.batch.report import explained
from stitchmark_app.batch.sources import Source, read
from stitchmark_app.batch.task import Outcome, Progress, Task

_BYTES_A_PIXEL = 100
DISK_FULL = "The disk is full. Make room, and run the same command again to do the rest."


def pixels_at_once() -> int:
    """Images run side by side while together they stay below this. A larger one runs alone."""
    return psutil.virtual_memory().available // 2 // _BYTES_A_PIXEL


def _refuse_other_format(source: Source, content: bytes) -> None:
    """An output keeps its input's format, so a name from a list must not promise another."""
    suffix = source.name.suffix.lower()
    if source.name.name == source.path.name or suffix not in IMAGE_SUFFIXES:
        return
    try:
        fitting = suffixes_of(content)
    except InputError:  # The task will say what is wrong with the file.
        return
    if suffix not in fitting:
        raise InputError(
            f"A copy keeps its format, so it cannot be named {source.name}. "
            f"End the name in {' or '.join(sorted(fitting))}, or convert the input first."
        )


def _apply(task: Task, content: bytes, message: int | None) -> Outcome:
    task.load()
    return task.apply(content, message, lambda share, stage: None)


class Worker:
    """May be called from any number of threads, and lets in as many as there are cores and memory for.

    With `processes`, the task is applied there.
    """

    def __init__(
        self,
        task: Task,
        destination: Destination | None,
        jobs: int | None = None,
        processes: Executor | None = None,
    ) -> None:
        self._task, self._destination, self._processes = task, destination, processes
        self._free = jobs or task.files_at_once()
        self._turn, self._change = threading.Lock(), threading.Condition()
        self._pixels, self._room = 0, pixels_at_once()
        self.stopped = self.disk_full = False

    def stop(self) -> None:
        """Files that have not begun raise `CancelledError` from now on."""
        with self._change:
            self.stopped = True
            self._change.notify_all()

    def row(self, source: Source, progress: Progress = lambda share, stage: None) -> dict[str, Any]:
        """`path`, and either `error` or the outcome's fields."""
        try:
            fields = self._fields(source, progress)
        except CancelledError:
            raise
        except Exception as error:
            if is_disk_full(error):  # Hours more of work could not be saved either.
                self.disk_full = True
                self.stop()
            fields = {"error": explained(error)}
        good = self._destination and not source.problem and self._destination.good
        if good and not fields.get("ok") and good.holds_ours(source.name):
            fields["earlier_output"] = str(good.path / source.name)
        return {"path": str(source.path), **fields}

    def _fields(self, source: Source, progress: Progress) -> dict[str, Any]:
        if self.stopped:
            raise CancelledError
        content = read(source)

        def work() -> Outcome:
            with self._room_for(content):
                if self._processes:
                    return self._processes.submit(_apply, self._task, content, source.message).result()
                return self._task.apply(content, source.message, progress)

        if self._destination is None:
            return work().fields
        _refuse_other_format(source, content)
        return self._destination.deliver(source, job_of(self._task, content, source.message), work)

    @contextmanager
    def _room_for(self, content: bytes) -> Iterator[None]:
        pixels = 0
        with suppress(InputError):  # The task will say what is wrong with the file.
            pixels = pixel_count(content)
        # One waits at a time, so that a stream of small images cannot starve a large one.
        with self._turn, self._change:
            self._change.wait_for(
                lambda: (
                    self.stopped or (self._free and (not self._pixels or self._pixels + pixels <= self._room))
                )
            )
            if self.stopped:
                raise CancelledError
            self._pixels += pixels
            self._free -= 1
        try:
            yield
        finally:
            with self._change:
                self._pixels -= pixels
                self._free += 1
                self._change.notify_all()
