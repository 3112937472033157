"""How visible the default mark is, and how far it moves ResNet-18's answer, from saved PNG files.

python -m benchmarks.ganmark.quality DATA WALLPAPERS
"""

import sys

import numpy as np

import ganmark
from benchmarks import held_out
from ganmark.viewer import viewer_of
from stitchmark import InputError, edits

IMAGENET_STEP = 9


def measures(path):
    original, marked = held_out.web_sized(path), held_out.marked(path)
    plain = ganmark.mark(original, held_out.secret(1), held_out.MESSAGE, refine=False)
    # The control: noise as strong as the mark.
    noisy = edits.noise(original, np.std(marked - original.astype(np.float32)))
    before, after, control = map(viewer_of(None).probabilities, (original, marked, noisy))
    top = before.argmax()
    return {
        "psnr": ganmark.psnr(original, marked),
        "psnr without refinement": ganmark.psnr(original, plain),
        "ssim": ganmark.ssim(original, marked),
        "shift": np.abs(after - before).sum(),
        "max shift": abs(after - before)[top],
        "top class loses": 1 - after[top] / before[top],
        "shift by equal noise": np.abs(control - before).sum(),
    }


def main(data, wallpapers):
    kinds = {"imagenet": held_out.imagenet(data)[::IMAGENET_STEP], **held_out.by_kind(data, wallpapers)}
    for kind, paths in kinds.items():
        rows = []
        for path in paths:
            try:
                rows.append(measures(path))
            except InputError as error:
                print(f"{path.name}, {held_out.web_sized(path).shape}: {error}")
        means = ", ".join(f"{name} {np.mean([row[name] for row in rows]):.3f}" for name in rows[0])
        lowest = [round(min(row[name] for row in rows), 2) for name in list(rows[0])[:2]]
        print(f"{kind} ({len(rows)}): {means}; lowest PSNRs {lowest}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
