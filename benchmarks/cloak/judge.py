"""Examine the default's files that benchmarks.cloak.effect saved, with the real autoencoders.

    python -m benchmarks.cloak.judge TEST[,TEST...] OUT/WORK...

`trips` compares round trips with those of equal noise, and `purifiers` measures what those leave, both on the
middle square. `whole` checks the sample of tiles against the whole picture. `looks` measures what
shows. Then benchmarks.cloak.tables prints the results.
"""

import itertools
import json
import sys
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from benchmarks.cloak.effect import canvas_of
from cloak import evaluate
from cloak.encoders import resolve
from cloak.html_report import round_trip
from cloak.preprocess import to_unit, trainer_view
from cloak.visibility import lpips_map
from stitchmark import edits, metrics
from stitchmark.imagefile import read_pixels

PURIFIERS = {
    "denoise": edits.denoise,
    "noise, then denoise": lambda view: cv2.fastNlMeansDenoisingColored(edits.noise(view, 12), None, 8, 8),
}


SQUARE = 192


def middle(image):
    top, left = ((length - SQUARE) // 16 * 8 + evaluate.SHIFT for length in image.shape[:2])
    return np.ascontiguousarray(image[top : top + SQUARE, left : left + SQUARE])


def progress_on(family, target):
    encode = resolve(family).encode
    goal = encode(to_unit(target))

    def progress(original, *changed):
        before, *after = (np.linalg.norm(encode(to_unit(image)) - goal) for image in (original, *changed))
        return [float(1 - distance / before) for distance in after]

    return progress


def trips(folder, family, target, view, seen):
    target, view, seen = map(middle, (target, view, seen))
    pictures = {"view": view, "seen": seen, "noisy": evaluate.equal_noise(view, seen, 1)[0]}
    copies = {name: round_trip(family, picture) for name, picture in pictures.items()}
    for name, picture in (copies | {"target": target}).items():
        Image.fromarray(picture).save(folder / f"{family}-{name}.png")
    cloaked, noisy = (metrics.lpips(copies["view"], copies[name]) for name in ("seen", "noisy"))
    return {"trips": cloaked / noisy}


def purifiers(folder, family, target, view, seen):
    """It needs the copies that `trips` saved."""
    progress, pair = progress_on(family, middle(target)), (middle(view), middle(seen))
    copies = (read_pixels(folder / f"{family}-{name}.png") for name in ("view", "seen"))
    pairs = {"nothing": pair, "round trip": copies} | {
        name: map(each, pair) for name, each in PURIFIERS.items()
    }
    return {"after": {name: progress(*each)[0] for name, each in pairs.items()}}


def whole(folder, family, *images):
    target, view, seen = map(evaluate.whole_cells, images)
    return {"whole": progress_on(family, target)(view, seen)[0]}


def looks(folder, family, target, view, seen):
    cells = lpips_map(to_unit(view), to_unit(seen)) if family == "sd" else np.zeros((2, 2))
    return {
        "psnr": metrics.psnr(view, seen),
        "cast": float(np.abs((seen.astype(float) - view).mean((0, 1))).max()),
        "worst patch": float(cv2.blur(cells, (2, 2)).max()),
    }


def judge(folder, tests):
    canvas, path = canvas_of(folder), folder / "normal.json"
    file = read_pixels(next(path for path in folder.glob("normal.*") if path.suffix != ".json"))
    record = json.loads(path.read_text())
    for test, (family, effect) in itertools.product(tests, record["effects"].items()):
        side = effect["side"]
        found = test(folder, family, canvas.target(side), canvas.view(side), trainer_view(file, side))
        effect |= found
        path.write_text(json.dumps(record))
        print(folder.name, family, found, flush=True)


if __name__ == "__main__":
    named = {test.__name__: test for test in (trips, purifiers, whole, looks)}
    for name in sys.argv[2:]:
        judge(Path(name), [named[test] for test in sys.argv[1].split(",")])
