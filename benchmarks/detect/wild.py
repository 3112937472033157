"""How often the mark is found in screenshots, photos, collages and parts, and how well it is outlined.

python -m benchmarks.detect.wild DATA WALLPAPERS [ROW...]

The pictures are those of held_out.py, with the default mark and a message, read back from saved files.
"""

import itertools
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
        self.tried = self.read = self.wrong = self.astray = self.untold = self.moved = 0

    def add(self, image, truths):
        """`truths` has each true mark's message and outline."""
        finding = detect.find_mark(image, SECRET)
        self.moved += len(finding.transplants)
        for mark in finding.marks:
            self.wrong += mark.message not in (None, *dict(truths))
            self.astray += not any(copies.overlap(mark.outline, true, image.shape) for _, true in truths)
        for message, outline in truths:
            self.tried += 1
            ours = [mark for mark in finding.marks if mark.message in (message, None)]
            overlaps = {copies.overlap(mark.outline, outline, image.shape): mark for mark in ours}
            if max(overlaps, default=0) > 0:
                self.overlaps.append(max(overlaps))
                self.read += overlaps[max(overlaps)].message == message
            else:
                self.untold += finding.too_small or finding.too_damaged
                print(f"  missed number {self.tried}; best score {finding.score:.1f}", flush=True)

    def show(self):
        print(
            f"{self.name}: {len(self.overlaps)} of {self.tried} found, {self.read} with the message "
            f"({self.wrong} wrong); mean overlap {np.mean(self.overlaps):.2f}; {self.astray} elsewhere; "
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
        f"{false} of {3 * len(paths)} untouched JPEGs were said to have a replaced part",
        flush=True,
    )


def moved_marks(rng, paths, others):
    """The control: each picture's exact change is laid on the next picture, and that is copied."""
    findings = []
    for path, victim, make in zip(paths, np.roll(paths, -1), itertools.cycle(COPIES.values())):
        change = held_out.marked(path).astype(int) - held_out.web_sized(path)
        forged = np.clip(copies.covering(held_out.web_sized(victim), *change.shape[1::-1]) + change, 0, 255)
        findings.append(detect.find_mark(make(rng, forged.astype(np.uint8), others)[0], SECRET))
    found, moved = sum(map(bool, findings)), sum(finding.transplanted for finding in findings)
    print(f"moved: {found} of {len(paths)} forgeries found, {moved} called moved", flush=True)


def measure(name, make, *inputs):
    row = Row(name)
    for image, truths in make(*inputs):
        row.add(image, truths)
    row.show()


def main(data, wallpapers, *chosen):
    paths = [path for kind in held_out.by_kind(data, wallpapers).values() for path in kind]
    others = [held_out.web_sized(path) for path in sorted(Path(data, "photos").iterdir())[-40:]]
    makers = {name: partial(of_copies, make) for name, make in COPIES.items()}
    makers |= {make.__name__: make for make in (details, slices, halves, thumbnails)}
    rows = {name: partial(measure, name, make) for name, make in makers.items()}
    rows |= {"replaced": replaced_parts, "moved": moved_marks}
    for name in chosen or rows:
        rows[name](np.random.default_rng(1), paths, others)


if __name__ == "__main__":
    main(*sys.argv[1:])
