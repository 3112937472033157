"""Options that several commands share."""

import argparse
from pathlib import Path

type Commands = argparse._SubParsersAction[argparse.ArgumentParser]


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
    if not 0 <= number < 2**32:
        raise argparse.ArgumentTypeError(
            f"must be 0 to 4294967295, in decimal or in hex after 0x, but is {text!r}"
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
    parser.add_argument("paths", nargs="*", type=Path, metavar="PATH", help="image files or folders")
    parser.add_argument(
        "--list",
        type=Path,
        metavar="FILE",
        help="in place of PATH: a file, or - for stdin, with lines of PATH[<tab>MESSAGE[<tab>NAME]]",
    )
    beam = parser.add_argument_group("Apache Beam", "With --runner, add Beam's own options as --name=value.")
    beam.add_argument("--runner", help="such as DirectRunner; by default, threads do the work without Beam")
    beam.add_argument(
        "--run-dir",
        type=Path,
        metavar="DIR",
        help="a new folder that all workers reach, for the list, the results and the errors",
    )


def add_data(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data",
        required=True,
        metavar="SOURCE",
        help="a tensorflow-datasets name, an .npz, or class folders",
    )
