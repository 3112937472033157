"""How a task names its secret without holding it."""

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from stitchmark.errors import InputError
from stitchmark.secret import Secret


class SecretFile(NamedTuple):
    """`fingerprint` is that of the newest key when the run began."""

    path: Path
    fingerprint: str

    @classmethod
    def at(cls, path: Path) -> SecretFile:
        return cls(path.absolute(), Secret.load(path).current.fingerprint)

    def load(self) -> Secret:
        return _load(self)


@lru_cache(maxsize=8)
def _load(file: SecretFile) -> Secret:
    keys = Secret.load(file.path).keys
    fingerprints = [key.fingerprint for key in keys]
    if file.fingerprint not in fingerprints:
        raise InputError(
            f"{file.path} is another secret here than where the run began: it lacks key {file.fingerprint}. "
            "Give every worker the same file."
        )
    return Secret(keys[: fingerprints.index(file.fingerprint) + 1])
