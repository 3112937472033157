"""Options that several commands share."""

import argparse
import os
from pathlib import Path

from stitchmark.atomic import refuse_address
from stitchmark.errors import InputError
from stitchmark_app import storage

type Commands = argparse._SubParsersAction[argparse.ArgumentParser]


def local_path(text: str) -> Path:
    """A shell leaves the ~ of --out=~/x alone."""
    try:
        refuse_address(text)
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return Path(os.path.expanduser(text))  # noqa: PTH111 - this one does not raise for ~nobody


def place(text: str) -> storage.Place:
    """A path, or an address in a bucket."""
    try:
        return storage.place(os.path.expanduser(text))  # noqa: PTH111
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, but is {text}")
    return int(text)


def probability(text: str) -> float:
    if not 0 < float(text) < 1:
        raise argparse.ArgumentTypeError(f"must be between 0 and 1, but is {text}")
    return float(text)


def message_number(text: str) -> int:
    digits = text.strip().lower()
    try:
        number = int(digits, 16 if digits.startswith("0x") else 10)
    except ValueError:
        number = -1
    if not 0 <= number < 2**64:
        raise argparse.ArgumentTypeError(
            f"must be a whole number of up to 64 bits, in decimal or in hex after 0x, but is {text!r}"
        )
    return number


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object a line")


def add_threshold(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--threshold",
        type=probability,
        default=1e-6,
        help="the accepted chance of a false hit (default: 1e-6)",
    )


def add_paths(parser: argparse.ArgumentParser) -> None:
    """The inputs of a batch, and where it runs."""
    parser.add_argument(
        "paths", nargs="*", type=place, metavar="PATH", help="image files or folders, also s3:// and gs://"
    )
    parser.add_argument(
        "--list",
        type=place,
        metavar="FILE",
        help="in place of PATH: a file, or - for stdin, with lines of PATH[<tab>MESSAGE[<tab>NAME]]",
    )
    parser.add_argument(
        "--jobs", type=count, metavar="N", help="files at a time (default: what the cores and memory allow)"
    )
    beam = parser.add_argument_group("Apache Beam", "With --runner, add Beam's own options as --name=value.")
    beam.add_argument("--runner", help="such as DirectRunner; by default, threads do the work without Beam")
    beam.add_argument(
        "--run-dir",
        type=place,
        metavar="DIR",
        help="a folder that all workers reach, for the list, the results and the errors",
    )


def add_out(parser: argparse.ArgumentParser, copies: str) -> None:
    """A batch's output folder."""
    text = f"the folder for {copies} copies, also s3:// or gs://"
    parser.add_argument("--out", required=True, type=place, metavar="DIR", help=text)


def add_data(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data",
        required=True,
        metavar="SOURCE",
        help="a tensorflow-datasets name, an .npz, or class folders",
    )
