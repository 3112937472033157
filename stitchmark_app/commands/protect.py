"""`stitchmark protect`"""

import argparse

from stitchmark_app import options
from stitchmark_app.batch_options import (
    add_marking_options,
    check_batch_options,
    run_batch,
)
from stitchmark_app.commands.cloak import add_cloak_options, cloak_settings, target_style


def register(commands: options.Commands) -> None:
    parser = commands.add_parser("protect", help="cloak, mark and tag artworks in one run")
    add_marking_options(parser, "protected")
    add_cloak_options(parser)
    options.add_paths(parser)
    options.add_json(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from stitchmark_app.batch import exit_code
    from stitchmark_app.tasks.protecting import Protecting
    from stitchmark_app.tasks.secret_file import SecretFile

    check_batch_options(args)
    secret, settings = SecretFile.at(args.secret), cloak_settings(args)
    return exit_code(run_batch(Protecting(target_style(args), settings, secret), args))
