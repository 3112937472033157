"""Race the cloak against Glaze's open recipe at 256 px, towards one target. Times are CPU seconds.

    python -m benchmarks.cloak.race DATA OUT [WORK...]      # by default all the held-out works

The recipe's 100 steps run in the cloak's own arithmetic. Its step is also timed in float32.
"""

import json
import sys
from pathlib import Path

import numpy as np
from PIL import Image

import cloak
from benchmarks.cloak.glaze import BUDGET, glaze
from benchmarks.cloak.measures import EDITS, Judge, Stopwatch, flat_error
from benchmarks.cloak.works import MEASURED
from cloak.budget import Saved, within_budget
from cloak.preprocess import opacity, to_unit, trainer_view
from stitchmark import metrics
from stitchmark.imagefile import read_pixels
from stitchmark.networks.precision import fastest_dtype

SIDE = 256
# The recipe works on the uncropped pixels alone, so this effort is not hardened either.
RACER = cloak.Effort(30, 10, hardened=False)


def race(path, picture):
    artwork = read_pixels(path)
    view, shown = (x[:SIDE, :SIDE] for x in (trainer_view(artwork, SIDE), opacity(artwork, SIDE)))
    judge, watch = Judge(), Stopwatch()
    ours = cloak.apply(view, effort=RACER, encoders=["sd"], side=SIDE, judge=judge, progress=watch)
    theirs, steps = glaze(view, ours.target, 100, fastest_dtype())
    # The recipe's budget is only a penalty, so it can end far above it.
    tamed, *_ = within_budget(view, to_unit(theirs) - to_unit(view), Saved, BUDGET, SIDE, lambda: None)
    Image.fromarray(np.hstack([view, ours.image, theirs])).save(picture)

    def figures(changed, seconds):
        return {
            "seconds": seconds,
            "lpips": metrics.lpips(view, changed),
            "uncropped": judge.progress(view, ours.target, changed, (0, 0)),
            "cropped": judge.progress(view, ours.target, changed),
            "jpeg": judge.progress(view, ours.target, EDITS["jpeg"](changed), (0, 0)),
            "flat_error": flat_error(view, changed, shown),
            "psnr": metrics.psnr(view, changed),
        }

    return {
        "cloak": figures(ours.image, watch["cloaking"] + watch["checking the budget"]),
        "recipe": figures(theirs, sum(steps)),
        "recipe_within_budget": figures(tamed.pixels, sum(steps)),
        "float32_step": min(glaze(view, ours.target, 2, "float32")[1]),
    }


def step_at_512(path):
    view = trainer_view(read_pixels(path))[:512, :512]
    return {dtype: min(glaze(view, view[::-1], 2, dtype)[1]) for dtype in {"float32", fastest_dtype()}}


def main(data, out, *works):
    def recorded(name, measure):
        if not (record := Path(out, "race", f"{name}.json")).exists():
            record.parent.mkdir(parents=True, exist_ok=True)
            record.write_text(json.dumps(measure(record.with_suffix(".png"))))
        print(name, record.read_text(), flush=True)

    cloak.load_models()
    for name in works or MEASURED:
        recorded(name.replace("/", "-"), lambda picture, name=name: race(Path(data, name), picture))
    recorded("step-at-512", lambda _: step_at_512(Path(data, MEASURED[0])))


if __name__ == "__main__":
    main(*sys.argv[1:])
