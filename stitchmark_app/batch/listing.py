"""A list of files, one a line: `PATH`, `PATH<tab>MESSAGE` or `PATH<tab>MESSAGE<tab>NAME`."""

import argparse
import codecs
import itertools
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from stitchmark.errors import InputError
from stitchmark_app.batch.sources import Source
from stitchmark_app.options import message_number

STDIN = Path("-")
MAX_LINE_BYTES = 2**14


def is_stream(listing: Path) -> bool:
    return listing == STDIN or (listing.exists() and not listing.is_file())


def listed(listing: Path) -> Iterator[Source]:
    """Each line's source, as soon as that line has arrived."""
    # Not sys.stdin itself: Python cannot exit while a thread waits on that.
    with open(sys.stdin.fileno() if listing == STDIN else listing, "rb", closefd=listing != STDIN) as file:
        for number in itertools.count(1):
            if not (line := file.readline(MAX_LINE_BYTES)):
                return
            if len(line) == MAX_LINE_BYTES or b"\0" in line:
                raise InputError(
                    f"A list is UTF-8 text with one file a line, but line {number} of {listing} is binary "
                    f"or longer than {MAX_LINE_BYTES} bytes."
                )
            if text := os.fsdecode(line.removeprefix(codecs.BOM_UTF8).rstrip(b"\r\n")):
                yield _source(text, number)


def _source(line: str, number: int) -> Source:
    first, message, name, *more = [*line.split("\t"), "", ""]
    path = Path(first)
    try:
        if any(more):
            raise ValueError("it has more than three columns")
        if "://" in first:
            raise ValueError("it is a URL, and only files are read")
        if os.path.isdir(path):  # noqa: PTH112 - this one does not raise for a name too long
            raise ValueError("it names a folder, and a list holds files")
        return Source(path, _place(Path(name) if name else _unrooted(path)), _message(message))
    except ValueError as error:
        return Source(path, path, problem=f"Line {number} of the list cannot be used: {error}.")


def _unrooted(path: Path) -> Path:
    """As in an archive: the whole path, since files in a library often share their last name."""
    parts = Path(os.path.normpath(path)).parts[bool(path.anchor) :]
    return Path(*(part for part in parts if part != ".."))


def _place(name: Path) -> Path:
    if name.anchor or not name.parts or any(p == ".." or p.startswith(".stitchmark") for p in name.parts):
        raise ValueError(f"the output's name must be a file below the output folder, but is {name}")
    return name


def _message(text: str) -> int | None:
    try:
        return message_number(text) if text.strip() else None
    except argparse.ArgumentTypeError as error:
        raise ValueError(f"the message {error}") from None
