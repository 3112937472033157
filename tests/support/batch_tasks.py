"""Tasks that need no models. Other processes import this module too."""

import os
import signal
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from places import ROOT

from stitchmark.errors import InputError
from stitchmark_app.batch import Outcome, Task

WITH_TESTS = {**os.environ, "PYTHONPATH": os.pathsep.join([str(Path(__file__).parent), str(ROOT)])}


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def files(root):
    found = {path.relative_to(root).as_posix(): path for path in root.rglob("[!.]*") if path.is_file()}
    return {name: path.read_bytes() for name, path in found.items() if not name.startswith(".")}


def shout(content, message=None):
    if content == b"bad":
        raise InputError("Not an image.")
    ending = b"!" if message is None else b"%d" % message
    return Outcome(content + ending, {"length": len(content)}, ok=content != b"weak")


@dataclass
class Calling(Task):
    work: Callable = shout
    chosen: dict | None = None
    bytes_per_file = 1

    def settings(self):
        return self.chosen or {}

    def apply(self, content, message, progress):
        return self.work(content, message)

    def describe(self, fields):
        return f"{fields.get('length')} bytes"


@dataclass
class Logging(Calling):
    """Notes in a file which process loaded it, and which worked on what."""

    log: Path = Path()

    def note(self, text):
        with self.log.open("a") as log:
            log.write(f"{os.getpid()} {text}\n")

    def load(self):
        self.note("load")

    def apply(self, content, message, progress):
        self.note(content.hex())
        return super().apply(content, message, progress)


class InProcesses(Logging):
    holds_gil = True


class Dying(Logging):
    """Kills its own process at the file `once`, the first time, and at the file `always`."""

    def apply(self, content, message, progress):
        is_new = content.hex() not in self.log.read_text()
        outcome = super().apply(content, message, progress)
        if content == b"always" or (content == b"once" and is_new):
            os.kill(os.getpid(), signal.SIGKILL)
        return outcome
