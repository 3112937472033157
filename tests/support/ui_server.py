"""The page in a process of its own, with a stand-in for the cloak that waits while a file `hold` exists."""

import contextlib
import os
import re
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from stitchmark.imagefile import ImageFile
from stitchmark_app.batch import Outcome, Task


@dataclass
class Inverting(Task):
    options: dict

    def settings(self):
        return self.options

    def apply(self, content, message, progress):
        progress(0.1, "cloaking")
        while Path("hold").exists():
            time.sleep(0.02)
            progress(0.1, "cloaking")
        with Path("worked").open("a") as log:
            log.write("x")
        file = ImageFile.decode(content)
        took = bool(file.pixels.std() > 0)
        return Outcome(
            file.encode(255 - file.pixels), {"took": took, "effect": 0.3, "noise_effect": 0.01}, took
        )

    def describe(self, fields):
        return ""


def inverting(studio):
    return Inverting(studio.state.choices.cloak_options)


@contextlib.contextmanager
def started(folder):
    """The process, and an address that opens its page once."""
    environment = {**os.environ, "HOME": str(folder), "XDG_CONFIG_HOME": str(folder)}
    command = [sys.executable, __file__]
    with subprocess.Popen(command, cwd=folder, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            line = process.stderr.readline()
            address = re.search(r"http://\S+", line)
            assert address, line + process.stderr.read()
            yield process, address[0]
        finally:
            process.kill()


if __name__ == "__main__":
    from stitchmark_app.ui.launch import serve

    serve(Path("home").absolute(), 0, False, inverting)
