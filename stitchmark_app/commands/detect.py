"""`stitchmark detect`"""

import argparse
from pathlib import Path

from stitchmark_app import options, output
from stitchmark_app.batch_options import add_batch_options, run_batch


def register(commands: options.Commands) -> None:
    parser = commands.add_parser("detect", help="look for your mark in images")
    parser.add_argument("--secret", required=True, type=Path, help="the secret that marked them")
    options.add_threshold(parser)
    add_batch_options(parser)
    parser.set_defaults(run=run, tensorflow=False)


def run(args: argparse.Namespace) -> int:
    from stitchmark_app.batch.report import FOUND, MISSED, exit_code
    from stitchmark_app.tasks.detecting import Detecting
    from stitchmark_app.tasks.secret_file import SecretFile

    counts = run_batch(Detecting(SecretFile.at(args.secret), args.threshold), args)
    checked = counts[FOUND] + counts[MISSED]
    output.tell(
        f"Found in {counts[FOUND]} of {checked} checked. "
        f"False hits to expect: at most {checked * args.threshold:.2g}."
    )
    return exit_code(counts)
