"""Distil a public detector on ImageNet photos, and measure it on other images at 1% false hits.

python -m benchmarks.detect.public_rates DATA WALLPAPERS
"""

import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image

import detect
import ganmark
from benchmarks import held_out
from detect.public.distil import CARD_EDITS

RATE = 0.01
EDITS = {name: edit for name, edit in CARD_EDITS.items() if name not in ("mirror", "greyscale")}


def distilled(data):
    folder = held_out.CACHE / "detector"
    if not folder.exists():
        start, checkpoints = time.process_time(), held_out.CACHE / "checkpoints"
        source = Path(data, "imagenet")
        detect.distil(held_out.secret(1), source, checkpoint_dir=checkpoints, seed=0, verbose=2).save(folder)
        print(f"distilled in {(time.process_time() - start) / 60:.1f} processor minutes", flush=True)
    return detect.PublicDetector.load(folder)


def shrunk(path):
    saved = held_out.CACHE / "small" / f"{path.stem}.png"
    saved.parent.mkdir(exist_ok=True)
    Image.fromarray(held_out.web_sized(path, 360)).save(saved)
    return saved


def main(data, wallpapers):
    detector = distilled(data)

    def found(images):
        hits = [detector.find(image, RATE).found for image in images]
        return f"{sum(hits)}/{len(hits)}"

    card = detector.card
    print(f"its card, {card.measured_on} ImageNet photos at {card.measured_at}: {card.found}", flush=True)
    photos = sorted(Path(data, "photos").iterdir())[:200]
    larger = [path for paths in held_out.by_kind(data, wallpapers).values() for path in paths]
    kinds = {"481×321": photos[:50], "360×240": map(shrunk, photos[50:100]), "larger": larger}
    for kind, paths in kinds.items():
        marked = list(map(held_out.marked, paths))
        print(kind, {name: found(map(edit, marked)) for name, edit in EDITS.items()}, flush=True)
    plain = list(map(held_out.web_sized, photos + larger))
    others = (ganmark.mark(x, held_out.secret(n), n, refine=False) for n, x in enumerate(plain[100:200], 2))
    edited = (edit(x) for x, edit in zip(plain, np.resize(list(EDITS.values())[1:], len(plain)), strict=True))
    print("unmarked", found(plain), "unmarked and edited", found(edited), "other secrets", found(others))


if __name__ == "__main__":
    main(*sys.argv[1:])
