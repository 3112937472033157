"""How visible the default mark is beside version 1's, and how far it moves ResNet-18's answer in PyTorch.

python -m benchmarks.ganmark.quality DATA WALLPAPERS PEERS_PYTHON RELEASE

RELEASE is a checkout of the release that wrote version 1 marks. Everything is measured from saved PNG files.
"""

import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np

import ganmark
from benchmarks import held_out
from stitchmark import edits
from stitchmark.imagefile import read_pixels

# LPIPS is costly, so it sees the centre of every second picture.
LPIPS_SIDE = 160
IN_THE_RELEASE = """
import sys, PIL.Image, ganmark, stitchmark
for source, target in zip(sys.argv[1::2], sys.argv[2::2]):
    ganmark.mark(PIL.Image.open(source), stitchmark.Secret.create(), 1).save(target, compress_level=1)
"""


def files_of(path):
    original = held_out.web_sized(path)
    plain = partial(ganmark.mark, original, held_out.secret(1), held_out.MESSAGE, refine=False)
    noisy = partial(edits.noise, original, np.std(held_out.marked(path) - original.astype(np.float32)))
    makers = {"original": original.copy, "unrefined": plain, "equal noise": noisy}
    files = {name: held_out.cached(name, path, make) for name, make in makers.items()}
    (held_out.CACHE / "release").mkdir(exist_ok=True)
    release = held_out.CACHE / "release" / files["original"].name
    return files | {"marked": held_out.marked_png(path), "release": release}


def pairs(pictures, name):
    return [file for files in pictures for file in (files["original"], files[name])]


def central_lpips(*images):
    top, left = (max(0, side - LPIPS_SIDE) // 2 for side in images[0].shape[:2])
    return ganmark.lpips(*(image[top : top + LPIPS_SIDE, left : left + LPIPS_SIDE] for image in images))


def measured(measure, pictures, name):
    return np.array([measure(read_pixels(files["original"]), read_pixels(files[name])) for files in pictures])


def shifts(peers_python, pictures, name):
    judge = [peers_python, Path(__file__).with_name("pytorch_judges.py"), "shifts", *pairs(pictures, name)]
    return [json.loads(line) for line in subprocess.check_output(judge, text=True).splitlines()]


def main(data, wallpapers, peers_python, release):
    kinds = held_out.with_small_photos(data, wallpapers)
    pictures = [files_of(path) for paths in kinds.values() for path in paths]
    kind_of = np.repeat(list(kinds), [len(paths) for paths in kinds.values()])

    def show(title, values, step=1):
        values = np.array(values)
        means = ", ".join(f"{kind} {values[kind_of[::step] == kind].mean():.3f}" for kind in kinds)
        print(
            f"{title}: mean of {len(values)} {values.mean():.3f}, least {values.min():.3f}; {means}",
            flush=True,
        )

    for name in ("marked", "unrefined"):
        show(f"PSNR, {name}", measured(ganmark.psnr, pictures, name))
    for name, step in [("marked", 1), ("equal noise", 5)]:
        rows = shifts(peers_python, pictures[::step], name)
        for view in rows[0]:
            show(f"shift, {name}, {view}", [row[view] for row in rows], step)
    some, environment = pictures[::2], os.environ | {"PYTHONPATH": release}
    command = [sys.executable, "-c", IN_THE_RELEASE, *pairs(some, "release")]
    subprocess.run(command, cwd=release, env=environment, check=True)
    for name in ("marked", "release"):
        show(f"PSNR, {name}", measured(ganmark.psnr, some, name), 2)
        show(f"LPIPS, {name}", measured(central_lpips, some, name), 2)


if __name__ == "__main__":
    main(*sys.argv[1:])
