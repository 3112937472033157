"""What a batch does to one file. Threads, Beam's workers and the web page all call the same `apply`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

# Gets the share of one file's work that is done, and the stage's name. What it raises ends the work.
Progress = Callable[[float, str], None]


@dataclass(frozen=True)
class Outcome:
    """A new file and what to report about it. One that is not `ok` is kept apart from the good files."""

    content: bytes
    fields: dict[str, Any]
    ok: bool = True


class Task(ABC):
    """A task is pickled for Beam's workers, so it holds neither keys nor models: it names them.

    Attributes:
        one_at_a_time: One file already takes all cores, or gigabytes.
        tensorflow: `load` and `apply` import it.
    """

    one_at_a_time: ClassVar[bool] = False
    tensorflow: ClassVar[bool] = True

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
