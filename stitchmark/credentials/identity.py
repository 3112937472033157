"""Who signs: a private key and the certificates that name its holder."""

import hashlib
import os
from dataclasses import dataclass, field

from stitchmark.versioned import Versioned, read_versioned

MAX_FILE_BYTES = 2**20


class _Stored(Versioned):
    format: str = "stitchmark-identity"
    version: int = 1
    certificates: str
    private_key: str


@dataclass(frozen=True)
class Identity:
    """A signing identity. Its holder can sign any file in this name."""

    certificates: str = field(repr=False)
    private_key: str = field(repr=False)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Identity:
        stored = read_versioned(path, [_Stored], MAX_FILE_BYTES)
        return cls(stored.certificates, stored.private_key)

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.certificates.encode()).hexdigest()[:16]
