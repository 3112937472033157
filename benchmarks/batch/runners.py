"""Throughput of the local path and of Beam with 1 and 2 workers, and a Beam worker killed in mid-run.

    python -m benchmarks.batch.runners mark|detect PHOTOS COUNT [--root s3://BUCKET/FOLDER] [--only NAME...]

`mark` runs with --no-refine. Every worker is held to one thread, so that only their number differs.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

import psutil

from stitchmark.data.walk import is_image, walk
from stitchmark.secret import Secret
from stitchmark_app import storage

BEAM = "--runner=DirectRunner"
WAYS = {
    "local-1": ["--jobs=1"],
    "local-2": ["--jobs=2"],
    "beam-1": [BEAM, "--jobs=1"],
    "beam-2": [BEAM, "--jobs=2"],
    "beam-2-killed": [BEAM, "--jobs=2"],
}
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"], "1")


def timed(way, command, count):
    began, rows = time.monotonic(), []
    command = [sys.executable, "-m", "stitchmark_app.main", *command, "--json", *WAYS[way]]
    with psutil.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=os.environ | ONE_THREAD
    ) as run:
        for line in run.stdout:
            rows.append(json.loads(line) | {"at": time.monotonic() - began})
            if way.endswith("killed") and len(rows) == count // 2:
                max(run.children(), key=lambda child: child.memory_info().rss).kill()
    assert len({row["path"] for row in rows}) == len(rows) == count
    first, last, errors = rows[0]["at"], rows[-1]["at"], sum("error" in row for row in rows)
    print(
        f"{way}: first result after {first:.1f} s, all after {last:.1f} s; "
        f"{(count - 1) / (last - first):.1f} files/s in between; {errors} errors",
        flush=True,
    )


def main(args, scratch):
    root = (args.root or scratch) / uuid.uuid4().hex
    Secret.create().save(scratch / "secret")
    photos = list(filter(is_image, walk(args.photos)))[: args.count]
    names = [f"{number}{photo.suffix}" for number, photo in enumerate(photos)]
    for name, photo in zip(names, photos, strict=True):
        storage.write(root / "in" / name, photo.read_bytes())
    outputs = set()
    for way in args.only:
        marking = ["--no-refine", "--message=7", f"--out={root / way}"] if args.command == "mark" else []
        timed(way, [args.command, str(root / "in"), f"--secret={scratch}/secret", *marking], len(names))
        if marking:
            outputs.add(tuple(storage.sha256(root / way / name) for name in names))
    if outputs:
        print("Every way saved the same bytes." if len(outputs) == 1 else "THE OUTPUTS DIFFER.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("command", choices=["mark", "detect"])
    parser.add_argument("photos", type=Path)
    parser.add_argument("count", type=int)
    parser.add_argument("--root", type=storage.place, help="where to put the files, which stay there")
    parser.add_argument("--only", nargs="+", choices=WAYS, default=list(WAYS))
    with tempfile.TemporaryDirectory() as folder:
        main(parser.parse_args(), Path(folder))
