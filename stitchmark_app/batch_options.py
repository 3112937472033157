"""From the options of `mark`, `detect`, `cloak` and `protect` to the batch that they ask for."""

import argparse
import contextlib
import io
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from stitchmark.errors import InputError
from stitchmark_app import batch, options, storage
from stitchmark_app.batch.destination import Destination
from stitchmark_app.batch.plan import Plan
from stitchmark_app.batch.running import Row
from stitchmark_app.beam import beam_runner


def add_marking_options(parser: argparse.ArgumentParser, copies: str) -> None:
    parser.add_argument("--secret", required=True, type=Path, help="a file from `stitchmark keygen`")
    options.add_out(parser, copies)
    parser.add_argument("--message", type=options.message_number, metavar="NUMBER", help="64 bits to carry")


def check_batch_options(args: argparse.Namespace) -> None:
    if bool(args.paths) == bool(args.list):
        raise InputError("Name the images either as PATH or with --list.")
    if args.run_dir and not args.runner:
        raise InputError("--run-dir is for a run on Beam. Add --runner, or leave it out.")
    if args.run_dir and "out" in args and storage.is_inside(args.run_dir, args.out):
        raise InputError(
            "--run-dir holds paths and messages, so it must stay out of the folder that you publish."
        )
    if args.list and getattr(args, "report", None):
        raise InputError("A report is made from files and folders. Name them as PATH, and not with --list.")
    if args.list and getattr(args, "style", "") is None and "cloak" in getattr(args, "layers", ["cloak"]):
        raise InputError(
            "A list is read as it comes, so no style can be chosen from it. Name one with --style."
        )


def _inputs(args: argparse.Namespace) -> batch.Inputs:
    check_batch_options(args)
    return batch.Inputs(args.paths, args.list, getattr(args, "message", None))


def planned(args: argparse.Namespace) -> Plan:
    """The batch's files, for a look before or after the run. It refuses what the run would refuse.

    A list that comes through a pipe can be read only once, so its plan is empty.
    """
    inputs, destination = _inputs(args), Destination(args.out)
    plan = Plan(destination.folders)
    if not inputs.is_stream:
        with contextlib.redirect_stderr(io.StringIO()):  # The run says what it leaves out.
            plan.fill(inputs.sources(destination))
    return plan


def run_batch(
    task: batch.Task, args: argparse.Namespace, on_row: Callable[[Row], None] | None = None
) -> Counter[str]:
    """`on_row` is called in this process with each file's result."""
    inputs, out = _inputs(args), getattr(args, "out", None)
    runner = beam_runner(args.runner, args.beam_options, args.run_dir, args.jobs) if args.runner else None
    return batch.run(task, inputs, out, as_json=args.json, jobs=args.jobs, runner=runner, on_row=on_row)
