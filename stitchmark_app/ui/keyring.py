"""The page's secret and signing identities. An import writes a new file, so no mark is ever orphaned."""

import hashlib
import tempfile
from contextlib import suppress
from pathlib import Path

from stitchmark.credentials import Identity
from stitchmark.errors import InputError
from stitchmark.secret import MAX_KEYS, Secret
from stitchmark_app.batch.secret_file import SecretFile
from stitchmark_app.publishing import IdentityFile


class Keyring:
    """`created` is the fingerprint of the secret that it had to make, on a first start."""

    def __init__(self, folder: Path) -> None:
        self._folder, self.created = folder, None
        if not self._files():
            self._save(Secret.create())
            self.created = self.file.fingerprint

    @property
    def file(self) -> SecretFile:
        return SecretFile.at(self._files()[-1])

    @property
    def fingerprints(self) -> list[str]:
        """The first is the key that marks."""
        return [key.fingerprint for key in reversed(self.file.load().keys)]

    def read(self, content: bytes) -> Secret:
        with tempfile.TemporaryDirectory(dir=self._folder) as private:
            (upload := Path(private) / "upload").write_bytes(content)
            try:
                return Secret.load(upload)
            except InputError as error:
                raise InputError(str(error).replace(str(upload), "That file")) from None

    def adopt(self, theirs: Secret, unused: str | None) -> None:
        """Make `theirs` the secret that marks. All earlier keys but the `unused` one go on detecting."""
        left_out = {unused, *(key.fingerprint for key in theirs.keys)}
        keys = (*(key for key in self.file.load().keys if key.fingerprint not in left_out), *theirs.keys)
        if len(keys) > MAX_KEYS:
            raise InputError(f"A secret holds at most {MAX_KEYS} keys, and both together have {len(keys)}.")
        self._save(Secret(keys))

    def identity(self, name: str) -> IdentityFile:
        """The identity that signs as `name`, which is made on first use."""
        if not self._identities(name):
            self.add_identity(Identity.create(name))
        return IdentityFile.at(self._identities(name)[-1])

    @property
    def certificates(self) -> tuple[str, ...]:
        found = []
        for path in self._folder.glob("*.identity"):
            with suppress(InputError):  # An expired one vouches for nothing.
                found.append(Identity.load(path).certificate)
        return tuple(found)

    def add_identity(self, identity: Identity) -> None:
        earlier = self._identities(identity.name)
        if not earlier or Identity.load(earlier[-1]) != identity:
            identity.save(self._folder / f"{_digest(identity.name)}-{len(earlier):04}.identity")

    def _identities(self, name: str) -> list[Path]:
        return sorted(self._folder.glob(f"{_digest(name)}-*.identity"))

    def _files(self) -> list[Path]:
        return sorted(self._folder.glob("secret-[0-9][0-9][0-9][0-9].json"))

    def _save(self, secret: Secret) -> None:
        number = max((int(path.stem[-4:]) for path in self._files()), default=0) + 1
        secret.save(self._folder / f"secret-{number:04}.json")


def _digest(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:16]
