"""`stitchmark mark`"""

import argparse

from stitchmark_app import options
from stitchmark_app.batch_options import add_marking_options, run_batch


def add_no_refine(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--no-refine",
        dest="refine",
        action="store_false",
        help="skip the FGSM steps: faster, fainter, no download",
    )


def register(commands: options.Commands) -> None:
    parser = commands.add_parser("mark", help="put an invisible mark on images")
    add_marking_options(parser, "marked")
    add_no_refine(parser)
    options.add_paths(parser)
    options.add_json(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from stitchmark_app.batch import exit_code
    from stitchmark_app.tasks.marking import Marking
    from stitchmark_app.tasks.secret_file import SecretFile

    return exit_code(run_batch(Marking(SecretFile.at(args.secret), args.refine), args))
