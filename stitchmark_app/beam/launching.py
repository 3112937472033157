"""Hand a batch to a Beam runner, and pass its rows on as they come."""

import argparse
import tempfile
import threading
import time
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, BrokenExecutor, Future, wait
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from apache_beam.options.pipeline_options import DirectOptions, PipelineOptions
from apache_beam.runners import create_runner

from stitchmark.errors import InputError, StitchmarkError
from stitchmark_app.batch.running import Row
from stitchmark_app.batch.sources import Source
from stitchmark_app.batch.task import Task
from stitchmark_app.beam.pipeline import Job, run_pipeline
from stitchmark_app.beam.run_folder import RunFolder
from stitchmark_app.output import tell
from stitchmark_app.startup import cores, worker_processes
from stitchmark_app.storage import Place

_LOCAL_RUNNERS = ("direct", "directrunner", "fnapirunner", "switchingdirectrunner")
_IN_ONE_PROCESS = ("--direct_running_mode=in_memory", "--direct_num_workers=1")
_FRUITLESS_STARTS = 3


@dataclass(frozen=True)
class Launch:
    """`workers` is the number of local processes, or None for as many as the task has room for."""

    runner: str
    flags: Sequence[str]
    run_dir: Place | None
    workers: int | None

    @classmethod
    def of(cls, runner: str, flags: Sequence[str], run_dir: Place | None, jobs: int | None) -> Launch:
        if runner.lower() in _LOCAL_RUNNERS:
            _refuse_unknown(flags)  # Other runners define options of their own, which Beam passes on.
            workers = (
                PipelineOptions(["--direct_num_workers=-1", *flags]).view_as(DirectOptions).direct_num_workers
            )
            return cls(runner, flags, run_dir, jobs if workers < 0 else workers or cores())
        try:
            create_runner(runner)
        except (ValueError, ImportError, AttributeError) as error:
            raise InputError(f"Beam cannot use the runner {runner}: {error}") from error
        if not run_dir:
            raise InputError(f"{runner} needs --run-dir: a folder that all its workers can reach.")
        return cls(runner, flags, run_dir, None)

    def started(self, job: Job, shards: list[int]) -> AbstractContextManager[list[Future[None]]]:
        return (self._here if self.runner.lower() in _LOCAL_RUNNERS else self._elsewhere)(job, shards)

    @contextmanager
    def _here(self, job: Job, shards: list[int]) -> Iterator[list[Future[None]]]:
        """Each process runs the pipeline over its share, in Beam's in-memory mode, which opens no port.

        Beam's own worker processes are served on every network interface, without authentication and with
        no option against it. Its DirectRunner also tries to download a program, Prism.
        """
        count, flags = (
            min(len(shards), self.workers or job.task.files_at_once()),
            [*self.flags, *_IN_ONE_PROCESS],
        )
        with worker_processes(count) as processes:
            try:
                yield [
                    processes.submit(run_pipeline, "FnApiRunner", flags, job, shards[n::count])
                    for n in range(count)
                ]
            finally:
                processes.terminate_workers()

    @contextmanager
    def _elsewhere(self, job: Job, shards: list[int]) -> Iterator[list[Future[None]]]:
        def run() -> None:
            try:
                ended.set_result(run_pipeline(self.runner, self.flags, job, shards))  # type: ignore[func-returns-value]
            except Exception as error:
                ended.set_exception(error)

        ended: Future[None] = Future()
        threading.Thread(target=run, daemon=True).start()  # Ctrl-C must not wait for a cluster.
        yield [ended]


def _refuse_unknown(flags: Sequence[str]) -> None:
    """Beam would only warn, and a mistyped `--message` would leave a whole library without it."""
    parsers: list[argparse.ArgumentParser] = []
    PipelineOptions([]).get_all_options(add_extra_args_fn=parsers.append)
    if unknown := parsers[0].parse_known_args(flags)[1]:
        raise InputError(f"Neither stitchmark nor Beam knows the option {' '.join(unknown)}.")


def rows(launch: Launch, task: Task, sources: Iterable[Source], out: Place | None) -> Generator[Row]:
    with ExitStack() as stack:
        folder = RunFolder.next_in(launch.run_dir or Path(stack.enter_context(tempfile.TemporaryDirectory())))
        job, left = Job(task, out and out.absolute(), folder), set(range(folder.write_list(sources)))
        fruitless = 0
        while left:
            before = len(left)
            try:
                with launch.started(job, sorted(left)) as pipelines:
                    yield from _as_finished(folder, left, pipelines)
            except BrokenExecutor:
                fruitless = fruitless + 1 if len(left) == before else 0
                if fruitless == _FRUITLESS_STARTS:
                    raise StitchmarkError(
                        "The workers keep dying, as they do when memory runs out. Lower --jobs, and the same "
                        "command does what is left."
                    ) from None
                tell("A worker died. Starting again with what is left.")


def _as_finished(folder: RunFolder, left: set[int], pipelines: list[Future[None]]) -> Iterator[Row]:
    """Takes each finished shard out of `left`."""
    pause, running = 0.2, True
    while running:
        ended, still = wait(pipelines, pause, FIRST_EXCEPTION)
        running = bool(still) and not any(pipeline.exception() for pipeline in ended)
        began = time.monotonic()
        finished = folder.finished()
        pause = max(0.2, 20 * (time.monotonic() - began))  # Looking takes longer as the folder fills.
        for shard in sorted(left & finished.keys()):
            left.remove(shard)
            yield from folder.rows(shard, finished[shard])
    for pipeline in ended:
        pipeline.result()
    if left:
        raise StitchmarkError(f"The workers' results are not in {folder.place}. Can they all reach it?")
