"""A whole batch: find the files, refuse what would lose one, work through them, and report."""

import itertools
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stitchmark.errors import InputError
from stitchmark_app import output
from stitchmark_app.batch.destination import Destination
from stitchmark_app.batch.listing import is_stream, listed
from stitchmark_app.batch.meter import Meter
from stitchmark_app.batch.plan import Plan
from stitchmark_app.batch.pool import Pool
from stitchmark_app.batch.report import show, state_of
from stitchmark_app.batch.sources import Source, search
from stitchmark_app.batch.task import Task
from stitchmark_app.batch.worker import DISK_FULL, Worker
from stitchmark_app.startup import worker_processes
from stitchmark_app.storage import Place

type Row = Mapping[str, Any]
# Does the work somewhere else than in this process, and gives the rows.
type Runner = Callable[[Task, Iterable[Source], Place | None], Generator[Row]]

# A process takes about as long to start as this many files take to search.
_FILES_A_PROCESS = 8
_TRANSFERS = 8


@dataclass(frozen=True)
class Inputs:
    """Files and folders, or else a list. `message` is for each file that has none of its own."""

    paths: Sequence[Place] = ()
    listing: Place | None = None
    message: int | None = None

    @property
    def is_stream(self) -> bool:
        return self.listing is not None and is_stream(self.listing)

    def sources(self, destination: Destination | None) -> Iterator[Source]:
        leave_out = destination.holds_outputs if destination else lambda folder: False
        for source in listed(self.listing) if self.listing else search(self.paths, leave_out):
            yield source if source.message is not None else source._replace(message=self.message)


def run(
    task: Task,
    inputs: Inputs,
    out: Place | None,
    *,
    as_json: bool,
    jobs: int | None = None,
    runner: Runner | None = None,
    on_row: Callable[[Row], None] | None = None,
) -> Counter[str]:
    """Print a line for each file, and return how many ended in each of `report`'s states.

    With `out`, each outcome is saved below it, and what is already there is not done again.
    """
    destination = None if out is None else Destination(out)
    plan = Plan(destination.folders if destination else [], task.check_name)
    sources: Iterable[Source] = plan
    if inputs.is_stream:
        sources = plan.stream(inputs.sources(destination))
    else:
        plan.fill(inputs.sources(destination))
    counts: Counter[str] = Counter()
    with ExitStack() as stack:
        if destination:
            stack.enter_context(destination.locked())
            sources = _sweeping(sources, plan, destination)
        if runner:
            rows: Iterator[Row] = stack.enter_context(closing(runner(task, sources, out)))
        else:
            rows = _work_here(task, sources, plan, destination, jobs or task.files_at_once(), stack)
        for row in rows:
            counts[state_of(row)] += 1
            show(row, task, as_json=as_json)
            if on_row:
                on_row(row)
            elif output.unread.is_set() and not destination:  # The rest would be for nobody.
                break
    if not counts:
        raise InputError(f"The list {inputs.listing} names no files.")
    if destination:
        output.tell(", ".join(f"{count} {state}" for state, count in counts.items()) + ".")
    return counts


def _work_here(
    task: Task,
    sources: Iterable[Source],
    plan: Plan,
    destination: Destination | None,
    jobs: int,
    stack: ExitStack,
) -> Iterator[Row]:
    task.load()
    processes = None
    if task.holds_gil and (count := min(jobs, len(plan) // _FILES_A_PROCESS if plan else jobs)) > 1:
        jobs, processes = count, stack.enter_context(worker_processes(count))
    places = [
        *(source.path for source in itertools.islice(plan, 1)),
        *(destination.folders if destination else ()),
    ]
    # While some threads wait for a bucket or for a process, others have the next files ready.
    spare = (processes is not None) + _TRANSFERS * any(not isinstance(place, Path) for place in places)
    worker = Worker(task, destination, jobs, processes)
    yield from stack.enter_context(Pool(worker, Meter(task, plan), jobs + spare)).rows(sources)
    if worker.disk_full:
        output.tell(DISK_FULL)


def _sweeping(sources: Iterable[Source], plan: Plan, destination: Destination) -> Iterator[Source]:
    for source in sources:
        if not source.problem and plan.first_visit(source.name.parent):
            destination.sweep(source.name.parent)
        yield source
