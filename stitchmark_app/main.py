"""The `stitchmark` command: parse, dispatch, and turn errors into exit code 2."""

import argparse
import sys
from logging import Formatter

from absl import app, logging
from absl.flags import argparse_flags

from stitchmark.errors import StitchmarkError
from stitchmark_app.commands import (
    cloak,
    demo,
    detect,
    distil,
    export,
    keygen,
    mark,
    model,
    protect,
    shield,
)
from stitchmark_app.output import ERROR
from stitchmark_app.startup import import_tensorflow_quietly
from stitchmark_app.ui import command as ui

COMMANDS = [demo, model, keygen, mark, detect, distil, shield, cloak, protect, export, ui]


def parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse_flags.ArgumentParser(
        prog="stitchmark",
        description="Prove that your models and images are yours.",
        epilog="Exit code 0: done, or found everywhere. 1: not found, not verified. 2: an error.",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND", parser_class=argparse.ArgumentParser)
    for command in COMMANDS:
        command.register(commands)
    args, others = parser.parse_known_args(argv[1:])
    if others and not getattr(args, "runner", None):
        parser.error(f"unrecognized arguments: {' '.join(others)}")
    args.beam_options = others
    return args


def dispatch(args: argparse.Namespace) -> int:
    logging.set_verbosity(logging.WARNING)  # absl would show every library's INFO lines
    logging.get_absl_handler().setFormatter(Formatter("%(message)s"))
    try:
        if getattr(args, "tensorflow", True):
            import_tensorflow_quietly()
        return int(args.run(args))
    except (StitchmarkError, OSError) as error:
        print(f"stitchmark: {error}", file=sys.stderr)
    except KeyboardInterrupt:
        print("stitchmark: interrupted", file=sys.stderr)
    except Exception:
        # Python's own exit code for a crash is 1, which a script would read as "not found".
        logging.exception("Unexpected failure")
    return ERROR


def main() -> None:
    app.run(dispatch, flags_parser=parse)


if __name__ == "__main__":
    main()
