"""How often the mark is found in screenshots, photos, collages and parts, and how well it is outlined.

python -m benchmarks.detect.wild DATA WALLPAPERS [ROW...]

The pictures are those of held_out.py, with the default mark and a message, read back from saved files.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np

import detect
import ganmark
from benchmarks import held_out
from benchmarks.detect import copies
from stitchmark import edits

SECRET, MESSAGE, OTHER_MESSAGE = held_out.secret(1), held_out.MESSAGE, 222
COPIES = {
    "400 px in 1080p": copies.screenshot,
    "900 px in 4K": partial(copies.screenshot, size=(3840, 2160), width=900),
    "screen 6%": partial(copies.photo_of_screen, off=0.06),
    "screen 13%": partial(copies.photo_of_screen, off=0.13),
    "screen without edges": partial(copies.photo_of_screen, off=0.1, margin=-0.1),
    "collage": copies.collage,
    "oval": copies.cut_out,
    "crop to 10%": copies.crop,
}


class Row:
    def __init__(self, name):
        self.name, self.overlaps = name, []
        self.tried = self.read = self.wrong = self.untold = self.moved = 0

    def add(self, image, truths):
        """`truths` has each true mark's message and outline."""
        finding = detect.find_mark(image, SECRET)
        self.wrong += sum(mark.message not in (None, *dict(truths)) for mark in finding.marks)
        self.moved += len(finding.transplants)
        for message, outline in truths:
            self.tried += 1
            ours = [mark for mark in finding.marks if mark.message in (message, None)]
            overlaps = {copies.overlap(mark.outline, outline, image.shape): mark for mark in ours}
            if max(overlaps, default=0) > 0:
                self.overlaps.append(max(overlaps))
                self.read += overlaps[max(overlaps)].message == message
            else:
                self.untold += finding.too_small or finding.too_damaged

    def show(self):
        print(
            f"{self.name}: {len(self.overlaps)} of {self.tried} found, {self.read} with the message "
            f"({self.wrong} wrong); mean overlap {np.mean(self.overlaps):.2f}; "
            f"{self.untold} misses were too small or damaged to tell; {self.moved} were called moved",
            flush=True,
        )


def of_copies(make, rng, paths, others):
    for path in paths:
        copy, outline = make(rng, held_out.marked(path), others)
        yield copy, [(MESSAGE, outline)]


def details(rng, paths, others):
    """800×600 out of 12 megapixels."""
    for path in paths[::3]:
        large = ganmark.mark(copies.covering(held_out.web_sized(path, 4032), 4032, 3024), SECRET, MESSAGE)
        for _ in range(3):
            copy, outline = copies.detail(rng, large, others, (800, 600))
            yield copy, [(MESSAGE, outline)]


def slices(rng, paths, others):
    strip = copies.comic_strip([held_out.web_sized(path) for path in paths[::-1]], 25_600)
    for tile in np.split(ganmark.mark(strip, SECRET, MESSAGE), 20):
        yield tile, [(MESSAGE, copies.rectangle(0, 0, 800, 1280))]


def halves(rng, paths, others):
    for path in paths:
        ours, theirs = held_out.marked(path), ganmark.mark(held_out.web_sized(path), SECRET, OTHER_MESSAGE)
        height, half = len(ours), ours.shape[1] // 2
        left, right = copies.rectangle(0, 0, half, height), copies.rectangle(half, 0, half, height)
        yield np.hstack([ours[:, :half], theirs[:, half:]]), [(MESSAGE, left), (OTHER_MESSAGE, right)]


def thumbnails(rng, paths, others):
    """Pages of thumbnails that are 240 px on their longer side, at JPEG 90."""
    for first in range(3):
        page, outlines = copies.thumbnails(rng, map(held_out.marked, paths[first::3]), others)
        yield edits.jpeg(page, 90), [(MESSAGE, outline) for outline in outlines]


def replaced_parts(rng, paths, others):
    overlaps, false = [], 0
    for path in paths:
        copy, truth = copies.replaced(rng, held_out.marked(path), others)
        parts = [part for mark in detect.find_mark(copy, SECRET).marks for part in mark.replaced]
        overlaps += [max(copies.overlap(part, truth, copy.shape) for part in parts)] if parts else []
        controls = (edits.jpeg(held_out.marked(path), quality) for quality in (85, 50, 30))
        false += sum(any(mark.replaced for mark in detect.find_mark(x, SECRET).marks) for x in controls)
    print(
        f"replaced: {len(overlaps)} of {len(paths)} shown, mean overlap {np.mean(overlaps):.2f}; "
        f"{false} of {3 * len(paths)} untouched JPEGs were said to have a replaced part"
    )


def main(data, wallpapers, *chosen):
    paths = [path for kind in held_out.by_kind(data, wallpapers).values() for path in kind]
    others = [held_out.web_sized(path) for path in sorted(Path(data, "photos").iterdir())[-40:]]
    rows = {name: partial(of_copies, make) for name, make in COPIES.items()}
    rows |= {make.__name__: make for make in (details, slices, halves, thumbnails)}
    for name in chosen or [*rows, "replaced"]:
        rng, row = np.random.default_rng(1), Row(name)
        if name == "replaced":
            replaced_parts(rng, paths, others)
            continue
        for image, truths in rows[name](rng, paths, others):
            row.add(image, truths)
        row.show()


if __name__ == "__main__":
    main(*sys.argv[1:])
