"""The local path: threads that work through files, whose rows come out in order."""

import queue
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Self

from stitchmark_app.batch.meter import Meter
from stitchmark_app.batch.report import BAD, SKIPPED, state_of
from stitchmark_app.batch.sources import Source
from stitchmark_app.batch.worker import Worker
from stitchmark_app.output import tell

# How far the others may run ahead of a slow file, whose line has to be printed first.
_QUEUED = 256


class Pool:
    """Leaving the `with` block drops the files not yet started. After Ctrl-C, those in progress finish."""

    def __init__(self, worker: Worker, meter: Meter, threads: int) -> None:
        self._worker, self._meter, self._given_up = worker, meter, False
        self._threads = ThreadPoolExecutor(threads)
        self._queue: queue.Queue[Future[dict[str, Any]] | Exception | None] = queue.Queue(_QUEUED)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._worker.stop()
        try:
            if kind is KeyboardInterrupt:
                tell("Finishing the files in progress. Press Ctrl-C again to give them up.")
                self._threads.shutdown(cancel_futures=True)
        finally:
            self._given_up = True
            self._threads.shutdown(cancel_futures=True)
            self._meter.bar.close()

    def rows(self, sources: Iterable[Source]) -> Iterator[dict[str, Any]]:
        # On its own thread, so that a row does not wait for the next line of a slow list.
        threading.Thread(target=self._feed, args=(sources,), daemon=True).start()
        while (next_in_line := self._queue.get()) is not None:
            if isinstance(next_in_line, Exception):
                raise next_in_line
            with suppress(CancelledError):
                yield next_in_line.result()

    def _feed(self, sources: Iterable[Source]) -> None:
        try:
            for index, source in enumerate(sources):
                if self._worker.stopped:
                    break
                self._queue.put(self._threads.submit(self._row, index, source))
        except Exception as error:
            self._queue.put(error)
        else:
            self._queue.put(None)

    def _row(self, index: int, source: Source) -> dict[str, Any]:
        def progress(share: float, stage: str) -> None:
            if self._given_up:
                raise CancelledError
            show(share, stage)

        with self._meter.file(index) as show:
            row = self._worker.row(source, progress)
            if state_of(row) not in (BAD, SKIPPED) and not row.get("copied"):
                show(1, "")
        return row
