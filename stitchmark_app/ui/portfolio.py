"""The artist's list of works, and all that the page can do to it. It is saved after every change."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from stitchmark.credentials import Identity
from stitchmark.errors import InputError
from stitchmark_app.batch.destination import Destination
from stitchmark_app.ui.keyring import Keyring
from stitchmark_app.ui.originals import Originals
from stitchmark_app.ui.state import Choices, Result, State, Work

MAX_WORKS = 2000


def is_in_place(result: Result | None) -> bool:
    """Whether its file is still where it was saved, and as it was saved."""
    if not (result and result.path and os.path.isfile(result.path)):  # noqa: PTH113 - never raises
        return False
    status = result.path.stat()
    return _is_ours(result.path, status.st_size, status.st_mtime_ns, status.st_ino)


@lru_cache(maxsize=2 * MAX_WORKS)
def _is_ours(path: Path, *unchanged: int) -> bool:
    return Destination(path.parent).good.holds_ours(Path(path.name))


class Portfolio:
    def __init__(self, home: Path) -> None:
        self.home, self.state = home, State.load(home / "state.json")
        self.keyring, self.originals = Keyring(home / "secrets"), Originals(home / "originals")
        self.changed = threading.Condition()
        if self.keyring.created:
            with self.changing() as state:
                state.unused_key = self.keyring.created

    @contextmanager
    def changing(self) -> Iterator[State]:
        with self.changed:
            yield self.state
            self.changed.notify_all()
            self.state.save(self.home / "state.json")

    @property
    def queue(self) -> list[Work]:
        return [work for work in self.state.works if work.queued]

    def reusable(self, work: Work) -> Result | None:
        """Its saved result, if the present choices ask for no more than that in their folder."""
        result = work.result
        good = result and work.queued != "anew" and result.serves(self.state.choices)
        return result if good and is_in_place(result) else None

    @property
    def pending(self) -> list[Work]:
        """The works that lack a good result in the chosen folder."""
        folder = self.state.choices.folder
        return [
            w for w in self.state.works if not (done := self.reusable(w)) or done.choices.folder != folder
        ]

    def work(self, id: str) -> Work:
        for work in self.state.works:
            if work.id == id:
                return work
        raise InputError("That image is no longer on the list.")

    def add(self, name: str, content: bytes) -> None:
        if len(self.state.works) >= MAX_WORKS:
            raise InputError(f"The list holds up to {MAX_WORKS} images. Remove the finished ones first.")
        work = self.originals.add(name, content, self.state.choices.cloak)
        with self.changing() as state:
            if all(other.id != work.id for other in state.works):
                state.works.append(work)

    def remove(self, *works: Work) -> None:
        """Takes them off the list. Their results stay in the folder."""
        with self.changing() as state:
            if any(work.queued for work in works):
                raise InputError("Cancel first: this image is being protected, or is waiting for it.")
            for work in works:
                state.works.remove(work)
        for work in works:
            self.originals.remove(work)

    def clear_finished(self) -> None:
        self.remove(*(work for work in self.state.works if is_in_place(work.result) and not work.queued))

    def choose(self, choices: Choices) -> None:
        if not choices.layers:
            raise InputError("Choose at least one of mark, tag and cloak.")
        choices = choices.model_copy(update={"folder": self._usable(choices.folder)})
        with self.changing() as state:
            if choices != state.choices:
                self._require_rest()
            state.choices = choices

    def sign_with(self, identity: Identity) -> None:
        self.keyring.add_identity(identity)
        with self.changing() as state:
            state.choices = state.choices.model_copy(update={"signer": identity.name})

    def start(self, choices: Choices, only: str | None = None) -> None:
        """Queue what is pending, or make `only` that work anew."""
        self.choose(choices)
        with self.changing():
            for work in [self.work(only)] if only else self.pending:
                work.queued = "anew" if only else "missing"

    def cancel(self) -> None:
        with self.changing():
            for work in self.queue:
                work.queued = None

    def saved(self, result: Result | None) -> bytes:
        if not (result and result.path and is_in_place(result)):
            raise InputError("The saved copy was moved or edited. Press Redo to make it again.")
        return result.path.read_bytes()

    def backup(self) -> bytes:
        with self.changing() as state:
            state.unused_key = None  # The command line can mark with the download.
            return self.keyring.file.path.read_bytes()

    def confirm_backup(self, content: bytes) -> None:
        """A page cannot tell whether a download was saved, so the user shows it the file."""
        held = [key.fingerprint for key in self.keyring.read(content).keys]
        if not set(self.keyring.fingerprints) <= set(held):
            raise InputError("That file is another secret, or lacks some of your keys. Save a new backup.")
        with self.changing() as state:
            state.backed_up = held

    def import_secret(self, content: bytes) -> None:
        theirs = self.keyring.read(content)
        with self.changing() as state:
            self._require_rest()
            self.keyring.adopt(theirs, state.unused_key)
            state.backed_up += [key.fingerprint for key in theirs.keys]
            state.unused_key = None

    def _usable(self, typed: Path) -> Path:
        whole_path = InputError(f"Give the folder's whole path, such as {Choices().folder}.")
        try:
            folder = typed.expanduser()
        except RuntimeError, ValueError:
            raise whole_path from None
        if not folder.is_absolute() or "\0" in str(folder):
            raise whole_path
        home, real = self.home.resolve(), folder.resolve()
        if home.is_relative_to(real) or real.is_relative_to(home):
            raise InputError(f"Choose a folder apart from {home}, which holds your secret and originals.")
        if any(len(os.fsencode(part)) > 255 for part in real.parts):
            raise InputError("That name is too long for a folder. Choose a shorter one.")
        nearest = next(filter(os.path.lexists, [real, *real.parents]))
        if not nearest.is_dir():
            raise InputError(f"{nearest} is a file, not a folder. Choose another place.")
        if not os.access(nearest, os.W_OK | os.X_OK):
            raise InputError(f"You may not save in {nearest}. Choose another place.")
        return folder

    def _require_rest(self) -> None:
        if self.queue:
            raise InputError("Wait until the images are protected, or cancel, and then change this.")
