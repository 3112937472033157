"""Warm calls and SavedModels beside their peers, at 768×512 and 12 megapixels. Both sides get every core.

    python -m benchmarks.speed.ratios PEERS_PYTHON PHOTO DETECTOR

PHOTO is a large photo, and DETECTOR a folder from `stitchmark distil`.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.speed.inputs import prepare

ROOT = Path(__file__).resolve().parents[2]
FAST_PEERS = ("dwtDctSvd", "blind-watermark", "dwtDct")
PEERS = {
    "Mark": ["rivaGan marks"],
    "Mark, unrefined": [f"{peer} marks" for peer in FAST_PEERS],
    "`mark_file`": ["rivaGan marks"],
    "The marker's SavedModel": ["rivaGan marks"],
    "Read an intact mark": [f"{peer} reads" for peer in ("rivaGan", *FAST_PEERS)],
    "Search an unmarked image": ["rivaGan reads"],
    "Public detector": ["rivaGan reads"],
    "The detector's SavedModel": ["rivaGan reads"],
    "FGSM, 8 images": ["Foolbox"],
    "LPIPS, 256 px": ["its authors' code"],
}


def timings(python, module, folder, *arguments):
    command = [Path(python).absolute(), "-m", f"benchmarks.speed.{module}", *arguments]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    run = subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True, check=True)
    return {name: float(time) for name, time in (line.split("\t") for line in run.stdout.splitlines())}


def milliseconds(seconds):
    return f"{1000 * seconds:,.0f} ms" if seconds else ""


def main(peers_python, photo, detector):
    with tempfile.TemporaryDirectory() as folder:
        prepare(Path(folder), photo)
        ours = timings(sys.executable, "ours", folder, Path(detector).resolve())
        theirs = timings(peers_python, "peers", folder)
    print("| Work | Ours | Peer | Ratio | Ours at 12 megapixels |\n|---|---|---|---|---|")
    for work, peers in PEERS.items():
        small, large = ours.get(work) or ours[f"{work}, small"], ours.get(f"{work}, large")
        beside = "; ".join(f"{peer} in {milliseconds(theirs[peer])}" for peer in peers)
        ratios = "; ".join(f"{theirs[peer] / small:.1f}" for peer in peers)
        print(f"| {work} | {milliseconds(small)} | {beside} | {ratios} | {milliseconds(large)} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
