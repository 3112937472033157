"""A whole batch: find the files, refuse what would lose one, work through them, and report."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stitchmark.errors import InputError
from stitchmark_app.batch.destination import Destination
from stitchmark_app.batch.listing import is_stream, listed
from stitchmark_app.batch.meter import Meter
from stitchmark_app.batch.plan import Plan
from stitchmark_app.batch.pool import Pool, cores
from stitchmark_app.batch.report import show_all
from stitchmark_app.batch.sources import Source, search
from stitchmark_app.batch.task import Task
from stitchmark_app.batch.worker import DISK_FULL, Worker
from stitchmark_app.output import tell

# Does the work somewhere else than in this process, and gives the rows.
Runner = Callable[[Task, Iterable[Source], Path | None], Iterable[Mapping[str, Any]]]


@dataclass(frozen=True)
class Inputs:
    """Files and folders, or else a list. `message` is for each file that has none of its own."""

    paths: Sequence[Path] = ()
    listing: Path | None = None
    message: int | None = None

    def sources(self, leave_out: Callable[[Path], bool]) -> Iterator[Source]:
        for source in listed(self.listing) if self.listing else search(self.paths, leave_out):
            yield source if source.message is not None else source._replace(message=self.message)


def run(
    task: Task,
    inputs: Inputs,
    out: Path | None,
    *,
    as_json: bool,
    threads: int | None = None,
    runner: Runner | None = None,
) -> Counter[str]:
    """Print a line for each file, and return how many ended in each of `report`'s states.

    With `out`, each outcome is saved below it, and what is already there is not done again.
    """
    destination = None if out is None else Destination(out)
    plan = Plan(destination.folders if destination else [])
    sources: Iterable[Source] = inputs.sources(destination.holds_outputs if destination else lambda _: False)
    if inputs.listing and is_stream(inputs.listing):
        sources = plan.stream(sources)
    else:
        plan.fill(sources)
        sources = plan
    worker = Worker(task, destination)
    with destination.locked() if destination else nullcontext():
        if destination:
            sources = _sweeping(sources, plan, destination)
        if runner:
            counts = show_all(runner(task, sources, out), task, as_json=as_json)
        else:
            task.load()
            with Pool(worker, Meter(task, plan), threads or (1 if task.one_at_a_time else cores())) as pool:
                counts = show_all(pool.rows(sources), task, as_json=as_json)
    if not counts:
        raise InputError(f"The list {inputs.listing} names no files.")
    if destination:
        tell(", ".join(f"{count} {state}" for state, count in counts.items()) + ".")
    if worker.disk_full:
        tell(DISK_FULL)
    return counts


def _sweeping(sources: Iterable[Source], plan: Plan, destination: Destination) -> Iterator[Source]:
    for source in sources:
        if not source.problem and plan.first_visit(source.name.parent):
            destination.sweep(source.name.parent)
        yield source
