"""Threads that work through files, with a limit on the pixels in memory and a progress bar."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Self, TypeVar

from tqdm import tqdm

from stitchmark.errors import InputError
from stitchmark.imagefile import pixel_count, read_content
from stitchmark_app.batch.sources import Source
from stitchmark_app.output import tell

T = TypeVar("T")

# Images run side by side while together they stay below this. A larger one runs alone.
PIXELS_AT_ONCE = 64_000_000
_MAX_DEFAULT_WORKERS = 8
# How far the others may run ahead of a slow file, whose line has to be printed first.
_QUEUED = 256


def read(source: Source) -> bytes:
    if not source.path.is_file():  # Reading a pipe would never end.
        raise InputError("This is not a regular file, or is a link to one that is gone.")
    return read_content(source.path)


class Pool:
    """Leaving the `with` block drops the files not yet started, and waits for those that are."""

    def __init__(self, sources: Sequence[Source], workers: int | None) -> None:
        if workers is not None and workers < 1:
            raise InputError(f"At least one worker is needed, but got {workers}.")
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self._sources = sources
        self._threads = ThreadPoolExecutor(workers or min(cores, _MAX_DEFAULT_WORKERS))
        self._bar = tqdm(total=len(sources), unit="file", file=sys.stderr, smoothing=0, delay=1, leave=False)
        self._turn, self._change = threading.Lock(), threading.Condition()
        self._pixels, self._stopped = 0, False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.stop()
        if kind is KeyboardInterrupt:
            tell("Finishing the files in progress. Press Ctrl-C again to give them up.")
        self._threads.shutdown(cancel_futures=True)
        self._bar.close()

    def stop(self) -> None:
        """From now on `run` raises `CancelledError`."""
        with self._change:
            self._stopped = True
            self._change.notify_all()

    def map(self, task: Callable[[Source], T]) -> Iterator[tuple[Source, T | Exception]]:
        """Each source in order, with what `task` returned or raised."""

        def attempt(source: Source) -> T | Exception:
            try:
                return task(source)
            except Exception as error:
                # Tracebacks would keep the image's arrays alive while the result waits for its turn.
                error.__cause__ = error.__context__ = None
                return error.with_traceback(None)
            finally:
                with self._change:
                    self._bar.update()

        queue: deque[tuple[Source, Future[T | Exception]]] = deque()
        for index, source in enumerate(self._sources, 1):
            queue.append((source, self._threads.submit(attempt, source)))
            while len(queue) > (_QUEUED if index < len(self._sources) else 0):
                oldest, future = queue.popleft()
                yield oldest, future.result()

    def discount(self) -> None:
        """Take the current file off the bar: one that needs no work would make the time left too short."""
        with self._change:
            self._bar.total -= 1
            self._bar.n -= 1

    def run(self, function: Callable[[bytes], T], content: bytes) -> T:
        """Call `function` once there is room in memory for the image."""
        pixels = 0
        with suppress(InputError):  # `function` will say what is wrong with the file.
            pixels = pixel_count(content)
        # One waits at a time, so that a stream of small images cannot starve a large one.
        with self._turn, self._change:
            self._change.wait_for(
                lambda: self._stopped or not self._pixels or self._pixels + pixels <= PIXELS_AT_ONCE
            )
            if self._stopped:
                raise CancelledError
            self._pixels += pixels
        try:
            return function(content)
        finally:
            with self._change:
                self._pixels -= pixels
                self._change.notify_all()
