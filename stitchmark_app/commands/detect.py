"""`stitchmark detect`"""

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from stitchmark_app import options, output
from stitchmark_app.batch_options import run_batch
from stitchmark_app.startup import import_tensorflow_quietly


def register(commands: options.Commands) -> None:
    parser = commands.add_parser("detect", help="look for your mark in images")
    means = parser.add_mutually_exclusive_group(required=True)
    means.add_argument("--secret", type=Path, help="the secret that marked them")
    means.add_argument("--detector", type=Path, metavar="DIR", help="a folder from `stitchmark distil`")
    parser.add_argument(
        "--threshold",
        type=options.probability,
        help="the accepted chance of a false hit (default: 1e-6, or a detector's own)",
    )
    options.add_paths(parser)
    options.add_json(parser)
    parser.set_defaults(run=run, tensorflow=False)


def describe(fields: Mapping[str, Any]) -> str:
    if fields["found"]:
        text = f"FOUND, p = {fields['p_value']:.1e}"
    else:
        text = "too small to tell" if fields["too_small"] else f"not found, p = {fields['p_value']:.2g}"
    if (message := fields.get("message")) is not None:
        text += f", message {message} (0x{message:08X})"
    if "data_mining" in fields:
        text += f"; tagged {fields['data_mining']}" if fields["data_mining"] else "; no data-mining tag"
    return text + ("; cloaked, with its pixels as `protect` saved them" if fields.get("cloaked") else "")


def run(args: argparse.Namespace) -> int:
    from stitchmark_app.batch.report import FOUND, MISSED, exit_code
    from stitchmark_app.tasks.detecting import Detecting, PubliclyDetecting
    from stitchmark_app.tasks.secret_file import SecretFile

    task: Detecting | PubliclyDetecting
    if args.detector:
        import_tensorflow_quietly()
        task = PubliclyDetecting.of(args.detector, args.threshold)
    else:
        task = Detecting(SecretFile.at(args.secret), args.threshold or Detecting.threshold)
    counts = run_batch(task, args)
    checked = counts[FOUND] + counts[MISSED]
    output.tell(
        f"Found in {counts[FOUND]} of {checked} checked. "
        f"False hits to expect: at most {checked * task.threshold:.2g}"
        + (" on images like its calibration set. A hit is a lead, not proof." if args.detector else ".")
    )
    return exit_code(counts)
