"""What someone without the secret achieves with marked images, and with a public detector if one is given.

python -m benchmarks.ganmark.outsider DATA WALLPAPERS [DETECTOR]
"""

import sys
from pathlib import Path

import cv2
import numpy as np
import tensorflow as tf

import detect
import ganmark
from benchmarks import held_out
from ganmark import grid
from ganmark.read import Gridded, residual
from stitchmark import edits
from stitchmark.fgsm import fgsm_step

SECRET = held_out.secret(1)


def at_decibels(image, change, decibels):
    change = change.reshape(*image.shape[:2], -1)
    change = change * 255 / 10 ** (decibels / 20) / (np.sqrt(np.mean(change**2)) + 1e-9)
    return np.clip(np.rint(image + change), 0, 255).astype(np.uint8)


def report(name, images, detector=None):
    findings = [detect.find_mark(image, SECRET) for image in images]
    public = (
        f"; public detector {sum(detector.find(image, 0.01).found for image in images)}" if detector else ""
    )
    median = np.median([finding.score for finding in findings])
    print(
        f"{name}: found {sum(map(bool, findings))}/{len(images)}, median score {median:.1f}{public}",
        flush=True,
    )


def detail(image):
    """On one flat period."""
    return np.bincount(*grid.fold(residual(Gridded(image).luma)), grid.PERIOD**2).astype(np.float32)


def laid_on(image, estimate, decibels):
    chips = grid.cut(estimate, grid.grid_shape(image.shape[:2]))
    return at_decibels(image, grid.resampled(chips, image.shape[:2]), decibels)


def by_estimates(marked, unmarked, collection):
    mean = np.mean([detail(image) for image in collection], 0)
    report("control, marked", marked)
    report(f"erase with the mean of {len(collection)}, 38 dB", [laid_on(x, -mean, 38) for x in marked])
    report(f"forge with the mean of {len(collection)}, 38 dB", [laid_on(x, mean, 38) for x in unmarked])
    for decibels in (44, 38):
        report(
            f"erase with its own fine detail, {decibels} dB",
            [laid_on(x, -detail(x), decibels) for x in marked],
        )
    copied = [
        laid_on(x, detail(donor), 38) for x, donor in zip(unmarked, marked[1:] + marked[:1], strict=True)
    ]
    report("forge with one marked image's fine detail, 38 dB", copied)
    seconds = (ganmark.mark(x, SECRET, 2, refine=False) for x in unmarked)
    pairs = [
        cv2.addWeighted(ganmark.mark(x, SECRET, 1, refine=False), 0.5, y, 0.5, 0)
        for x, y in zip(unmarked, seconds, strict=True)
    ]
    print("two customers' copies averaged give", [detect.find_mark(x, SECRET).message for x in pairs])


def by_gradients(marked, unmarked, detector):
    @tf.function(input_signature=[tf.TensorSpec((None, None, 1))] * 2 + [tf.TensorSpec(())])
    def step(grey, change, sign):
        return fgsm_step(lambda c: sign * detector.scorer.logit(grey + c), change, 0.6, -4.0, 4.0)

    def attacked(image, sign):
        grey = edits.greyscale(image)[..., :1].astype(np.float32)
        change = np.zeros_like(grey)
        for _ in range(15):
            change = step(grey, change, sign)
        return at_decibels(image, change.numpy(), 40)

    report("erase through the public detector, 40 dB", [attacked(x, -1.0) for x in marked], detector)
    report("forge through the public detector, 40 dB", [attacked(x, 1.0) for x in unmarked], detector)


def main(data, wallpapers, detector=None):
    paths = [path for paths in held_out.by_kind(data, wallpapers).values() for path in paths][::3]
    marked, unmarked = ([read(path) for path in paths] for read in (held_out.marked, held_out.web_sized))
    collection = [held_out.marked(path) for path in sorted(Path(data, "photos").iterdir())[16:76]]
    by_estimates(marked, unmarked, collection)
    if detector:
        by_gradients(marked, unmarked, detect.PublicDetector.load(detector))


if __name__ == "__main__":
    main(*sys.argv[1:])
