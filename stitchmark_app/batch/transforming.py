"""A batch from a plain function, for the local path only."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from stitchmark_app.batch.report import exit_code
from stitchmark_app.batch.running import Inputs, run
from stitchmark_app.batch.task import Outcome, Progress, Task


def transform(
    paths: Sequence[Path],
    out: Path,
    work: Callable[[bytes], Outcome],
    *,
    settings: Mapping[str, Any],
    describe: Callable[[Mapping[str, Any]], str],
    as_json: bool,
    workers: int | None = None,
) -> int:
    class Plain(Task):
        def settings(self) -> Mapping[str, Any]:
            return settings

        def apply(self, content: bytes, message: int | None, progress: Progress) -> Outcome:
            return work(content)

        def describe(self, fields: Mapping[str, Any]) -> str:
            return describe(fields)

    return exit_code(run(Plain(), Inputs(paths), Path(out), as_json=as_json, threads=workers))
