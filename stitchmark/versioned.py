"""Read a small JSON file that names its format and version."""

import os
from pathlib import Path
from typing import Annotated, TypeVar

import pydantic

from stitchmark.errors import InputError

HexKey = Annotated[str, pydantic.StringConstraints(pattern="^[0-9a-f]{64}$")]


class Versioned(pydantic.BaseModel):
    """A subclass gives both fields the defaults that this release writes."""

    format: str
    version: int

    def encoded(self) -> bytes:
        return self.model_dump_json(indent=2).encode()


Stored = TypeVar("Stored", bound=Versioned)


def read_versioned(path: str | os.PathLike[str], kind: type[Stored], max_bytes: int) -> Stored:
    format, version = (kind.model_fields[field].default for field in ("format", "version"))
    name = format.removeprefix("stitchmark-")
    with Path(path).open("rb") as file:
        text = file.read(max_bytes).decode("utf-8-sig", errors="replace")
    try:
        header = Versioned.model_validate_json(text)
        if header.format == format and header.version != version:
            raise InputError(
                f"{path} has {name} format {header.version}; this release reads {version}. "
                "Upgrade stitchmark."
            )
        if header.format == format:
            return kind.model_validate_json(text)
    except pydantic.ValidationError:
        pass  # Its message would quote the file, which may hold keys.
    raise InputError(f"{path} is not a stitchmark {name}, or is damaged.")
