"""What the page remembers between starts. Part of the stored format."""

from pathlib import Path
from typing import Any, Literal

import platformdirs
import pydantic

from protect.layers import budget_for
from stitchmark.atomic import write_file
from stitchmark.errors import InputError
from stitchmark.versioned import Versioned, parse_versioned

BUDGETS = {"light": 0.03, "normal": 0.05, "strong": 0.08}


class Choices(pydantic.BaseModel, frozen=True, str_strip_whitespace=True):
    """The page's form. `signer` is the name to sign with, or empty."""

    cloak: bool = True
    mark: bool = True
    tag: bool = True
    strength: Literal["light", "normal", "strong"] = "normal"
    effort: Literal["fast", "normal", "best"] = "normal"
    keep_location: bool = False
    signer: str = ""
    folder: Path = pydantic.Field(default_factory=lambda: platformdirs.user_pictures_path() / "Protected")

    @property
    def layers(self) -> tuple[str, ...]:
        return tuple(layer for layer in ("cloak", "mark", "tag") if getattr(self, layer))

    @property
    def cloak_options(self) -> dict[str, Any]:
        budget = budget_for(self.layers, BUDGETS[self.strength])
        return {"effort": self.effort, "budget": budget} if self.cloak else {}


class Result(pydantic.BaseModel):
    """One try at a work: what the batch reported, and the choices and key at that time.

    `job` is the output folder's name for the try, which a copy in another folder keeps.
    """

    row: dict[str, Any]
    choices: Choices
    key: str
    job: str = ""

    @property
    def path(self) -> Path | None:
        return Path(self.row["output"]) if "output" in self.row else None

    def serves(self, wanted: Choices) -> bool:
        """Whether it has all that is `wanted`. A cloak that took is good at any strength and effort."""
        made = self.choices
        return (
            set(wanted.layers) <= set(made.layers)
            and wanted.keep_location == made.keep_location
            and wanted.signer == made.signer
        )


class Work(pydantic.BaseModel):
    """One image on the list.

    Attributes:
        id: The name of the page's own copy of the original.
        queued: "missing" does only what its result lacks, and "anew" starts from the original.
        place: Where its next result goes. It is taken before the work begins, so a restart finds it again.
        result: The last try that went well. `failure` is a later one that did not.
    """

    id: str
    name: str
    size: tuple[int, int]
    queued: Literal["missing", "anew"] | None = None
    place: Path | None = None
    result: Result | None = None
    failure: Result | None = None


class State(Versioned):
    """The list, the form and what the page knows of its secret.

    Attributes:
        unused_key: The key that the page made, until it marks or is downloaded.
        paces: This machine's measured seconds for a unit of `Task.cost`, with the cloak and without.
    """

    format: str = "stitchmark-page"
    version: int = 2
    choices: Choices = pydantic.Field(default_factory=Choices)
    works: list[Work] = []
    backed_up: list[str] = []
    unused_key: str | None = None
    paces: dict[bool, float] = {}

    @classmethod
    def load(cls, path: Path) -> State:
        if not path.exists():
            return cls()
        versions: list[type[State | _StateV1]] = [State, _StateV1]
        try:
            stored = parse_versioned(path.read_bytes(), versions, path)
        except InputError as error:
            raise InputError(f"{error} Deleting it only empties the page's list.") from None
        return stored.migrated() if isinstance(stored, _StateV1) else stored

    def save(self, path: Path) -> None:
        write_file(path, self.model_dump_json().encode(), private=True, replace=True)


class _WorkV1(pydantic.BaseModel):
    id: str
    name: str
    size: tuple[int, int]
    queued: bool = False
    place: Path | None = None
    row: dict[str, Any] = {}
    made_with: tuple[Choices, str] | None = None

    def migrated(self) -> Work:
        work = Work(id=self.id, name=self.name, size=self.size, place=self.place)
        work.queued = "anew" if self.queued else None
        if self.made_with:
            choices, key = self.made_with
            # Version 1 left the location in its copies.
            tried = Result(row=self.row, choices=choices.model_copy(update={"keep_location": True}), key=key)
            setattr(work, "result" if self.row.get("ok") else "failure", tried)
        return work


class _StateV1(Versioned):
    """Its measured pace is not kept, since the units of cost have changed."""

    format: str = "stitchmark-page"
    version: int = 1
    choices: Choices = pydantic.Field(default_factory=Choices)
    works: list[_WorkV1] = []
    backed_up: list[str] = []

    def migrated(self) -> State:
        works = [work.migrated() for work in self.works]
        return State(choices=self.choices, works=works, backed_up=self.backed_up)
