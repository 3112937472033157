"""Time each feature beside its peers: through Python, the command line and the SavedModels.

python benchmarks/speed.py PEERS_PYTHON PHOTO DETECTOR [GROUP...]

PHOTO is a large photo, and DETECTOR a folder from `stitchmark distil`. Each group has a process of its own
on one thread, so that its peak memory is its own. The cloak's race is `cloak_race.py`, and that of
`gen_adversaries` is `frontier_reference.py`.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import held_out
from PIL import Image, ImageOps

HERE = Path(__file__).resolve().parent
ONE_THREAD = dict.fromkeys(
    [
        "TF_NUM_INTRAOP_THREADS",
        "TF_NUM_INTEROP_THREADS",
        "OMP_NUM_THREADS",
        "OPENBLAS_NUM_THREADS",
        "OPENCV_FOR_THREADS_NUM",
    ],
    "1",
)
OURS = ["mark", "find", "public", "huge", "networks", "classifier", "served"]
PEERS = ["invisible_watermark", "blind_watermark", "pytorch"]
IMPORT_ALONE = "from stitchmark_app import startup; startup.import_tensorflow_quietly(); import keras"
COMMANDS = [
    "--help",
    "keygen new.secret",
    "mark small.png --secret secret --out plain --no-refine",
    "mark small.png --secret secret --out refined",
    "mark large.jpg --secret secret --out refined",
    "detect refined/small.png --secret secret",
    "detect refined/small.png --detector detector",
]


def launch(name, command, folder, quiet=False):
    start, output = time.perf_counter(), subprocess.DEVNULL if quiet else None
    # Without cached bytecode, which any install has after its first run, every import is twice as slow.
    environment = os.environ | ONE_THREAD | {"PYTHONDONTWRITEBYTECODE": ""}
    process = subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    failed = f", exit code {os.waitstatus_to_exitcode(status)}" if status else ""
    print(
        f"[{name}: {time.perf_counter() - start:.2f} s, {usage.ru_utime + usage.ru_stime:.2f} of processor, "
        f"{usage.ru_maxrss / 2**20:.2f} GB{failed}]",
        flush=True,
    )


def main(peers_python, photo, detector, *chosen):
    with tempfile.TemporaryDirectory() as folder:
        for name, size in [("small.png", (512, 768)), ("large.jpg", (3000, 4000))]:
            ImageOps.fit(Image.open(photo), size[::-1]).save(Path(folder, name), quality=92)
        held_out.secret(1).save(Path(folder, "secret"))
        Path(folder, "detector").symlink_to(Path(detector).resolve())
        for group in chosen or [*OURS, *PEERS, "commands"]:
            if group in OURS:
                launch(group, [sys.executable, HERE / "speed_ours.py", group], folder)
            elif group in PEERS:
                launch(group, [Path(peers_python).absolute(), HERE / "speed_peers.py", group], folder)
            else:
                launch("import tensorflow", [sys.executable, "-c", IMPORT_ALONE], folder)
                for line in COMMANDS:
                    launch(
                        line, [sys.executable, "-m", "stitchmark_app.main", *line.split()], folder, quiet=True
                    )


if __name__ == "__main__":
    main(*sys.argv[1:])
