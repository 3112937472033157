"""The key to one shielded data set."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from stitchmark.atomic import write_file
from stitchmark.data import Single
from stitchmark.errors import InputError
from stitchmark.secret import Secret, SecretKey, require_secret
from stitchmark.versioned import HexKey, Versioned, read_versioned

MAX_FILE_BYTES = 4096


class _Stored(Versioned):
    format: str = "stitchmark-licence"
    version: int = 1
    key: HexKey
    fingerprint: str


@dataclass(frozen=True)
class Licence:
    """Derived one-way from the secret and the data, so it reveals neither and fits no other data set."""

    key: SecretKey

    @classmethod
    def of(cls, secret: Secret, examples: Iterable[Single]) -> Licence:
        key, digest = require_secret(secret).current, hashlib.sha256()
        for pixels, label, _ in examples:
            digest.update(repr((pixels.shape, label)).encode())
            digest.update(pixels.tobytes())
        return cls(SecretKey(key.derive(f"shield/1/{digest.hexdigest()}")))

    @property
    def fingerprint(self) -> str:
        return self.key.fingerprint

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file that only its owner can read. An existing file is never replaced."""
        stored = _Stored(key=self.key.material.hex(), fingerprint=self.fingerprint)
        write_file(path, stored.encoded(), private=True)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Licence:
        if not Path(path).is_file():
            raise InputError(f"There is no licence at {path}.")
        stored = read_versioned(path, [_Stored], MAX_FILE_BYTES)
        licence = cls(SecretKey(bytes.fromhex(stored.key)))
        if licence.fingerprint != stored.fingerprint:
            raise InputError(f"{path} is damaged: its key does not match its fingerprint.")
        return licence
