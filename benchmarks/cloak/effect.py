"""Cloak the held-out works, and save the files with their evidence. A run carries on from the last.

    python -m benchmarks.cloak.effect DATA OUT METHOD[,METHOD...] [WORK...]      # by default all works

The methods are our three efforts, Porotect's published one (VGG and LPIPS alone), and Glaze's open recipe.
Then benchmarks.cloak.judge measures the files again, on whole pictures.
"""

import io
import itertools
import json
import sys
from pathlib import Path

import numpy as np
from PIL import Image

import cloak
from benchmarks.cloak.glaze import glaze
from benchmarks.cloak.works import MEASURED
from cloak.pipeline import Pipeline
from stitchmark import edits
from stitchmark.imagefile import read_pixels

LONGEST = 1200
SETTINGS = {
    **{effort: {"effort": effort} for effort in cloak.EFFORTS},
    "porotect": {"encoders": ["vgg"], "effort": cloak.Effort(40, samples=1, edits=False)},
}


def published(path):
    """The file itself, or a copy of `LONGEST` px in its format."""
    pixels, file = read_pixels(path), io.BytesIO()
    if max(pixels.shape) <= LONGEST:
        return path.read_bytes()
    Image.fromarray(edits.fit(pixels, LONGEST)).save(file, Image.open(path).format, quality=92)
    return file.getvalue()


def run(path, folder, methods):
    content = published(path)
    pipeline = Pipeline(read_pixels(content), None, cloak.Settings(), None)
    if not (folder / "strokes.npy").exists():
        (folder / f"original{path.suffix}").write_bytes(content)
        np.save(folder / "strokes.npy", np.float16(pipeline.canvas.strokes))
    for method in methods:
        if (record := folder / f"{method}.json").exists():
            continue
        if method == "glaze":
            Image.fromarray(glaze(pipeline.canvas)).save(folder / "glaze.png")
            record.write_text("{}")
            continue
        stages = []
        result = cloak.apply_file(
            content, progress=lambda _, at, to=stages: to.append(at), **SETTINGS[method]
        )
        (folder / f"{method}{path.suffix}").write_bytes(result.content)
        rounds = [stage for stage, _ in itertools.groupby(stages)].count("cloaking")
        growth = len(result.content) / len(content)
        record.write_text(json.dumps(result.summary() | {"rounds": rounds, "growth": growth}))
        effects = (
            f"{name} {e.effect:.1%} ±{e.margin:.1%} ({e.noise_effect:.1%})"
            for name, e in result.effects.items()
        )
        print(folder.name, method, result.took, f"{result.lpips:.4f}", *effects, rounds, flush=True)


def main(data, out, methods, *works):
    for name in works or MEASURED:
        folder = Path(out, name.replace("/", "-")).with_suffix("")
        folder.mkdir(parents=True, exist_ok=True)
        run(Path(data, name), folder, methods.split(","))


if __name__ == "__main__":
    main(*sys.argv[1:])
