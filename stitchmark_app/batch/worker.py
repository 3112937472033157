"""One process's way from a file to its row of results, on the local path and on Beam alike."""

import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any

from stitchmark.errors import InputError
from stitchmark.imagefile import pixel_count
from stitchmark_app.batch.destination import Destination, is_disk_full, job_of
from stitchmark_app.batch.report import explained
from stitchmark_app.batch.sources import Source, read
from stitchmark_app.batch.task import Outcome, Progress, Task

# Images run side by side while together they stay below this. A larger one runs alone.
PIXELS_AT_ONCE = 64_000_000
DISK_FULL = "The disk is full. Make room, and run the same command again to do the rest."


class Worker:
    """May be called from any number of threads, and lets in as many as there is memory for."""

    def __init__(self, task: Task, destination: Destination | None) -> None:
        self._task, self._destination = task, destination
        self._turn, self._change = threading.Lock(), threading.Condition()
        self._pixels = 0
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
                return self._task.apply(content, source.message, progress)

        if self._destination is None:
            return work().fields
        return self._destination.deliver(source, job_of(self._task, content, source.message), work)

    @contextmanager
    def _room_for(self, content: bytes) -> Iterator[None]:
        pixels = 0
        with suppress(InputError):  # The task will say what is wrong with the file.
            pixels = PIXELS_AT_ONCE if self._task.one_at_a_time else pixel_count(content)
        # One waits at a time, so that a stream of small images cannot starve a large one.
        with self._turn, self._change:
            self._change.wait_for(
                lambda: self.stopped or not self._pixels or self._pixels + pixels <= PIXELS_AT_ONCE
            )
            if self.stopped:
                raise CancelledError
            self._pixels += pixels
        try:
            yield
        finally:
            with self._change:
                self._pixels -= pixels
                self._change.notify_all()
