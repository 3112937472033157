"""Cloak the held-out works, and save the files with their evidence. A run carries on from the last.

    python -m benchmarks.cloak.effect DATA OUT SIDE METHOD[,METHOD...] [WORK...]      # by default all works

The methods are our three efforts, Porotect's published one (VGG and LPIPS alone), and Glaze's open recipe.
Glaze's needs the target that one of the others has saved. SIDE is 512 for the real thing.
"""

import io
import itertools
import json
import resource
import sys
import time
from collections import Counter
from pathlib import Path

from PIL import Image

import cloak
from benchmarks.cloak.glaze import glaze
from benchmarks.cloak.works import MEASURED
from cloak.canvas import Canvas
from cloak.families import TRAINER_SIDE
from cloak.preprocess import to_unit, trainer_view
from stitchmark import edits
from stitchmark.imagefile import read_pixels

LONGEST = 1200
SETTINGS = {
    **{effort: {"effort": effort} for effort in cloak.EFFORTS},
    "porotect": {"encoders": ["vgg"], "effort": cloak.Effort(12, samples=1, edits=False)},
}


def published(path, side):
    """The file itself, or a copy in its format: of `LONGEST` px, or shrunk as the trainer's `side` is."""
    pixels, file = read_pixels(path), io.BytesIO()
    longest = min(max(pixels.shape), LONGEST) * side // TRAINER_SIDE
    if longest == max(pixels.shape):
        return path.read_bytes()
    Image.fromarray(edits.fit(pixels, longest)).save(file, Image.open(path).format, quality=92)
    return file.getvalue()


class Stopwatch(Counter):
    """Processor seconds by stage, as a `progress` function."""

    def __init__(self):
        self.stages, self.then = ["start"], time.process_time()

    def __call__(self, share, stage):
        now = time.process_time()
        self[self.stages[-1]] += now - self.then
        self.then = now
        self.stages.append(stage)

    @property
    def rounds(self):
        return [stage for stage, _ in itertools.groupby(self.stages)].count("cloaking")


def canvas_of(folder):
    artwork = read_pixels(next(folder.glob("original.*")))
    target = read_pixels(folder / "target.png")
    side = min(target.shape[:2])
    return Canvas(artwork, side, to_unit(target) - to_unit(trainer_view(artwork, side)))


def record(folder, method, evidence, **more):
    (folder / f"{method}.json").write_text(json.dumps(evidence.summary() | more))
    effects = (f"{e.effect:.1%} ±{e.margin:.1%} ({e.noise_effect:.1%})" for e in evidence.effects.values())
    print(folder.name, method, evidence.took, f"{evidence.lpips:.4f}", *effects, more, flush=True)


def run(path, folder, method, side):
    content, clock = published(path, side), Stopwatch()
    (folder / f"original{path.suffix}").write_bytes(content)
    if method == "glaze":
        canvas = canvas_of(folder)
        Image.fromarray(pixels := glaze(canvas)).save(folder / "glaze.png")
        seconds = {"cloaking": time.process_time() - clock.then}
        return record(folder, method, cloak.measure(canvas.artwork, pixels, side=side), seconds=seconds)
    result = cloak.apply_file(content, progress=clock, side=side, **SETTINGS[method])
    (folder / f"{method}{path.suffix}").write_bytes(result.content)
    Image.fromarray(result.target).save(folder / "target.png")
    seconds = {stage: round(spent) for stage, spent in clock.items()}
    growth = round(len(result.content) / len(content), 2)
    return record(folder, method, result, rounds=clock.rounds, growth=growth, seconds=seconds)


def main(data, out, side, methods, *works):
    for name, method in itertools.product(works or MEASURED, methods.split(",")):
        folder = Path(out, name.replace("/", "-")).with_suffix("")
        folder.mkdir(parents=True, exist_ok=True)
        if not (folder / f"{method}.json").exists():
            run(Path(data, name), folder, method, int(side))
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB")


if __name__ == "__main__":
    main(*sys.argv[1:])
