"""The pipeline. Its elements are shards of the list: images and rows go through storage, not the runner."""

import logging
from collections.abc import Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners import PipelineState
from apache_beam.utils.shared import Shared

from stitchmark.errors import StitchmarkError
from stitchmark_app.batch.destination import Destination
from stitchmark_app.batch.task import Task
from stitchmark_app.batch.worker import DISK_FULL, Worker
from stitchmark_app.beam.run_folder import RunFolder
from stitchmark_app.startup import quieten_tensorflow
from stitchmark_app.storage import Place


@dataclass(frozen=True)
class Job:
    task: Task
    out: Place | None
    folder: RunFolder


class Apply(beam.DoFn):
    """Safe to repeat, as runners do after losing a worker: what is saved is found done."""

    def __init__(self, job: Job) -> None:
        self._job, self._shared = job, Shared()

    def setup(self) -> None:
        # One for all of a process's threads: they share the models, and the limits on cores and memory.
        self._worker = self._shared.acquire(self._start)

    def _start(self) -> Worker:
        quieten_tensorflow()
        self._job.task.load()
        return Worker(self._job.task, None if self._job.out is None else Destination(self._job.out))

    def process(self, shard: int) -> None:
        folder = self._job.folder
        try:
            folder.write_rows(shard, [self._worker.row(source) for source in folder.sources(shard)])
        except CancelledError:
            raise StitchmarkError(DISK_FULL) from None


def run_pipeline(runner: str, flags: Sequence[str], job: Job, shards: Sequence[int]) -> None:
    """Returns when the shards are finished."""
    logging.getLogger("apache_beam").setLevel(logging.root.getEffectiveLevel())
    pipeline = beam.Pipeline(options=PipelineOptions([*flags, f"--runner={runner}"]))
    pipeline | "Shards" >> beam.Create(shards, reshuffle=True) | "Apply" >> beam.ParDo(Apply(job))
    try:
        state = pipeline.run().wait_until_finish()
    except Exception as error:  # Runners wrap a worker's error, traceback and all, in their own kinds.
        cause = str(error).strip().rpartition("\n")[2]
        raise StitchmarkError(f"The pipeline failed: {cause} Files that it saved are whole.") from error
    if state != PipelineState.DONE:
        raise StitchmarkError(f"The pipeline ended as {state}. The same command does what is left.")
