"""Cloak one file."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import cloak
from cloak.settings import Settings
from stitchmark_app.batch import Outcome, Progress, Task
from stitchmark_app.commands.cloak import describe

if TYPE_CHECKING:
    from cloak import Style


@dataclass(frozen=True, eq=False)
class Cloaking(Task):
    """`options` are the fields of `cloak.Settings`.

    `measured`, if given, collects each result by the digest of its input and output, for a report.
    """

    style: "Style"
    options: Mapping[str, Any]
    measured: "dict[bytes, cloak.Evidence] | None" = field(default=None, kw_only=True)
    one_at_a_time = True

    def load(self) -> None:
        cloak.load_models(**self.options)

    def settings(self) -> Mapping[str, Any]:
        from cloak.portfolio import identity

        return {"cloak": identity(self.style), **vars(Settings(**self.options))}

    def apply(self, content: bytes, message: int | None, progress: Progress) -> Outcome:
        result = cloak.apply_file(content, self.style, progress=progress, **self.options)
        if self.measured is not None:
            self.measured[hashlib.sha256(content + result.content).digest()] = result
        return Outcome(result.content, result.summary(), result.took)

    def describe(self, fields: Mapping[str, Any]) -> str:
        return describe(fields)

    def cost(self, width: int, height: int) -> float:
        return sum(Settings(**self.options).costs(width, height).values())
