"""Time each feature beside its peers: through Python, the command line and the SavedModels.

python -m benchmarks.speed PEERS_PYTHON PHOTO DETECTOR [GROUP...]

PHOTO is a large photo, and DETECTOR a folder from `stitchmark distil`. Each group has a process of its own
on one thread, so that its peak memory is its own. Distilling takes as long as all of this, and
`detector_rates.py` times it.
"""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from PIL import Image, ImageOps

from benchmarks import held_out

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
OURS = ["mark", "find", "public", "huge", "shield", "networks", "cloak", "classifier", "served"]
PEERS = ["invisible_watermark", "blind_watermark", "pytorch"]
# Run as a user does, once.
COMMANDS = [
    "--help",
    "keygen new.secret",
    "mark large.jpg --secret secret --out large",
    "detect large/large.jpg --secret secret",
    "detect small.png --secret secret",
]
# Run twice, to tell the start-up from the work.
WITH_TENSORFLOW = [
    "mark small.png --secret secret --out plain{n} --no-refine",
    "mark small.png --secret secret --out refined{n}",
    "detect refined1/small.png --detector detector",
    "recalibrate --detector detector --data photos --out detector{n}",
    "shield sample.npz --secret secret --out shielded{n}.npz --licence {n}.licence",
    "unshield shielded1.npz --licence 1.licence --out restored{n}.npz",
    "model watermark model.keras --data sample.npz --out marked{n}.keras --key {n}.key",
    "model verify marked1.keras --key 1.key",
    "model audit marked1.keras --key 1.key --data sample.npz --changes quantise --chart {n}.png",
    "export classifier marked1.keras --out classifier",
    "export marker --secret secret --out marker",
    "cloak square.png --effort fast --out cloaked{n}",
    "protect square.png --effort fast --secret secret --out protected{n}",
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


def prepare(folder, photo, detector):
    import stitchmark
    from stitchmark.networks import small

    for name, size in [("small.png", (768, 512)), ("square.png", (512, 512)), ("large.jpg", (4000, 3000))]:
        ImageOps.fit(Image.open(photo), size).save(folder / name, quality=92)
    (folder / "photos").mkdir()
    with Image.open(folder / "large.jpg") as large:
        for n in range(30):  # Each of its own size, which would show any tracing for each.
            large.crop((100 * n, 1000, 110 * n + 300, 1400)).save(folder / "photos" / f"{n}.jpg")
    held_out.secret(1).save(folder / "secret")
    (folder / "detector").symlink_to(Path(detector).resolve())
    (folder / "sample.npz").symlink_to(stitchmark.sample_path())
    data = stitchmark.load(stitchmark.sample_path())
    small.train(small.convnet((28, 28, 1), 10), data, 1).save(folder / "model.keras")


def main(peers_python, photo, detector, *chosen):
    with tempfile.TemporaryDirectory() as folder:
        # In another process, since a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(prepare, Path(folder), photo, detector).result()
        for group in chosen or [*OURS, *PEERS, "commands"]:
            if group in OURS:
                launch(group, [sys.executable, HERE / "speed_ours.py", group], folder)
            elif group in PEERS:
                launch(group, [Path(peers_python).absolute(), HERE / "speed_peers.py", group], folder)
            else:
                for line in COMMANDS:
                    launch(
                        line, [sys.executable, "-m", "stitchmark_app.main", *line.split()], folder, quiet=True
                    )
                for line in WITH_TENSORFLOW:
                    launch(line, [sys.executable, HERE / "speed_command.py", *line.split()], folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
