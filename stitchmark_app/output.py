"""Results go to stdout, messages to stderr."""

import contextlib
import json
import sys
from collections.abc import Mapping
from typing import Any

from tqdm import tqdm

DONE, NOT_FOUND, ERROR = 0, 1, 2


def tell(message: str) -> None:
    """Show a message without breaking a progress bar."""
    tqdm.write(message, file=sys.stderr)


def result(text: str, fields: Mapping[str, Any], *, as_json: bool) -> None:
    """Print one result, as a sentence or as one JSON object on a line."""
    tqdm.write(json.dumps(fields) if as_json else text, file=sys.stdout)
    sys.stdout.flush()


def printing_to_stderr() -> contextlib.AbstractContextManager[Any]:
    """Keras prints its progress on stdout, which is for results."""
    return contextlib.redirect_stdout(sys.stderr)
