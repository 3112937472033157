"""`stitchmark detect`"""

import argparse
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from stitchmark_app import options, output


def register(commands: options.Commands) -> None:
    parser = commands.add_parser("detect", help="look for your mark in images")
    options.add_paths(parser)
    parser.add_argument("--secret", required=True, type=Path, help="the secret that marked them")
    options.add_threshold(parser)
    options.add_json(parser)
    parser.set_defaults(run=run, tensorflow=False)


def describe(fields: Mapping[str, Any]) -> str:
    if fields["found"]:
        message = fields["message"]
        carried = "" if message is None else f", message {message} (0x{message:08X})"
        return f"FOUND, p = {fields['p_value']:.1e}{carried}"
    return "too small to tell" if fields["too_small"] else f"not found, p = {fields['p_value']:.2g}"


def run(args: argparse.Namespace) -> int:
    import detect
    from stitchmark.imagefile import read_pixels
    from stitchmark.secret import Secret
    from stitchmark_app.batch import inspect

    secret = Secret.load(args.secret)

    def look(content: bytes) -> Mapping[str, Any]:
        return asdict(detect.find_mark(read_pixels(content), secret, args.threshold))

    tally = inspect(args.paths, look, describe=describe, as_json=args.json)
    checked = tally.files - tally.errors
    output.tell(
        f"Found in {tally.passed} of {checked} checked. "
        f"False hits to expect: at most {checked * args.threshold:.2g}."
    )
    return output.ERROR if tally.errors else output.DONE if tally.passed == checked else output.NOT_FOUND
