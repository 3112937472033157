"""The progress bar. It weighs files by their pixels, so that the time left holds for mixed sizes."""

import io
import math
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tqdm import tqdm

from stitchmark.errors import InputError
from stitchmark.imagefile import stored_size
from stitchmark_app.batch.plan import Plan
from stitchmark_app.batch.sources import Source, read
from stitchmark_app.batch.task import Progress, Task
from stitchmark_app.output import tell

# Up to this many files are weighed before the start. In a longer batch, each stands for those that follow it.
_WEIGHED = 200
_KNOWN, _OPEN_ENDED = "{percentage:3.0f}%|{bar}| {desc}, {remaining} left", "{desc} in {elapsed}"
_SECONDS_A_LINE = 30


class _Lines(io.StringIO):
    """For a log or a pipe, in which a bar cannot be redrawn: each drawing becomes a plain line."""

    def write(self, text: str) -> int:
        if text.strip():
            tell(text.strip())
        return len(text)


class Meter:
    """`plan` is empty for a stream, whose end is not known."""

    def __init__(self, task: Task, plan: Plan) -> None:
        self._files, self._done = len(plan), 0
        self._step = max(1, math.ceil(len(plan) / _WEIGHED))
        self._costs = [_cost(task, source) for source in plan.every(self._step)]
        self._lock = threading.Lock()
        terminal = sys.stderr.isatty()
        self.bar = tqdm(
            total=sum(map(self._cost_at, range(len(plan)))) or None,
            bar_format=(_KNOWN if terminal else _KNOWN.replace("|{bar}|", ",")) if plan else _OPEN_ENDED,
            file=sys.stderr if terminal else _Lines(),
            smoothing=0,
            miniters=0,
            mininterval=0.1 if terminal else _SECONDS_A_LINE,
            delay=0 if terminal else _SECONDS_A_LINE,
            position=None if terminal else 0,
            leave=False,
        )

    @contextmanager
    def file(self, index: int) -> Iterator[Progress]:
        """A file that never reports a share of 1 took no work, and would make the time left too short."""
        cost, reached = self._cost_at(index), 0.0

        def progress(share: float, stage: str) -> None:
            nonlocal reached
            self._move(cost * (share - reached), stage)
            reached = share

        try:
            yield progress
        finally:
            with self._lock:
                self._done += 1
                if self.bar.total:
                    self.bar.total -= cost * (1 - reached)
            self._move(0, "")

    def _move(self, cost: float, stage: str) -> None:
        with self._lock:
            count = f"{self._done} of {self._files}" if self._files else self._done
            self.bar.desc = f"{count} files" + (stage and f", {stage}")
            self.bar.update(min(cost, (self.bar.total or math.inf) - self.bar.n))

    def _cost_at(self, index: int) -> float:
        return self._costs[index // self._step] if self._costs else 1


def _cost(task: Task, source: Source) -> float:
    if not isinstance(source.path, Path):  # Not worth a download.
        return 1
    try:
        return task.cost(*stored_size(read(source)))
    except InputError, OSError:  # The batch reports it.
        return task.cost(1, 1)
