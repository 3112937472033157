"""One line for each file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from stitchmark.errors import StitchmarkError
from stitchmark_app.output import result, tell


def printable(text: str) -> str:
    """A file's name may hold line breaks, terminal codes, or bytes of another encoding."""
    return "".join(c if c.isprintable() or c in "\u00a0\u202f\u3000" else ascii(c)[1:-1] for c in text)


def show(path: Path, text: str, fields: Mapping[str, Any], *, as_json: bool) -> None:
    result(printable(f"{path}: {text}"), {"path": str(path), **fields}, as_json=as_json)


def show_error(path: Path, error: Exception, *, as_json: bool) -> None:
    if isinstance(error, StitchmarkError | OSError):
        message = str(error)
    elif isinstance(error, MemoryError):
        message = "There is not enough memory for this image."
    else:
        message = f"Unexpected failure: {type(error).__name__}: {error}"
    if as_json:
        show(path, message, {"error": message}, as_json=True)
    else:
        tell(printable(f"{path}: error: {message}"))
