"""The pipeline: lines of a list in, and lines of JSON out, with bad files in an output of their own."""

import json
from collections.abc import Iterator
from concurrent.futures import CancelledError
from pathlib import Path

import apache_beam as beam
from apache_beam.utils.shared import Shared

from stitchmark.errors import StitchmarkError
from stitchmark_app.batch.destination import Destination
from stitchmark_app.batch.sources import Source
from stitchmark_app.batch.task import Task
from stitchmark_app.batch.worker import DISK_FULL, Worker
from stitchmark_app.startup import import_tensorflow_quietly

LIST, RESULTS, ERRORS = "list.jsonl", "results", "errors"


def line_of(source: Source) -> str:
    """Workers have working folders of their own, so the path is absolute."""
    return json.dumps([str(source.path.absolute()), str(source.name), source.message, source.problem])


class Apply(beam.DoFn):
    """Saves a file itself, since an image is too large to pass through a runner. A repeat finds it done."""

    def __init__(self, task: Task, out: Path | None) -> None:
        self._task, self._out, self._shared = task, out, Shared()

    def setup(self) -> None:
        # One for all of a process's threads: they share the models, and the limit on pixels in memory.
        self._worker = self._shared.acquire(self._start)

    def _start(self) -> Worker:
        if self._task.tensorflow:
            import_tensorflow_quietly()
        self._task.load()
        return Worker(self._task, None if self._out is None else Destination(self._out))

    def process(self, line: str) -> Iterator[str | beam.pvalue.TaggedOutput]:
        path, name, message, problem = json.loads(line)
        try:
            row = self._worker.row(Source(Path(path), Path(name), message, problem))
        except CancelledError:
            raise StitchmarkError(DISK_FULL) from None
        yield beam.pvalue.TaggedOutput(ERRORS, json.dumps(row)) if "error" in row else json.dumps(row)


def build(pipeline: beam.Pipeline, task: Task, out: Path | None, run_dir: Path) -> None:
    outputs = (
        pipeline
        | "List" >> beam.io.ReadFromText(str(run_dir / LIST))
        # A short list is one bundle, which would leave all workers but one idle.
        | "Spread" >> beam.Reshuffle()
        | "Apply" >> beam.ParDo(Apply(task, out)).with_outputs(ERRORS, main=RESULTS)
    )
    for name in (RESULTS, ERRORS):
        outputs[name] | f"Write {name}" >> beam.io.WriteToText(str(run_dir / name), ".jsonl")
