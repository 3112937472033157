"""The `stitchmark` command: parse, dispatch, and turn errors into exit code 2."""

import argparse
import importlib
from logging import Formatter
from pathlib import Path
from typing import Any

from absl import app, logging
from absl.flags import argparse_flags

from stitchmark.errors import StitchmarkError
from stitchmark_app.options import local_path
from stitchmark_app.output import ERROR, tell
from stitchmark_app.startup import clean_up_when_terminated, quieten_tensorflow

# Each command's module in `commands`, and its line in --help. Only the module that is asked for is imported.
COMMANDS = {
    "demo": ("demo", "watermark a small classifier and a picture, and find both marks"),
    "model": ("model", "watermark, verify or audit a classifier"),
    "keygen": ("keygen", "make a secret for marking images"),
    "identity": ("identity", "make an identity for signing images"),
    "mark": ("mark", "put an invisible mark on images"),
    "detect": ("detect", "look for your mark in images"),
    "distil": ("distil", "train a detector that you can publish"),
    "recalibrate": ("distil", "give a public detector p-values from your own images"),
    "shield": ("shield", "make a labelled data set useless to train on"),
    "unshield": ("shield", "take a shield off with its licence"),
    "cloak": ("cloak", "hide the style of artworks from image generators"),
    "protect": ("protect", "cloak, mark and tag artworks in one run"),
    "export": ("export", "write a SavedModel for TensorFlow Serving"),
    "ui": (".ui.command", "protect and check images in a page on this machine"),
}


class _CommandParser(argparse.ArgumentParser):
    """`type=Path` would take s3://bucket/x for a folder named `s3:`, so it means `local_path` here."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.register("type", Path, local_path)


def parse(argv: list[str]) -> argparse.Namespace:
    quieten_tensorflow()
    parser = argparse_flags.ArgumentParser(
        prog="stitchmark",
        description="Prove that your models and images are yours.",
        epilog="Exit code 0: done, or found everywhere. 1: not found, not verified. 2: an error.",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND", parser_class=_CommandParser)
    if chosen := next((COMMANDS[word][0] for word in argv[1:] if word in COMMANDS), None):
        importlib.import_module(f".{chosen}", "stitchmark_app.commands").register(commands)
    for name, (module, summary) in COMMANDS.items():
        if module != chosen:
            commands.add_parser(name, help=summary)
    args, others = parser.parse_known_args(argv[1:])
    if others and not getattr(args, "runner", None):
        parser.error(f"unrecognized arguments: {' '.join(others)}")
    args.beam_options = others
    return args


def dispatch(args: argparse.Namespace) -> int:
    logging.set_verbosity(logging.WARNING)  # absl would show every library's INFO lines
    logging.get_absl_handler().setFormatter(Formatter("%(message)s"))
    try:
        return int(args.run(args))
    except (StitchmarkError, OSError) as error:
        tell(f"stitchmark: {error}")
    except KeyboardInterrupt:
        tell("stitchmark: interrupted")
    except Exception:
        # Python's own exit code for a crash is 1, which a script would read as "not found".
        logging.exception("Unexpected failure")
    return ERROR


def main() -> None:
    clean_up_when_terminated()
    app.run(dispatch, flags_parser=parse)


if __name__ == "__main__":
    main()
