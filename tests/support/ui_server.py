"""The page in a process of its own, with a stand-in for the cloak that files in its folder steer.

While `hold` exists it waits in mid-work, and while `hang` exists it waits in its download. With `offline` the
download fails, with `weak` the cloak does not take, and with `full` the disk is full. `real` turns it off.
"""

import contextlib
import errno
import os
import re
import subprocess
import sys
import time
from dataclasses import dataclass, replace
from pathlib import Path

import cloak
from stitchmark.errors import InputError
from stitchmark.imagefile import ImageFile
from stitchmark_app.batch import Outcome, Task


@dataclass
class Inverting(Task):
    options: dict

    def load(self):
        while Path("hang").exists():
            time.sleep(0.02)
        if Path("offline").exists():
            raise InputError("The download failed.")

    def settings(self):
        return self.options

    def apply(self, content, message, progress):
        progress(0.1, "cloaking")
        while Path("hold").exists():
            time.sleep(0.02)
            progress(0.1, "cloaking")
        if Path("full").exists():
            raise OSError(errno.ENOSPC, "No space left on device")
        with Path("worked").open("a") as log:
            log.write("x")
        file = ImageFile.decode(content)
        took = bool(file.pixels.std() > 0) and not Path("weak").exists()
        return Outcome(
            file.encode(255 - file.pixels), {"took": took, "effect": 0.3, "noise_effect": 0.01}, took
        )

    def describe(self, fields):
        return ""


def make_task(portfolio, choices):
    from stitchmark_app.ui.queue_runner import protect_task

    if not choices.cloak:
        return protect_task(portfolio, choices)
    if not Path("real").exists():
        return Inverting(choices.cloak_options)
    task = protect_task(portfolio, choices)
    return replace(task, style=cloak.Style.of("dots"), options={**task.options, "side": 64})


@contextlib.contextmanager
def started(folder):
    """The process, and an address that opens its page once."""
    cache = os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache"))
    environment = {**os.environ, "HOME": str(folder), "XDG_CONFIG_HOME": str(folder), "XDG_CACHE_HOME": cache}
    command = [sys.executable, "-P", __file__]
    with subprocess.Popen(command, cwd=folder, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            line = process.stderr.readline()
            address = re.search(r"http://\S+", line)
            assert address, line + process.stderr.read()
            yield process, address[0]
        finally:
            process.kill()


if __name__ == "__main__":
    from stitchmark_app.startup import quieten_tensorflow
    from stitchmark_app.ui.launch import serve

    quieten_tensorflow()
    serve(Path("home").absolute(), 0, False, make_task=make_task)
