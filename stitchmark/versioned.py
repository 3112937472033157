"""The header of everything that users store: JSON that names its format and version."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import pydantic

from stitchmark.errors import InputError

HexKey = Annotated[str, pydantic.StringConstraints(pattern="^[0-9a-f]{64}$")]


class Versioned(pydantic.BaseModel):
    """A subclass is one version of one format, and gives both fields their values as defaults."""

    format: str
    version: int

    def encoded(self) -> bytes:
        return self.model_dump_json(indent=2).encode()


class _Header(pydantic.BaseModel):
    # The model key, the evidence report and the app's own records leave out the format's name.
    format: str | None = None
    version: int


def parse_versioned[Stored: Versioned](
    text: str | bytes, versions: Sequence[type[Stored]], source: str | os.PathLike[str]
) -> Stored:
    """Read `text` as the one of a format's `versions` that it names. Errors call it `source`."""
    format = versions[0].model_fields["format"].default
    name = format.removeprefix("stitchmark-").replace("-", " ")
    known = {kind.model_fields["version"].default: kind for kind in versions}
    try:
        header = _Header.model_validate_json(text)
        if header.format in (format, None):
            if header.version not in known:
                raise InputError(
                    f"{source} has {name} format {header.version}; this release reads "
                    f"{' and '.join(map(str, sorted(known)))}. Upgrade stitchmark."
                )
            return known[header.version].model_validate_json(text)
    except pydantic.ValidationError:
        pass  # Its message would quote the file, which may hold keys.
    raise InputError(f"{source} is not a stitchmark {name}, or is damaged.")


def read_versioned[Stored: Versioned](
    path: str | os.PathLike[str], versions: Sequence[type[Stored]], max_bytes: int
) -> Stored:
    """As `parse_versioned`, from a file that may have been saved with a byte order mark."""
    with Path(path).open("rb") as file:
        return parse_versioned(file.read(max_bytes).decode("utf-8-sig", errors="replace"), versions, path)
