"""The key to one shielded data set."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from stitchmark.atomic import write_file
from stitchmark.errors import InputError
from stitchmark.secret import SecretKey
from stitchmark.versioned import HexKey, Versioned, read_versioned

MAX_FILE_BYTES = 4096
# One key makes this many different shields, few enough for its owner to search them.
TAGS = 2**16
NO_DECOY = -1


class _StoredV1(Versioned):
    format: str = "stitchmark-licence"
    version: int = 1
    key: HexKey
    fingerprint: str


class _Stored(_StoredV1):
    version: int = 2
    coarse: bool
    decoy: int


def tagged_key(key: SecretKey, tag: int) -> SecretKey:
    return SecretKey(key.derive(f"shield/2/{tag}"))


@dataclass(frozen=True)
class Licence:
    """Takes the shield off one data set. It is derived one-way from the secret, and does not reveal it.

    Attributes:
        key: Seeds the patterns.
        coarse: Brightness carries coarse waves, which outlast hard compression, and not fine ones.
        decoy: The class that is left as it is, so that a trained model takes clean images for it.
        version: Of the shield.
        earlier: For the same data under older keys and releases. `unshield` tries them; `save` omits them.
    """

    key: SecretKey
    coarse: bool = False
    decoy: int = NO_DECOY
    version: int = 2
    earlier: tuple[Licence, ...] = field(default=(), compare=False, repr=False)

    @property
    def fingerprint(self) -> str:
        """A name for the licence that is safe to show."""
        if self.version == 1:
            return self.key.fingerprint
        return self.key.derive(f"fingerprint/{self.coarse:d}/{self.decoy}")[:8].hex()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file that only its owner can read.

        Args:
            path: A new file.

        Raises:
            InputError: It exists.
        """
        key, fingerprint = self.key.material.hex(), self.fingerprint
        stored = (
            _StoredV1(key=key, fingerprint=fingerprint)
            if self.version == 1
            else _Stored(key=key, fingerprint=fingerprint, coarse=self.coarse, decoy=self.decoy)
        )
        write_file(path, stored.encoded(), private=True)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Licence:
        """Read a licence of any version.

        Args:
            path: Written by `save` or `stitchmark shield`.

        Returns:
            The licence.

        Raises:
            InputError: The file is missing, damaged or no licence.
        """
        if not Path(path).is_file():
            raise InputError(f"There is no licence at {path}.")
        versions: list[type[_StoredV1]] = [_StoredV1, _Stored]
        stored = read_versioned(path, versions, MAX_FILE_BYTES)
        key = SecretKey(bytes.fromhex(stored.key))
        licence = (
            cls(key, stored.coarse, stored.decoy) if isinstance(stored, _Stored) else cls(key, version=1)
        )
        if licence.fingerprint != stored.fingerprint:
            raise InputError(f"{path} is damaged: it does not match its fingerprint.")
        return licence
