"""Each command as a user runs it: a new process, every core, from start to exit.

    python -m benchmarks.speed.commands PHOTO PHOTOS [WORD...]

PHOTO is a large photo, and PHOTOS a folder of others to distil on. WORD leaves out the commands that have it.
"""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

COMMANDS = [
    "--help",
    "keygen new.secret",
    "identity new.identity --name Benchmark",
    "ui --no-browser --home home",
    "mark small.png --secret secret --out plain --no-refine",
    "mark small.png --secret secret --out refined",
    "mark large.jpg --secret secret --out refined",
    "protect large.jpg --secret secret --out signed --layers mark,tag --sign new.identity",
    "detect refined/small.png --secret secret",
    "detect small.png --secret secret",
    "detect refined/large.jpg --secret secret --report report",
    "distil --secret secret --data photos --out detector",
    "detect refined/small.png --detector detector",
    "shield sample.npz --secret secret --out shielded.npz --licence sample.licence",
    "unshield shielded.npz --licence sample.licence --out restored.npz",
    "model watermark model.keras --data sample.npz --out marked.keras --key model.key",
    "model verify marked.keras --key model.key",
    "export classifier marked.keras --key model.key --out classifier",
    "export marker --secret secret --out marker",
    "cloak small.png --effort fast --out cloaked",
    "protect small.png --effort fast --secret secret --out protected",
]


def prepare(folder, photo, photos):
    import stitchmark
    from benchmarks.speed import inputs
    from stitchmark.networks import small

    inputs.prepare(folder, photo)
    (folder / "photos").symlink_to(Path(photos).resolve())
    (folder / "sample.npz").symlink_to(stitchmark.sample_path())
    data = stitchmark.load(stitchmark.sample_path())
    small.train(small.convnet((28, 28, 1), 10), data, 2).save(folder / "model.keras")


def row(line, folder):
    command, start = [sys.executable, "-m", "stitchmark_app.main", *line.split()], time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    for message in process.stderr:
        if b"in a browser" in message:  # The page is timed until it can be opened.
            process.terminate()
    _, status, usage = os.wait4(process.pid, 0)
    seconds, code = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
    return f"| `{line}` | {seconds:.1f} | {usage.ru_maxrss / 2**20:.1f} | {code} |"


def main(photo, photos, *left_out):
    # Without cached bytecode, which any install has after its first run, every import is twice as slow.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as folder:
        # In another process, since a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(prepare, Path(folder), photo, photos).result()
        print("| Command | Seconds | Peak GB | Exit code |\n|---|---|---|---|")
        for line in COMMANDS:
            if not any(word in line for word in left_out):
                print(row(line, folder), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
