"""Batches on Apache Beam. Nothing outside this package imports Beam, which is an extra."""

import importlib.util
import logging
from collections.abc import Sequence
from functools import partial

from stitchmark.errors import InputError
from stitchmark_app.batch.running import Runner
from stitchmark_app.storage import Place

# Importing Beam warns about BigQuery, which nothing here uses, in the launcher and in every worker.
logging.root.addFilter(lambda record: not str(record.msg).startswith("apitools not found"))


def beam_runner(name: str, flags: Sequence[str], run_dir: Place | None, jobs: int | None = None) -> Runner:
    """Check Beam's options now, before any file is looked at."""
    if importlib.util.find_spec("apache_beam") is None:
        raise InputError("--runner needs Apache Beam. In the checkout, run: pip install '.[beam]'")
    from stitchmark_app.beam.launching import Launch, rows

    return partial(rows, Launch.of(name, flags, run_dir, jobs))
