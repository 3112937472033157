"""Distil a public detector on ImageNet photos, and measure it on other images at a 1% false-positive rate.

python -m benchmarks.detect.public_rates DATA WALLPAPERS [plain]   # `plain` trains without the teacher
"""

import sys
import time
from pathlib import Path

import numpy as np

import detect
import ganmark
from benchmarks import held_out
from detect.public.distilling import CARD_EDITS
from stitchmark import edits

RATE = 0.01


def distilled(data, loss="mixed"):
    folder = held_out.CACHE / f"detector-{loss}"
    if not folder.exists():
        start = time.process_time()
        schooling = detect.Schooling(distil=loss == "mixed")
        source, checkpoints = Path(data, "imagenet"), held_out.CACHE / "checkpoints"
        detect.distil(held_out.secret(1), source, schooling, checkpoint_dir=checkpoints, verbose=2).save(
            folder
        )
        print(f"distilled in {(time.process_time() - start) / 60:.1f} processor minutes")
    return detect.PublicDetector.load(folder)


def main(data, wallpapers, loss="mixed"):
    detector = distilled(data, loss)

    def found(images):
        hits = [detector.find(image, RATE).found for image in images]
        return f"{sum(hits)}/{len(hits)}"

    bsds = sorted(Path(data, "photos").iterdir())[16:]
    kinds = held_out.by_kind(data, wallpapers) | {"small photos": bsds[:60]}
    for kind, paths in kinds.items():
        marked = [held_out.marked(path) for path in paths]
        print(kind, {name: found(map(edits.COMMON[name], marked)) for name in CARD_EDITS}, flush=True)
    kinds |= {"small photos": bsds, "paintings": sorted(Path(data).glob("art/*/*.jpg"))}
    for kind, paths in kinds.items():
        plain = [held_out.web_sized(path) for path in paths]
        others = (
            ganmark.mark(image, held_out.secret(n), n, refine=False) for n, image in enumerate(plain, 2)
        )
        print(kind, "unmarked", found(plain), "other secrets", found(others), flush=True)
    large = [held_out.web_sized(path, 2560) for path in held_out.photos(wallpapers)]
    for side in (320, 640, 1280, 2560):
        logits = [detector.find(edits.fit(image, side)).logit for image in large]
        print(f"unmarked photos at {side} px: logit {np.mean(logits):.1f} ± {np.std(logits):.1f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
