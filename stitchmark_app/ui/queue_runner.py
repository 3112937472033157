"""The thread that works through the queue. It belongs to the program, so closing the tab does not stop it."""

import itertools
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

import cloak
from stitchmark.atomic import write_file
from stitchmark.errors import InputError
from stitchmark.imagefile import read_pixels
from stitchmark_app.batch import Outcome, Progress, Task
from stitchmark_app.batch.destination import Destination, job_of
from stitchmark_app.batch.sources import Source
from stitchmark_app.batch.worker import Worker
from stitchmark_app.commands.cloak import STYLE_RECORD
from stitchmark_app.commands.protect import ProtectTask
from stitchmark_app.publishing import Publishing
from stitchmark_app.ui.pace import cost, guessed_pace
from stitchmark_app.ui.portfolio import Portfolio
from stitchmark_app.ui.state import Choices, Result, Work
from stitchmark_app.ui.wording import DISK_FULL, plainly

_WORKS_COMPARED = 24
# From this share of the first work on, its own speed says more than the guess.
_TELLING_SHARE = 0.2

type TaskMaker = Callable[[Portfolio, Choices], Task]


def protect_task(portfolio: Portfolio, choices: Choices) -> Task:
    style, keyring, works = None, portfolio.keyring, portfolio.state.works
    if choices.cloak:
        sample = map(portfolio.originals.path, works[:: 1 + len(works) // _WORKS_COMPARED])
        style = cloak.portfolio_style(choices.folder / STYLE_RECORD, map(read_pixels, sample))
    identity = keyring.identity(choices.signer) if choices.signer else None
    publishing = Publishing(keep_location=choices.keep_location, identity=identity)
    return ProtectTask(style, choices.cloak_options, keyring.file, choices.layers, publishing=publishing)


class QueueRunner(threading.Thread):
    """`current` is the work in hand, with its `share` and `stage`. `problem` is what stopped the queue."""

    def __init__(self, portfolio: Portfolio, make_task: TaskMaker = protect_task) -> None:
        super().__init__(daemon=True)
        self._portfolio, self._make_task = portfolio, make_task
        self.current: Work | None = None
        self.share, self.stage, self.problem = 0.0, "", ""

    def seconds_for(self, works: Iterable[Work]) -> float:
        state = self._portfolio.state
        left = sum(
            cost(work, state.choices) * (1 - self.share if work is self.current else 1)
            for work in works
            if not self._portfolio.reusable(work)
        )
        return left * (state.paces.get(state.choices.cloak) or guessed_pace(state.choices))

    def run(self) -> None:
        portfolio = self._portfolio
        while True:
            with portfolio.changed:
                self.current = work = portfolio.changed.wait_for(lambda: portfolio.queue)[0]
                self.share, self.stage, self.problem = 0, "starting", ""
            try:
                with suppress(CancelledError):
                    self._do(work)
            except Exception as error:  # No download, no room, no right to write: the rest would fail too.
                self.problem = plainly(error)
                with suppress(OSError):
                    portfolio.cancel()
            self.current = None

    def _do(self, work: Work) -> None:
        portfolio = self._portfolio
        choices, key = portfolio.state.choices, portfolio.keyring.file.fingerprint

        def wanted() -> bool:
            # After a cancel, the same work may already be queued again with other choices.
            return (choices, key) == (portfolio.state.choices, portfolio.keyring.file.fingerprint)

        def progress(share: float, stage: str) -> None:
            if not (work.queued and wanted()):
                raise CancelledError
            self.share, self.stage = share, stage

        destination = Destination(choices.folder)
        with destination.locked():
            destination.sweep(Path())
            self._carry_style(choices)
            if earlier := portfolio.reusable(work):
                tried = self._copy(work, earlier, destination)
            else:
                task = self._loaded_task(choices, progress)
                job = job_of(task, portfolio.originals.path(work).read_bytes(), None)
                source = Source(portfolio.originals.path(work), self._claim_name(work, destination, job))
                row = self._timed_row(work, Worker(task, destination), source, progress)
                tried = Result(row=row, choices=choices, key=key, job=job)
        with portfolio.changing():
            work.result, work.failure = (tried, None) if tried.row.get("ok") else (work.result, tried)
            if wanted():
                work.queued = None

    def _loaded_task(self, choices: Choices, progress: Progress) -> Task:
        """On a thread of its own, so that Cancel also ends the wait for a download that hangs."""

        def load() -> Task:
            task = self._make_task(self._portfolio, choices)
            task.load()
            return task

        pool = ThreadPoolExecutor(1)
        loading = pool.submit(load)
        pool.shutdown(wait=False)
        while wait([loading], 0.2).not_done:
            progress(0, "loading" if choices.cloak else "starting")
        return loading.result()

    def _timed_row(self, work: Work, worker: Worker, source: Source, progress: Progress) -> dict[str, object]:
        with self._portfolio.changing() as state:
            state.unused_key = None if state.choices.mark else state.unused_key
        choices, began = state.choices, time.monotonic()

        def timed(share: float, stage: str) -> None:
            progress(share, stage)
            if share >= _TELLING_SHARE:
                state.paces[choices.cloak] = (time.monotonic() - began) / (share * cost(work, choices))

        progress(0, "working")
        row = worker.row(source, timed)
        if worker.disk_full:
            raise InputError(DISK_FULL)
        if row.get("ok") and not row.get("skipped") and not row.get("copied"):
            state.paces[choices.cloak] = (time.monotonic() - began) / cost(work, choices)
        return row

    def _copy(self, work: Work, earlier: Result, destination: Destination) -> Result:
        content, job = self._portfolio.saved(earlier), earlier.job or work.id
        source = Source(Path(), self._claim_name(work, destination, job))
        row = earlier.row | {
            "output": destination.deliver(source, job, lambda: Outcome(content, {}))["output"]
        }
        choices = earlier.choices.model_copy(update={"folder": self._portfolio.state.choices.folder})
        return earlier.model_copy(update={"row": row, "choices": choices})

    def _carry_style(self, choices: Choices) -> None:
        """A portfolio keeps its one target style when it moves to another folder."""
        record = choices.folder / STYLE_RECORD
        for work in self._portfolio.state.works:
            if record.exists():
                return
            if work.result and (earlier := work.result.choices.folder / STYLE_RECORD).exists():
                write_file(record, earlier.read_bytes())

    def _claim_name(self, work: Work, destination: Destination, job: str) -> Path:
        """Two pictures may have one name, and neither's result may replace the other's."""
        folder, wanted = self._portfolio.state.choices.folder, Path(work.name)
        for own in (work.result and work.result.path, work.place):
            usable = own and (not own.exists() or destination.good.holds_ours(Path(own.name)))
            if own and own.parent == folder and usable:
                return Path(own.name)
        with self._portfolio.changing() as state:
            places = (place for w in state.works for place in (w.place, w.result and w.result.path))
            taken = {str(place).casefold() for place in places}
            for number in itertools.count(1):
                name = wanted if number == 1 else wanted.with_stem(f"{wanted.stem} ({number})")
                free = not any((place / name).exists() for place in destination.folders)
                ours = destination.good.holds_ours(name) and destination.good.has_done(name, job)
                if (free or ours) and str(folder / name).casefold() not in taken:
                    break
            work.place = folder / name
        return name
