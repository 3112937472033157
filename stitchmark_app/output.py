"""Results go to stdout, messages to stderr."""

import contextlib
import json
import os
import sys
import threading
from collections.abc import Mapping, Sequence
from typing import TextIO

from tqdm import tqdm

DONE, NOT_FOUND, ERROR = 0, 1, 2

# Set once the program that reads the results has left, as `head` does.
unread = threading.Event()


def tell(message: str) -> None:
    """Show a message without breaking a progress bar."""
    _print(message, sys.stderr)


def result(text: str, fields: Mapping[str, object], *, as_json: bool) -> None:
    """Print one result, as a sentence or as one JSON object on a line."""
    if not _print(json.dumps(fields) if as_json else text, sys.stdout):
        unread.set()


def _print(line: str, stream: TextIO) -> bool:
    """False if nobody reads. That is no error, and work that writes files goes on."""
    encoding = stream.encoding or "utf-8"  # It may lack a name's letters, as cp1252 does.
    try:
        tqdm.write(line.encode(encoding, "backslashreplace").decode(encoding), file=stream)
        stream.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        return False
    return True


def in_words(items: Sequence[str]) -> str:
    """As a sentence lists them: a, b and c."""
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def printing_to_stderr() -> contextlib.AbstractContextManager[object]:
    """Keras prints its progress on stdout, which is for results."""
    return contextlib.redirect_stdout(sys.stderr)
