"""The page's secret. An import writes a new file with the old keys too, so no mark is ever orphaned."""

import tempfile
from pathlib import Path

from stitchmark.errors import InputError
from stitchmark.secret import MAX_KEYS, Secret
from stitchmark_app.batch.secret_file import SecretFile


class Keyring:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        if not self._files():
            self._save(Secret.create())

    @property
    def file(self) -> SecretFile:
        return SecretFile.at(self._files()[-1])

    @property
    def fingerprints(self) -> list[str]:
        """The first is the key that marks."""
        return [key.fingerprint for key in reversed(self.file.load().keys)]

    def take(self, content: bytes) -> list[str]:
        """Make the secret in `content` the one that marks, and return its keys' fingerprints."""
        with tempfile.TemporaryDirectory(dir=self._folder) as private:
            (upload := Path(private) / "upload").write_bytes(content)
            try:
                theirs = Secret.load(upload).keys
            except InputError as error:
                raise InputError(str(error).replace(str(upload), "That file")) from None
        taken = [key.fingerprint for key in theirs]
        keys = (*(key for key in self.file.load().keys if key.fingerprint not in taken), *theirs)
        if len(keys) > MAX_KEYS:
            raise InputError(f"A secret holds at most {MAX_KEYS} keys, and both together have {len(keys)}.")
        self._save(Secret(keys))
        return taken

    def _files(self) -> list[Path]:
        return sorted(self._folder.glob("secret-[0-9][0-9][0-9][0-9].json"))

    def _save(self, secret: Secret) -> None:
        number = max((int(path.stem[-4:]) for path in self._files()), default=0) + 1
        secret.save(self._folder / f"secret-{number:04}.json")
