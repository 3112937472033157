"""Cloak the held-out works, and measure the saved files. A run carries on where the last one stopped.

    python -m benchmarks.cloak.effect DATA OUT EFFORT SIDE [WORK...]      # by default all

At a trainer's SIDE other than 512 px, the works are scaled in proportion first.
"""

import io
import json
import resource
import sys
from pathlib import Path

import numpy as np
from PIL import Image

import cloak
from benchmarks.cloak.measures import EDITS, Judge, Stopwatch, flat_error
from benchmarks.cloak.works import MEASURED
from cloak.evaluate import UNSEEN_SHIFT, equal_noise
from cloak.preprocess import opacity, scaled, trainer_view
from stitchmark import edits, metrics
from stitchmark.imagefile import read_pixels

LONGEST = 1024
REMOVERS = ("noise", "blur", "denoise")


def published(path, side):
    """The file itself, or a smaller copy in its format."""
    pixels, file = read_pixels(path), io.BytesIO()
    factor = side / 512 * min(1, LONGEST / max(pixels.shape))
    if factor == 1:
        return path.read_bytes()
    Image.fromarray(edits.rescale(pixels, factor)).save(file, Image.open(path).format, quality=92)
    return file.getvalue()


def in_depth(judge, original, result, folder, side):
    view, shown = trainer_view(original, side), opacity(original, side)
    seen = trainer_view(read_pixels(result.content), side)
    noisy, _ = equal_noise(view, shown, result.lpips_at_scale)
    trips, cropped = (
        {name: judge.round_trip(x, shift) for name, x in {"view": view, "seen": seen, "noisy": noisy}.items()}
        for shift in [(0, 0), UNSEEN_SHIFT]
    )
    pictures = {f"{name}-trip": trip for name, trip in trips.items()} | {"target": result.target}
    pictures["style"] = scaled(cloak.Style.of(result.style).pixels, side)
    for name, picture in pictures.items():
        Image.fromarray(picture).save(folder / f"{name}.png")
    return {
        "uncropped": judge.progress(view, result.target, seen, (0, 0)),
        **{name: judge.progress(view, result.target, edit(seen)) for name, edit in EDITS.items()},
        **{f"{name}_alone": judge.progress(view, result.target, EDITS[name](view)) for name in REMOVERS},
        "trips": metrics.lpips(trips["view"], trips["seen"]),
        "noise_trips": metrics.lpips(trips["view"], trips["noisy"]),
        "cropped_trips": metrics.lpips(cropped["view"], cropped["seen"]),
        "cropped_noise_trips": metrics.lpips(cropped["view"], cropped["noisy"]),
        "flat_error": flat_error(view, seen, shown),
        "noise_flat_error": flat_error(view, noisy, shown),
        "psnr": metrics.psnr(view, seen),
    }


def measured(path, folder, effort, side):
    content, judge, watch = published(path, side), Judge(), Stopwatch()
    result = cloak.apply_file(content, effort=effort, side=side, judge=judge, progress=watch)
    (folder / f"original{path.suffix}").write_bytes(content)
    (folder / f"cloaked{path.suffix}").write_bytes(result.content)
    return {
        **result.summary(),
        "seconds": dict(watch),
        "area": np.prod(result.target.shape[:2]) / side**2,
        "peak_gigabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9,
        "growth": len(result.content) / len(content),
        **(in_depth(judge, read_pixels(content), result, folder, side) if effort == "normal" else {}),
    }


def main(data, out, effort, side, *works):
    cloak.load_models()
    for name in works or MEASURED:
        folder = Path(out, f"{effort}-{side}", name.replace("/", "-")).with_suffix("")
        folder.mkdir(parents=True, exist_ok=True)
        if not (record := folder / "figures.json").exists():
            record.write_text(json.dumps(measured(Path(data, name), folder, effort, int(side))))
        print(name, record.read_text(), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
