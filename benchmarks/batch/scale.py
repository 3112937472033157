"""Time and memory of a batch against its length.

    python -m benchmarks.batch.scale copy COUNT...         decode, encode and save 96 px JPEGs
    python -m benchmarks.batch.scale mark PHOTOS COUNT     `stitchmark mark` on real photos
    python -m benchmarks.batch.scale detect PHOTOS COUNT

`copy` does little for each file, so whatever grows in the runner itself shows. Each count gets a new process.
Clocks start at the first result, after the models have loaded.
"""

import io
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

from stitchmark.imagefile import ImageFile
from stitchmark.secret import Secret
from stitchmark_app import batch


class Copying(batch.Task):
    def apply(self, content, message, progress):
        file = ImageFile.decode(content)
        return batch.Outcome(file.encode(file.pixels), {})

    def describe(self, fields):
        return "copied"


def watch(label, command, count):
    began = time.monotonic()
    with psutil.Popen([sys.executable, *command], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as run:
        peak, lines = 0, 0
        for lines, _ in enumerate(run.stdout, 1):
            if lines % max(1, count // 50) == 0 or lines == 1:
                now, peak = (time.monotonic(), sum(run.cpu_times()[:2])), max(peak, run.memory_info().rss)
            if lines == 1:
                first = now
    assert lines == count
    seconds, processor = np.subtract(now, first)
    print(
        f"{label}, {count} files: {first[0] - began:.1f} s to the first result, then {seconds:.1f} s "
        f"with {processor / seconds:.2f} cores busy; {peak / 1e6:.0f} MB"
    )


def copies(folder, count):
    file = io.BytesIO()
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (96, 96, 3), np.uint8)).save(file, "JPEG")
    (folder / "in").mkdir()
    for number in range(count):
        (folder / "in" / f"{number}.jpg").write_bytes(file.getvalue())
    for label in ("copy", "copy, already done"):
        watch(label, [__file__, "copy-in", str(folder)], count)


def photos(folder, name, source, count):
    Secret.create().save(folder / "secret")
    (folder / "list").write_text("".join(f"{path}\n" for path in sorted(Path(source).iterdir())[:count]))
    command = ["-m", "stitchmark_app.main", name, f"--list={folder}/list", f"--secret={folder}/secret"]
    watch(name, command + [f"--out={folder}/out"] * (name == "mark"), count)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["copy-in", place]:
            batch.run(Copying(), batch.Inputs([Path(place, "in")]), Path(place, "out"), as_json=True)
        case ["copy", *counts]:
            for count in counts:
                with tempfile.TemporaryDirectory() as place:
                    copies(Path(place), int(count))
        case [name, source, count]:
            with tempfile.TemporaryDirectory() as place:
                photos(Path(place), name, source, int(count))
