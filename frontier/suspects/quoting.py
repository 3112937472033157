"""Text that a suspect wrote, made fit for a terminal or a report."""

import re

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def quote(value: object, limit: int = 300) -> str:
    """One short line without control characters."""
    text = _COLOUR.sub("", str(value)[: 8 * limit])
    text = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    return text if len(text) <= limit else text[: limit - 1] + "…"
