"""The trained generator beside plain keyed noise under a hand-made mask, at equal LPIPS.

python -m benchmarks.ganmark.generator DATA WALLPAPERS
"""

import sys

import cv2
import numpy as np

import ganmark
from benchmarks import held_out
from ganmark import grid
from ganmark.embed import Embedding
from ganmark.generator import shipped_generator
from ganmark.keyed import mark_key
from ganmark.read import Gridded, Reading
from stitchmark import edits

EDITS = ("none", "jpeg 50", "jpeg 30", "half size", "blur 1.5", "noise 10")
KEY = mark_key(held_out.secret(1).current)


class HandMade:
    """Keyed noise, scaled by the picture's local contrast."""

    @staticmethod
    def shape_noise(noise, luma, limit, energy):
        mask = 1 + np.sqrt(cv2.GaussianBlur((luma - cv2.GaussianBlur(luma, (0, 0), 1.5)) ** 2, (0, 0), 1.5))
        return noise * mask * np.sqrt(energy / np.mean((noise * mask) ** 2))


def compare(image):
    ours, plain = (
        Embedding(Gridded(image), KEY, held_out.MESSAGE, shaper, False)
        for shaper in (shipped_generator(), HandMade)
    )
    centre = tuple(slice(side // 2 - 144, side // 2 + 144) for side in image.shape[:2])

    def distance(marked):
        return ganmark.lpips(image[centre], marked[centre])

    wanted, strength = distance(ours.pixels()), 1.0
    for _ in range(2):
        strength *= (wanted / distance(plain.pixels(strength))) ** 0.55
    for marked in (ours.pixels(), plain.pixels(strength)):
        lumas = (grid.luma(edits.COMMON[name](marked), ours.luma.shape) for name in EDITS)
        yield [
            distance(marked),
            ganmark.psnr(image, marked),
            *(Reading.in_place(KEY, luma).z for luma in lumas),
        ]


def main(data, wallpapers):
    paths = [path for paths in held_out.by_kind(data, wallpapers).values() for path in paths][::4]
    rows = np.array([list(compare(held_out.web_sized(path))) for path in paths])
    print(f"medians over {len(paths)} images:", "lpips", "psnr", *EDITS, sep=", ")
    for name, medians in zip(("generator", "hand-made mask"), np.median(rows, 0), strict=True):
        print(name, *(f"{value:.3g}" for value in medians), sep=", ")


if __name__ == "__main__":
    main(*sys.argv[1:])
