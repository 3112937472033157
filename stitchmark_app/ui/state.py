"""What the page remembers between starts. Part of the stored format."""

from pathlib import Path
from typing import Any, Literal

import platformdirs
import pydantic

from stitchmark.atomic import write_file
from stitchmark.errors import InputError

BUDGETS = {"light": 0.03, "normal": 0.05, "strong": 0.08}


class Choices(pydantic.BaseModel, frozen=True):
    strength: Literal["light", "normal", "strong"] = "normal"
    effort: Literal["fast", "normal", "best"] = "normal"
    folder: Path = pydantic.Field(default_factory=lambda: platformdirs.user_pictures_path() / "Protected")

    @property
    def cloak_options(self) -> dict[str, Any]:
        return {"effort": self.effort, "budget": BUDGETS[self.strength]}


class Work(pydantic.BaseModel):
    """One image on the list.

    Attributes:
        id: The name of the page's own copy of the original.
        place: Where its result goes. It is taken before the work begins, so a restart finds it again.
        row: What the batch reported for it, and `made_with` the choices and key at that time.
    """

    id: str
    name: str
    size: tuple[int, int]
    queued: bool = False
    place: Path | None = None
    row: dict[str, Any] = {}
    made_with: tuple[Choices, str] | None = None


class State(pydantic.BaseModel):
    """`pace` is this machine's measured seconds for a unit of `Task.cost`."""

    version: Literal[1] = 1
    choices: Choices = pydantic.Field(default_factory=Choices)
    works: list[Work] = []
    backed_up: list[str] = []
    pace: float | None = None

    @classmethod
    def load(cls, path: Path) -> State:
        try:
            return cls.model_validate_json(path.read_bytes()) if path.exists() else cls()
        except pydantic.ValidationError:
            raise InputError(
                f"{path} is damaged, or from a newer stitchmark. Upgrade, or delete it: that only empties "
                "the page's list."
            ) from None

    def save(self, path: Path) -> None:
        write_file(path, self.model_dump_json().encode(), private=True, replace=True)
