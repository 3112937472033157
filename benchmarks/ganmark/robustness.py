"""How often the default mark is found at p < 1e-6, and its message read, after each edit.

python -m benchmarks.ganmark.robustness DATA WALLPAPERS
"""

import sys
from functools import partial

import numpy as np

import detect
import ganmark
from benchmarks import held_out
from stitchmark import edits
from stitchmark.imagefile import read_pixels
from stitchmark.pixels import flatten

SECRET = held_out.secret(1)
THUMBNAILS = {f"{side} px": partial(edits.fit, side=side) for side in (400, 300, 200, 150)}


def outcome(copy):
    finding = detect.find_mark(copy, SECRET)
    return finding.found, finding.message == held_out.MESSAGE, finding.message not in (None, held_out.MESSAGE)


def special(data, wallpapers):
    mark = partial(ganmark.mark, secret=SECRET, message=held_out.MESSAGE)
    lines = np.full((600, 800), 255, np.uint8)
    lines[50::90], lines[:, 30::130] = 0, 0
    yield from {
        "white": mark(np.full_like(lines, 255)),
        "black": mark(0 * lines),
        "lines": mark(lines),
    }.items()
    for path in held_out.illustrations(data):
        if (pixels := read_pixels(path)).shape[2:] == (4,) and pixels[..., 3].min() == 0:
            marked = mark(pixels)
            yield from ((f"{path.stem} on {level}", flatten(marked, level)) for level in (255, 0))
    for path in held_out.photos(wallpapers)[:3]:
        large = edits.resize(read_pixels(path), 6192, 3870)
        yield f"{path.parts[-4]}, 24 megapixels to 1,024 px", edits.jpeg(edits.fit(mark(large), 1024), 85)


def main(data, wallpapers):
    kinds = held_out.by_kind(data, wallpapers)
    marked = [held_out.marked(path) for paths in kinds.values() for path in paths]
    kind_of = np.repeat(list(kinds), [len(paths) for paths in kinds.values()])
    for group, changes in [("common", edits.COMMON), ("published", edits.PUBLISHED), ("small", THUMBNAILS)]:
        rows = []
        for name, edit in changes.items():
            rows.append(np.array([outcome(edit(image)) for image in marked]))
            print(f"  {name}: found, read, misread {rows[-1].sum(0)} of {len(marked)}", flush=True)
        by_kind = {kind: f"{np.array(rows)[:, kind_of == kind, 0].mean():.1%}" for kind in kinds}
        print(f"{group}: found, read, misread {np.sum(rows, (0, 1))} of {len(rows) * len(marked)}; {by_kind}")
    for name, copy in special(data, wallpapers):
        print(name, outcome(copy), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
