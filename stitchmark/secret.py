"""An owner's secret: one or more random keys, from which every image mark is derived."""

import hashlib
import hmac
import os
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import filelock
import pydantic

from stitchmark.atomic import write_file
from stitchmark.errors import InputError
from stitchmark.versioned import HexKey, Versioned, read_versioned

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
    key: HexKey
    fingerprint: str
    created: str


class _Stored(Versioned):
    format: str = "stitchmark-secret"
    version: int = 1
    keys: Annotated[list[_StoredKey], pydantic.Field(min_length=1, max_length=MAX_KEYS)]


def _new_key() -> SecretKey:
    return SecretKey(secrets.token_bytes(KEY_BYTES), datetime.now(UTC).date().isoformat())


@dataclass(frozen=True)
class Secret:
    """The keys behind an owner's image marks. Whoever holds them can find, forge and erase those marks.

    Attributes:
        keys: Oldest first. The newest marks, and all of them detect.

    Example:
        >>> secret = stitchmark.Secret.create()
        >>> secret.save("my.secret")
        >>> stitchmark.Secret.load("my.secret") == secret
        True
    """

    keys: tuple[SecretKey, ...]

    @classmethod
    def create(cls) -> Secret:
        """Make a secret from the system's source of randomness.

        Returns:
            A secret of one key. Save it before you mark anything with it.
        """
        return cls((_new_key(),))

    @property
    def current(self) -> SecretKey:
        """The key that marks."""
        return self.keys[-1]

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Secret:
        """Read a secret file.

        Args:
            path: A file from `save`, `stitchmark keygen` or the page's backup.

        Returns:
            The secret, with all its keys.

        Raises:
            InputError: The file is missing, damaged, or from a newer release.
        """
        if not Path(path).is_file():
            raise InputError(f"There is no secret at {path}. Make one with `stitchmark keygen`.")
        stored = read_versioned(path, [_Stored], MAX_FILE_BYTES).keys
        keys = tuple(SecretKey(bytes.fromhex(entry.key), entry.created) for entry in stored)
        if [key.fingerprint for key in keys] != [entry.fingerprint for entry in stored]:
            raise InputError(f"{path} is damaged: a key does not match its fingerprint. Restore your backup.")
        return cls(keys)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the secret to a file that only its owner can read.

        Args:
            path: A name that is not taken.

        Raises:
            InputError: `path` exists. It is never replaced.
        """
        write_file(path, self._encoded(), private=True)

    @classmethod
    def rotate(cls, path: str | os.PathLike[str]) -> Secret:
        """Add a new key to a secret file, and keep every old one.

        Args:
            path: The file, which is rewritten under a lock, whole or not at all.

        Returns:
            The secret as it now is.

        Raises:
            InputError: The file cannot be read, or holds 1,000 keys already.
        """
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
        return _Stored(keys=keys).encoded()


def require_secret(secret: object) -> Secret:
    if not isinstance(secret, Secret):
        raise InputError(
            f"`secret` must be a stitchmark.Secret, but is a {type(secret).__name__}. "
            "Use Secret.load(path) or Secret.create()."
        )
    return secret
