"""Hand a batch to a Beam runner, wait for it, and read its rows."""

import argparse
import json
import logging
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners import PipelineRunner, PipelineState, create_runner

from stitchmark.atomic import refuse_existing
from stitchmark.errors import InputError, StitchmarkError
from stitchmark_app.batch.pool import cores
from stitchmark_app.batch.sources import Source
from stitchmark_app.batch.task import Task
from stitchmark_app.beam.loopback import on_loopback_only
from stitchmark_app.beam.pipeline import ERRORS, LIST, RESULTS, build, line_of

# Beam's own DirectRunner first tries to download a program, Prism. This is the runner it falls back on.
_DIRECT = {"direct": "FnApiRunner", "directrunner": "FnApiRunner", "fnapirunner": "FnApiRunner"}


@dataclass(frozen=True)
class Launch:
    runner: PipelineRunner
    options: PipelineOptions
    run_dir: Path | None
    local: bool

    @classmethod
    def of(cls, name: str, flags: Sequence[str], run_dir: Path | None) -> Launch:
        direct = _DIRECT.get(name.lower())
        try:
            runner = create_runner(direct or name)
        except (ValueError, ImportError, AttributeError) as error:
            raise InputError(f"Beam cannot use the runner {name}: {error}") from error
        if not direct and not run_dir:
            raise InputError(f"{name} needs --run-dir: a new folder that all its workers can reach.")
        if run_dir:
            refuse_existing(run_dir)
        defaults = ["--direct_running_mode=multi_processing", f"--direct_num_workers={cores()}"]
        if direct and not logging.root.isEnabledFor(logging.DEBUG):  # It would all land in the terminal.
            defaults += ["--default_sdk_harness_log_level=WARNING"]
            logging.getLogger("apache_beam").setLevel(logging.WARNING)
        options = PipelineOptions([*(defaults if direct else []), *flags], runner=direct or name)
        if direct:  # Other runners define options of their own, which Beam passes on unchecked.
            _refuse_unknown(flags)
        return cls(runner, options, run_dir, bool(direct))


def _refuse_unknown(flags: Sequence[str]) -> None:
    """Beam would only warn, and a mistyped `--message` would leave a whole library without it."""
    parsers: list[argparse.ArgumentParser] = []
    PipelineOptions([]).get_all_options(add_extra_args_fn=parsers.append)
    if unknown := parsers[0].parse_known_args(flags)[1]:
        raise InputError(f"Neither stitchmark nor Beam knows the option {' '.join(unknown)}.")


def rows(launch: Launch, task: Task, sources: Iterable[Source], out: Path | None) -> Iterator[dict[str, Any]]:
    with nullcontext(launch.run_dir) if launch.run_dir else tempfile.TemporaryDirectory() as place:
        run_dir = Path(place).absolute()
        run_dir.mkdir(parents=True, exist_ok=True)
        with (run_dir / LIST).open("w") as listing:
            listing.writelines(f"{line_of(source)}\n" for source in sources)
        pipeline = beam.Pipeline(launch.runner, launch.options)
        build(pipeline, task, out and out.absolute(), run_dir)
        try:
            with on_loopback_only() if launch.local else nullcontext():
                state = pipeline.run().wait_until_finish()
        except Exception as error:  # Runners wrap a worker's error, traceback and all, in their own kinds.
            cause = str(error).strip().rpartition("\n")[2]
            raise StitchmarkError(f"The pipeline failed: {cause} Files that it saved are whole.") from error
        if state != PipelineState.DONE:
            raise StitchmarkError(f"The pipeline ended as {state}. The same command does what is left.")
        for name in (RESULTS, ERRORS):
            for shard in sorted(run_dir.glob(f"{name}-*.jsonl")):
                with shard.open() as lines:
                    yield from map(json.loads, lines)
