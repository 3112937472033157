"""A batch's own cost: time, and the launcher's memory, against the number of files.

    python -m benchmarks.batch.scale COUNT... [--runner DirectRunner] [--root s3://BUCKET/FOLDER]

The task only counts a file's bytes, so whatever grows in the runner itself shows.
"""

import argparse
import subprocess
import sys
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from stitchmark_app import batch, storage
from stitchmark_app.beam import beam_runner


class Counting(batch.Task):
    def apply(self, content, message, progress):
        return batch.Outcome(b"", {"bytes": len(content)})

    def describe(self, fields):
        return f"{fields['bytes']} bytes"


def fill(folder, count):
    if isinstance(folder, Path):  # No need to wait for the disk.
        folder.mkdir()
    write = Path.write_bytes if isinstance(folder, Path) else storage.write
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda number: write(folder / f"{number}.jpg", b"image"), range(count)))


def measure(folder, count, runner):
    command = [
        sys.executable,
        "-m",
        __spec__.name,
        f"--scan={folder}",
        *[f"--runner={runner}"] * bool(runner),
    ]
    began, peak, lines = time.monotonic(), 0, 0
    with psutil.Popen(command, stdout=subprocess.PIPE) as launcher:
        for lines, _ in enumerate(launcher.stdout, 1):
            if lines % 100 == 1 and lines < count - 200:
                peak = max(peak, launcher.memory_info().rss)
    assert lines == count
    print(f"{count:,} files: {time.monotonic() - began:.1f} s, {peak / 1e6:.0f} MB in the launcher")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("counts", nargs="*", type=int)
    parser.add_argument("--runner")
    parser.add_argument("--root", type=storage.place, help="where to put the files, which stay there")
    parser.add_argument("--scan", type=storage.place, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.scan:
        runner = args.runner and beam_runner(args.runner, [], None)
        batch.run(Counting(), batch.Inputs([args.scan]), None, as_json=True, runner=runner)
    for count in args.counts:
        with tempfile.TemporaryDirectory() as scratch:
            fill(folder := (args.root or Path(scratch)) / uuid.uuid4().hex, count)
            measure(folder, count, args.runner)
