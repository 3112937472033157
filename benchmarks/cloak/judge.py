"""Measure the files that benchmarks.cloak.effect saved: on whole pictures, with the real autoencoders.

    python -m benchmarks.cloak.judge OUT/WORK...

The product measures a sample of tiles, so this also checks its verdicts. The default's files are judged
further, on their middle square: after edits and purifiers, and by their round trips. It wants a GPU. A run
carries on from the last, and benchmarks.cloak.tables prints the results.
"""

import json
import sys
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from cloak import evaluate
from cloak.canvas import Canvas
from cloak.encoders import resolve
from cloak.html_report import round_trip
from cloak.masking import flat
from cloak.preprocess import scaled, to_unit, trainer_view
from cloak.settings import FAMILIES, TRAINER_SIDE
from cloak.visibility import lpips_map
from stitchmark import edits, metrics
from stitchmark.imagefile import read_pixels

PURIFIERS = {
    "denoise": edits.denoise,
    "noise, then denoise": lambda view: cv2.fastNlMeansDenoisingColored(edits.noise(view, 12), None, 8, 8),
}


def middle(image):
    side = min(image.shape[:2]) // 8 * 8 - 8
    top, left = ((length - side) // 16 * 8 + evaluate.SHIFT for length in image.shape[:2])
    return np.ascontiguousarray(image[top : top + side, left : left + side])


def progress_on(family, target):
    encode = resolve(family).encode
    goal = encode(to_unit(target))

    def progress(original, *changed):
        before, *after = (np.linalg.norm(encode(to_unit(image)) - goal) for image in (original, *changed))
        return [float(1 - distance / before) for distance in after]

    return progress


def in_depth(family, folder, target, view, seen, noisy):
    progress = progress_on(family, target)
    trips = {
        name: round_trip(family, image)
        for name, image in {"view": view, "seen": seen, "noisy": noisy}.items()
    }
    for name, picture in (trips | {"target": target}).items():
        Image.fromarray(scaled(picture, 336)).save(folder / f"{family}-{name}.png")
    edited = {
        name: progress(edit(view), edit(seen))[0] for name, edit in (evaluate.EDITS | PURIFIERS).items()
    }
    return edited | {
        "unedited": progress(view, seen)[0],
        "round trip": progress(trips["view"], trips["seen"])[0],
        "trips": metrics.lpips(trips["view"], trips["seen"]),
        "noise trips": metrics.lpips(trips["view"], trips["noisy"]),
    }


def looks(view, seen):
    difference, plain = seen.astype(float) - view, flat(view)
    return {
        "psnr": metrics.psnr(view, seen),
        "cast": float(np.abs(difference.mean((0, 1))).max()),
        "flat_error": float(np.sqrt(np.mean(difference[plain] ** 2))) if plain.mean() > 0.05 else None,
        "worst_patch": float(cv2.blur(lpips_map(to_unit(view), to_unit(seen)), (2, 2)).max()),
    }


def judged(canvas, folder, method):
    file = read_pixels(next(path for path in folder.glob(f"{method}.*") if path.suffix in (".jpg", ".png")))
    found = looks(canvas.view(TRAINER_SIDE), trainer_view(file))
    for family in FAMILIES:
        side = resolve(family).scale * TRAINER_SIDE
        target, view, seen = canvas.target(side), canvas.view(side), trainer_view(file, side)
        noisy, _ = evaluate.equal_noise(view, seen, canvas.opacity(side))
        progress = progress_on(family, evaluate.whole_cells(target))
        effect, noise = progress(*map(evaluate.whole_cells, (view, seen, noisy)))
        found[family] = {"effect": effect, "noise": noise}
        if method == "normal":
            found[family] |= in_depth(family, folder, *map(middle, (target, view, seen, noisy)))
    return found


def judge(folder):
    artwork = read_pixels(next(folder.glob("original.*")))
    canvas = Canvas(artwork, TRAINER_SIDE, np.float32(np.load(folder / "strokes.npy")))
    for path in sorted(folder.glob("*.json")):
        if "judged" not in (record := json.loads(path.read_text())):
            path.write_text(json.dumps(record | {"judged": judged(canvas, folder, path.stem)}))
            print(folder.name, path.stem, "judged", flush=True)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        judge(Path(name))
