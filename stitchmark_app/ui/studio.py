"""All that the page can ask for. It is saved after every change, and knows nothing of HTTP."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from stitchmark.errors import InputError
from stitchmark_app.batch.destination import Destination
from stitchmark_app.ui.keyring import Keyring
from stitchmark_app.ui.originals import Originals
from stitchmark_app.ui.state import Choices, State, Work

MAX_WORKS = 2000


class Studio:
    def __init__(self, home: Path) -> None:
        self.home, self.state = home, State.load(home / "state.json")
        self.keyring, self.originals = Keyring(home / "secrets"), Originals(home / "originals")
        self.changed = threading.Condition()

    @contextmanager
    def changing(self) -> Iterator[State]:
        with self.changed:
            yield self.state
            self.changed.notify_all()
            self.state.save(self.home / "state.json")

    @property
    def queue(self) -> list[Work]:
        return [work for work in self.state.works if work.queued]

    @property
    def recipe(self) -> tuple[Choices, str]:
        return self.state.choices, self.keyring.file.fingerprint

    @property
    def pending(self) -> list[Work]:
        """What has no result from the present choices and key."""
        recipe = self.recipe
        return [work for work in self.state.works if work.made_with != recipe or "error" in work.row]

    def work(self, id: str) -> Work:
        for work in self.state.works:
            if work.id == id:
                return work
        raise InputError("That image is no longer on the list.")

    def add(self, name: str, content: bytes) -> None:
        if len(self.state.works) >= MAX_WORKS:
            raise InputError(f"The list holds up to {MAX_WORKS} images. Remove the finished ones first.")
        work = self.originals.add(name, content)
        with self.changing() as state:
            if all(other.id != work.id for other in state.works):
                state.works.append(work)

    def remove(self, id: str) -> None:
        """Takes it off the list. Its result stays in the folder."""
        with self.changing() as state:
            if (work := self.work(id)).queued:
                raise InputError("Cancel first: this image is being protected, or is waiting for it.")
            state.works.remove(work)
        self.originals.remove(work)

    def choose(self, choices: Choices) -> None:
        folder = choices.folder.expanduser()
        if not folder.is_absolute() or "\0" in str(folder):
            raise InputError(f"Give the folder's whole path, such as {Choices().folder}.")
        if self.home.resolve().is_relative_to(folder.resolve()) or folder.resolve().is_relative_to(
            self.home.resolve()
        ):
            raise InputError(
                f"Choose a folder apart from {self.home}, which holds your secret and originals."
            )
        Destination(folder)
        with self.changing() as state:
            self._require_rest()
            state.choices = choices.model_copy(update={"folder": folder})

    def start(self, only: str | None = None) -> None:
        with self.changing():
            for work in [self.work(only)] if only else self.pending:
                work.queued = True

    def cancel(self) -> None:
        with self.changing():
            for work in self.queue:
                work.queued = False

    def result(self, work: Work) -> bytes:
        """The saved file, as long as it is the one that was saved for `work`."""
        if "output" in work.row and work.place:
            destination = Destination(work.place.parent)
            folder, name = destination.good if work.row["ok"] else destination.failed, Path(work.place.name)
            if folder.holds_ours(name):
                return (folder.path / name).read_bytes()
        raise InputError(f"There is no saved copy of {work.name}, or it was moved or edited since.")

    def backup(self) -> bytes:
        with self.changing() as state:
            state.backed_up = self.keyring.fingerprints
            return self.keyring.file.path.read_bytes()

    def import_secret(self, content: bytes) -> None:
        with self.changing() as state:
            self._require_rest()
            state.backed_up += self.keyring.take(content)

    def _require_rest(self) -> None:
        if self.queue:
            raise InputError("Wait until the images are protected, or cancel, and then change this.")
