"""The thread that works through the queue. It belongs to the program, so closing the tab does not stop it."""

import itertools
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError
from contextlib import suppress
from pathlib import Path
from typing import Any

from cloak.settings import Settings
from stitchmark.errors import InputError
from stitchmark.imagefile import read_pixels
from stitchmark_app.batch import Task
from stitchmark_app.batch.destination import Destination, job_of
from stitchmark_app.batch.report import explained
from stitchmark_app.batch.sources import Source
from stitchmark_app.batch.worker import DISK_FULL, Worker
from stitchmark_app.commands.cloak import STYLE_RECORD
from stitchmark_app.commands.protect import ProtectTask
from stitchmark_app.startup import import_tensorflow_quietly
from stitchmark_app.ui.pace import guessed_pace
from stitchmark_app.ui.state import Work
from stitchmark_app.ui.studio import Studio

_WORKS_COMPARED = 24
# From this share of the first work on, its own speed says more than the guess.
_TELLING_SHARE = 0.2


def protecting(studio: Studio) -> Task:
    import_tensorflow_quietly()
    import cloak

    choices, works = studio.state.choices, studio.state.works
    sample = (
        read_pixels(studio.originals.path(work)) for work in works[:: 1 + len(works) // _WORKS_COMPARED]
    )
    style = cloak.portfolio_style(choices.folder / STYLE_RECORD, sample)
    return ProtectTask(style, choices.cloak_options, studio.keyring.file)


class Protector(threading.Thread):
    """`current` is the work in hand, with its `share` and `stage`. `problem` is what stopped the queue."""

    def __init__(self, studio: Studio, make_task: Callable[[Studio], Task] = protecting) -> None:
        super().__init__(daemon=True)
        self._studio, self._make_task = studio, make_task
        self.current: Work | None = None
        self.share, self.stage, self.problem = 0.0, "", ""

    def seconds_for(self, works: Iterable[Work]) -> float:
        left = (self._cost(work) * (1 - self.share if work is self.current else 1) for work in works)
        return sum(left) * (self._studio.state.pace or guessed_pace())

    def run(self) -> None:
        studio = self._studio
        while True:
            with studio.changed:
                self.current = work = studio.changed.wait_for(lambda: studio.queue)[0]
                self.share, self.stage, self.problem, recipe = 0, "getting ready", "", studio.recipe
            try:
                with suppress(CancelledError):
                    row = self._protect(work, recipe)
                    with studio.changing():
                        work.row, work.made_with = row, recipe
                        work.queued &= recipe != studio.recipe
            except Exception as error:  # No download, no room, no right to write: the rest would fail too.
                self.problem = explained(error)
                with suppress(OSError):
                    studio.cancel()
            self.current = None

    def _protect(self, work: Work, recipe: tuple[Any, str]) -> dict[str, Any]:
        studio, destination = self._studio, Destination(recipe[0].folder)

        def progress(share: float, stage: str) -> None:
            # After a cancel, the same work may already be queued again with other choices.
            if not work.queued or recipe != studio.recipe:
                raise CancelledError
            self.share, self.stage = share, stage
            if share >= _TELLING_SHARE:
                studio.state.pace = (time.monotonic() - began) / (share * self._cost(work))

        with destination.locked():
            task = self._make_task(studio)
            task.load()
            destination.sweep(Path())
            original, worker, began = studio.originals.path(work), Worker(task, destination), time.monotonic()
            progress(0, "starting")
            name = self._claim_name(work, destination, job_of(task, original.read_bytes(), None))
            row = worker.row(Source(original, name), progress)
        if worker.disk_full:
            raise InputError(DISK_FULL.replace("run the same command", "start"))
        return row

    def _claim_name(self, work: Work, destination: Destination, job: str) -> Path:
        """Two pictures may have one name, and neither's result may replace the other's."""
        folder, wanted = destination.good, Path(work.name)
        if work.place and work.place.parent == folder.path:
            return Path(work.place.name)
        with self._studio.changing() as state:
            taken = {str(other.place).casefold() for other in state.works}
            for number in itertools.count(1):
                name = wanted if number == 1 else wanted.with_stem(f"{wanted.stem} ({number})")
                free = not any((place / name).exists() for place in destination.folders)
                ours = folder.holds_ours(name) and folder.has_done(name, job)
                if (free or ours) and str(folder.path / name).casefold() not in taken:
                    break
            work.place, work.row, work.made_with = folder.path / name, {}, None
        return name

    def _cost(self, work: Work) -> float:
        return sum(Settings(**self._studio.state.choices.cloak_options).costs(*work.size).values())
