"""From the options of `mark`, `detect`, `cloak` and `protect` to the batch that they ask for."""

import argparse
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from stitchmark.errors import InputError
from stitchmark_app import options

if TYPE_CHECKING:
    from stitchmark_app.batch import Task


def add_marking_options(parser: argparse.ArgumentParser, copies: str) -> None:
    parser.add_argument("--secret", required=True, type=Path, help="a file from `stitchmark keygen`")
    parser.add_argument(
        "--out", required=True, type=Path, metavar="DIR", help=f"the folder for {copies} copies"
    )
    parser.add_argument("--message", type=options.message_number, metavar="NUMBER", help="32 bits to carry")


def check_batch_options(args: argparse.Namespace) -> None:
    if bool(args.paths) == bool(args.list):
        raise InputError("Name the images either as PATH or with --list.")
    if args.run_dir and not args.runner:
        raise InputError("--run-dir is for a run on Beam. Add --runner, or leave it out.")
    if args.list and getattr(args, "report", None):
        raise InputError("A report is made from files and folders. Name them as PATH, and not with --list.")
    if args.list and getattr(args, "style", "") is None:
        raise InputError(
            "A list is read as it comes, so no style can be chosen from it. Name one with --style."
        )


def run_batch(task: Task, args: argparse.Namespace) -> Counter[str]:
    from stitchmark_app import batch

    check_batch_options(args)
    runner = None
    if args.runner:
        from stitchmark_app.beam import beam_runner

        runner = beam_runner(args.runner, args.beam_options, args.run_dir)
    inputs = batch.Inputs(args.paths, args.list, getattr(args, "message", None))
    return batch.run(task, inputs, getattr(args, "out", None), as_json=args.json, runner=runner)
