"""One line for each file, and the count of how the files fared."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from stitchmark.errors import StitchmarkError
from stitchmark_app.batch.task import Task
from stitchmark_app.output import DONE, ERROR, NOT_FOUND, result, tell

SAVED, SKIPPED, FAILED, BAD = "saved", "already done", "failed", "with an error"
FOUND, MISSED = "found", "not found"


def printable(text: str) -> str:
    """A file's name may hold line breaks, terminal codes, or bytes of another encoding."""
    return "".join(c if c.isprintable() or c in "\u00a0\u202f\u3000" else ascii(c)[1:-1] for c in text)


def explained(error: Exception) -> str:
    if isinstance(error, StitchmarkError | OSError):
        return str(error)
    if isinstance(error, MemoryError):
        return "There is not enough memory for this image."
    return f"Unexpected failure: {type(error).__name__}: {error}"


def state_of(row: Mapping[str, Any]) -> str:
    if "error" in row:
        return BAD
    if "output" not in row:
        return FOUND if row.get("found") else MISSED
    return SKIPPED if row.get("skipped") else SAVED if row["ok"] else FAILED


def show(row: Mapping[str, Any], task: Task, *, as_json: bool) -> None:
    state = state_of(row)
    text = f"error: {row['error']}" if state == BAD else state if state == SKIPPED else task.describe(row)
    if state == FAILED:
        text = f"FAILED: {text} (set aside as {row['output']})"
    line = printable(f"{row['path']}: {text}")
    if state == BAD and not as_json:
        tell(line)
    else:
        result(line, row, as_json=as_json)
    if "earlier_output" in row:
        tell(printable(f"{row['earlier_output']} is from an earlier run, and was left as it is."))


def exit_code(counts: Counter[str]) -> int:
    return ERROR if counts[BAD] else NOT_FOUND if counts[FAILED] or counts[MISSED] else DONE
