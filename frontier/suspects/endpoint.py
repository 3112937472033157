"""What every kind of suspect is reduced to: a declared input, and a call on one batch."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from stitchmark.errors import SuspectError

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def quote(value: object, limit: int = 300) -> str:
    """One short line without control characters."""
    text = _COLOUR.sub("", str(value)[: 8 * limit])
    text = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    return text if len(text) <= limit else text[: limit - 1] + "…"


ColumnKind = Literal["label", "probability", "logit"]


@dataclass(frozen=True)
class InputSpec:
    """The tensor that a suspect takes.

    Attributes:
        shape: Batch axis first, with None for a free axis. None if even the rank is unknown.
        dtype: A NumPy type's name, or "string" for encoded images.
    """

    shape: tuple[int | None, ...] | None = None
    dtype: str = "float32"

    @property
    def fixed_batch(self) -> int | None:
        return self.shape[0] if self.shape else None


@dataclass
class Endpoint:
    """A suspect's raw interface.

    Attributes:
        call: Takes a batch that fits `spec`, and returns one output or several.
        column_kinds: By output name, what a lone number means, where the model's graph shows it.
        address: The path or URL that opens it again, without credentials.
        sha256: The digest of its files, or of its weights.
    """

    description: str
    call: Callable[[np.ndarray], Any]
    spec: InputSpec = InputSpec()
    max_rows: int = 256
    max_values: int = 2**21
    column_kinds: Mapping[str, ColumnKind | None] = field(default_factory=dict)
    address: str | None = None
    sha256: str | None = None


class Rejected(SuspectError):
    """The suspect was reached, and could not work with these values. Another range may pass."""


class BatchTooLarge(SuspectError):
    """The suspect turned a batch down for its size, so a smaller one may pass."""


def only_input[Input](inputs: Mapping[str, Input]) -> tuple[str, Input]:
    """The name and declaration of a suspect's one input."""
    if len(inputs) != 1:
        raise SuspectError(
            f"A suspect must have exactly one input. Received: {quote(list(inputs))}. "
            "Wrap it in a function that takes the images and fills in the rest."
        )
    return next(iter(inputs.items()))


def serving_signature[Input](signatures: Mapping[str, Input]) -> tuple[str, Input]:
    """The name and value of a SavedModel's default signature, or of its only one."""
    names = [name for name in signatures if not name.startswith("__saved_model_")]
    if "serving_default" in names:
        return "serving_default", signatures["serving_default"]
    if len(names) != 1:
        raise SuspectError(
            "A SavedModel needs a `serving_default` signature, or exactly one other. "
            f"Received: {quote(names)}. Export it with one, or pass a function that calls the right one."
        )
    return names[0], signatures[names[0]]
