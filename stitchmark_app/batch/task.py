"""What a batch does to one file. Threads, Beam's workers and the web page all call the same `apply`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import psutil

from stitchmark_app.startup import cores

# Gets the share of one file's work that is done, and the stage's name. What it raises ends the work.
Progress = Callable[[float, str], None]


@dataclass(frozen=True)
class Outcome:
    """A new file and what to report about it. One that is not `ok` is kept apart from the good files."""

    content: bytes
    fields: dict[str, Any]
    ok: bool = True


class Task(ABC):
    """A task is pickled for other processes, so it holds neither keys nor models: it names them."""

    @property
    def cores_per_file(self) -> int:
        """How many cores one file keeps busy."""
        return 1

    @property
    def bytes_per_file(self) -> int:
        """The memory that one file takes, besides that for its pixels."""
        return 300_000_000

    @property
    def holds_gil(self) -> bool:
        """Whether `apply` is mostly Python. A longer batch then runs it in processes, without `progress`."""
        return False

    def files_at_once(self) -> int:
        """As many as this machine has cores and free memory for."""
        return max(
            1, min(cores() // self.cores_per_file, psutil.virtual_memory().available // self.bytes_per_file)
        )

    def check_name(self, name: PurePath) -> None:  # noqa: B027
        """Raise `InputError` if an output could not have this name. The batch is then refused at once."""

    def load(self) -> None:  # noqa: B027
        """Read secrets and models, once a process, so that a failure is one error and not one a file."""

    def settings(self) -> Mapping[str, Any]:
        """All that a result depends on besides the input and its message. JSON-able, and without keys."""
        return {}

    @abstractmethod
    def apply(self, content: bytes, message: int | None, progress: Progress) -> Outcome:
        """Called from several threads."""

    @abstractmethod
    def describe(self, fields: Mapping[str, Any]) -> str:
        """An outcome's fields in words, which are printed after "PATH: "."""

    def cost(self, width: int, height: int) -> float:
        """In proportion to the time that an image takes: some for any image, and some for each pixel."""
        return 1 + width * height / 1.5e6
