"""The key to one shielded data set."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import pydantic

from stitchmark.atomic import write_file
from stitchmark.data import Single
from stitchmark.errors import InputError
from stitchmark.secret import KEY_BYTES, Secret, SecretKey, require_secret

VERSION = 1
MAX_FILE_BYTES = 4096


class _Header(pydantic.BaseModel):
    format: Literal["stitchmark-licence"]
    version: int


class _Stored(_Header):
    key: Annotated[str, pydantic.StringConstraints(pattern=f"^[0-9a-f]{{{2 * KEY_BYTES}}}$")]
    fingerprint: str


@dataclass(frozen=True)
class Licence:
    """Derived one-way from the secret and the data, so it reveals neither and fits no other data set."""

    key: SecretKey

    @classmethod
    def of(cls, secret: Secret, examples: Iterable[Single]) -> "Licence":
        key, digest = require_secret(secret).current, hashlib.sha256()
        for pixels, label, _ in examples:
            digest.update(repr((pixels.shape, label)).encode())
            digest.update(np.ascontiguousarray(pixels))
        return cls(SecretKey(key.derive(f"shield/1/{digest.hexdigest()}")))

    @property
    def fingerprint(self) -> str:
        return self.key.fingerprint

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file that only its owner can read. An existing file is never replaced."""
        stored = _Stored(
            format="stitchmark-licence",
            version=VERSION,
            key=self.key.material.hex(),
            fingerprint=self.fingerprint,
        )
        write_file(path, stored.model_dump_json(indent=2).encode(), private=True)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Licence":
        if not Path(path).is_file():
            raise InputError(f"There is no licence at {path}.")
        with Path(path).open("rb") as file:
            text = file.read(MAX_FILE_BYTES).decode("utf-8-sig", errors="replace")
        try:
            if (version := _Header.model_validate_json(text).version) != VERSION:
                raise InputError(
                    f"{path} has licence format {version}; this release reads {VERSION}. Upgrade."
                )
            stored = _Stored.model_validate_json(text)
        except pydantic.ValidationError:
            # Without the cause, which would quote the key.
            raise InputError(f"{path} is not a stitchmark licence, or is damaged.") from None
        licence = cls(SecretKey(bytes.fromhex(stored.key)))
        if licence.fingerprint != stored.fingerprint:
            raise InputError(f"{path} is damaged: its key does not match its fingerprint.")
        return licence
