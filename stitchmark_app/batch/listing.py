"""A list of files, one a line: `PATH`, `PATH<tab>MESSAGE` or `PATH<tab>MESSAGE<tab>NAME`."""

import argparse
import os
import sys
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from stitchmark.errors import InputError
from stitchmark_app import storage
from stitchmark_app.batch.sources import Source
from stitchmark_app.options import message_number
from stitchmark_app.storage import Place

STDIN = Path("-")
MAX_LINE = 2**14


def is_stream(listing: Place) -> bool:
    return isinstance(listing, Path) and (listing == STDIN or (listing.exists() and not listing.is_file()))


def listed(listing: Place) -> Iterator[Source]:
    """Each line's source, as soon as that line has arrived."""
    if listing != STDIN and not storage.exists(listing):
        raise InputError(f"The list {listing} does not exist.")
    encoding = sys.getfilesystemencoding()
    with storage.local_copy(listing) as path:
        # Not sys.stdin itself: Python cannot exit while a thread waits on that.
        name = sys.stdin.fileno() if path == STDIN else path
        with open(name, encoding=encoding, errors="surrogateescape", closefd=path != STDIN) as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE), ""), 1):
                if len(line) == MAX_LINE or "\0" in line:
                    raise InputError(
                        f"A list is UTF-8 text with one file a line, but line {number} of {listing} is "
                        f"UTF-16, binary, or longer than {MAX_LINE} characters. Save it as UTF-8."
                    )
                if (line := line.removeprefix("\ufeff")).strip():
                    yield _source(line, number)


def _source(line: str, number: int) -> Source:
    first, message, name, *more = [*map(_unquoted, line.split("\t")), "", ""]
    try:
        if any(more):
            raise ValueError("it has more than three columns")
        path = storage.place(first)
        if isinstance(path, Path):
            path = _on_disk(first)
        return Source(path, _place(Path(name) if name else _unrooted(path)), _message(message))
    except ValueError as error:
        return Source(Path(first), Path(first), problem=f"Line {number} of the list cannot be used: {error}.")


def _on_disk(text: str) -> Path:
    """A list made on macOS may encode an accent otherwise than the disk does."""
    for spelling in (text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text)):
        if os.path.isdir(spelling):  # noqa: PTH112 - this one does not raise for a name too long
            raise ValueError("it names a folder, and a list holds files")
        if os.path.lexists(spelling):
            return Path(spelling)
    hint = "; columns are separated by tabs" if "," in text or ";" in text else ""
    raise ValueError(f"there is no such file{hint}")


def _unquoted(cell: str) -> str:
    """Windows copies a path in quotes, and a spreadsheet doubles the quotes inside a cell."""
    cell = cell.strip()
    if len(cell) > 1 and cell[0] == cell[-1] and cell[0] in "\"'":
        return cell[1:-1].replace(2 * cell[0], cell[0])
    return cell


def _unrooted(place: Place) -> Path:
    """As in an archive: the whole path, since files in a library often share their last name."""
    path = place if isinstance(place, Path) else Path(place.key)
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
