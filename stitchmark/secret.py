"""An owner's secret: one or more random keys, from which every image mark is derived."""

import hashlib
import hmac
import os
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal

import filelock
import pydantic

from stitchmark.atomic import write_file
from stitchmark.errors import InputError

VERSION = 1
KEY_BYTES = 32
MAX_KEYS = 1000
MAX_FILE_BYTES = 2**20


@dataclass(frozen=True, repr=False)
class SecretKey:
    material: bytes
    created: str = ""

    def derive(self, purpose: str) -> bytes:
        """32 bytes that say nothing about the key, or about any other purpose."""
        return hmac.digest(self.material, f"stitchmark/{purpose}".encode(), hashlib.sha256)

    @property
    def fingerprint(self) -> str:
        """A name for the key that is safe to show."""
        return self.derive("fingerprint")[:8].hex()

    def __repr__(self) -> str:
        return f"SecretKey({self.fingerprint})"


class _StoredKey(pydantic.BaseModel):
    key: Annotated[str, pydantic.StringConstraints(pattern=f"^[0-9a-f]{{{2 * KEY_BYTES}}}$")]
    fingerprint: str
    created: str


class _Header(pydantic.BaseModel):
    format: Literal["stitchmark-secret"]
    version: int


class _Stored(_Header):
    keys: Annotated[list[_StoredKey], pydantic.Field(min_length=1, max_length=MAX_KEYS)]


def _new_key() -> SecretKey:
    return SecretKey(secrets.token_bytes(KEY_BYTES), datetime.now(UTC).date().isoformat())


@dataclass(frozen=True)
class Secret:
    """The newest key marks; all of them detect. Its holder can find, forge and erase its marks."""

    keys: tuple[SecretKey, ...]

    @classmethod
    def create(cls) -> "Secret":
        return cls((_new_key(),))

    @property
    def current(self) -> SecretKey:
        return self.keys[-1]

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Secret":
        if not Path(path).is_file():
            raise InputError(f"There is no secret at {path}. Make one with `stitchmark keygen`.")
        with Path(path).open("rb") as file:
            text = file.read(MAX_FILE_BYTES).decode("utf-8-sig", errors="replace")
        try:
            version = _Header.model_validate_json(text).version
            stored = _Stored.model_validate_json(text).keys if version == VERSION else []
        except pydantic.ValidationError:
            # Without the cause, which would quote the keys.
            raise InputError(f"{path} is not a stitchmark secret, or is damaged.") from None
        if not stored:
            raise InputError(
                f"{path} has secret format {version}; this release reads {VERSION}. Upgrade stitchmark."
            )
        keys = tuple(SecretKey(bytes.fromhex(entry.key), entry.created) for entry in stored)
        if [key.fingerprint for key in keys] != [entry.fingerprint for entry in stored]:
            raise InputError(f"{path} is damaged: a key does not match its fingerprint. Restore your backup.")
        return cls(keys)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file that only its owner can read. An existing file is never replaced."""
        write_file(path, self._encoded(), private=True)

    @classmethod
    def rotate(cls, path: str | os.PathLike[str]) -> "Secret":
        """Add a new key to the file at `path`, keeping every old one, and return the result."""
        cls.load(path)  # before a lock file is made beside a mistyped name
        path = Path(path).resolve()
        with filelock.FileLock(path.with_name(f".{path.name}.lock")):
            keys = cls.load(path).keys
            if len(keys) >= MAX_KEYS:
                raise InputError(
                    f"A secret holds at most {MAX_KEYS} keys. Make a new secret, and keep this one."
                )
            rotated = cls((*keys, _new_key()))
            write_file(path, rotated._encoded(), private=True, replace=True)
        return rotated

    def _encoded(self) -> bytes:
        keys = [
            _StoredKey(key=k.material.hex(), fingerprint=k.fingerprint, created=k.created) for k in self.keys
        ]
        return (
            _Stored(format="stitchmark-secret", version=VERSION, keys=keys).model_dump_json(indent=2).encode()
        )


def require_secret(secret: object) -> Secret:
    if not isinstance(secret, Secret):
        raise InputError(
            f"`secret` must be a stitchmark.Secret, but is a {type(secret).__name__}. "
            "Use Secret.load(path) or Secret.create()."
        )
    return secret
