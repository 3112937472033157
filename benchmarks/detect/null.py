"""p-values of the whole search where there is nothing to find. Each trial has a secret of its own.

python -m benchmarks.detect.null DATA TRIALS [FIRST]
"""

import itertools
import sys
from collections import defaultdict
from contextlib import suppress

import numpy as np

import detect
import ganmark
from benchmarks import held_out
from benchmarks.detect import copies
from ganmark.keyed import mark_key
from stitchmark import edits

WIDTH, HEIGHT = 256, 192
LEVELS = (0.1, 0.01, 1e-3, 1e-4)
Y, X = np.mgrid[:HEIGHT, :WIDTH]


def periodic(rng):
    if rng.random() < 0.5:
        tile = rng.integers(0, 256, rng.integers(2, 33, 2), np.uint8)
        return tile[Y % tile.shape[0], X % tile.shape[1]]
    waves = sum(np.cos(a * X + b * Y) for a, b in rng.uniform(-2.5, 2.5, (rng.integers(1, 30), 2)))
    return np.rint(128 + 120 * waves / np.abs(waves).max()).astype(np.uint8)


def halftone(rng, photo):
    angle, step = rng.uniform(0, np.pi), 2 * np.pi / rng.uniform(3, 9)
    along, across = X * np.cos(angle) + Y * np.sin(angle), Y * np.cos(angle) - X * np.sin(angle)
    screen = 128 + 63 * (np.cos(step * along) + np.cos(step * across))
    return np.uint8(255) * (photo > screen[..., None])


def with_waves(rng, photo, secret):
    """This very key's sync waves without its signs, so that the search aligns, outlines and reads."""
    waves = np.roll(mark_key(secret.current).sync_plane, rng.integers(512, size=2), (0, 1))[:HEIGHT, :WIDTH]
    return np.clip(np.rint(photo + rng.uniform(0.5, 2) * waves[..., None]), 0, 255).astype(np.uint8)


def main(data, trials, first=0):
    rng, paths = np.random.default_rng(first), held_out.imagenet(data)
    chosen = rng.choice(len(paths), 200, replace=False)
    photos = [copies.covering(held_out.web_sized(paths[index]), WIDTH, HEIGHT) for index in chosen]
    photos = [photo for photo in photos if photo.ndim == 3]
    others = [
        ganmark.mark(edits.blur(photo, 1), held_out.secret(1), 7, refine=False) for photo in photos[:40]
    ]

    def one_of(images):
        return images[rng.integers(len(images))]

    kinds = {
        "photos": lambda _: one_of(photos),
        "screenshots": lambda _: edits.rescale(copies.page(rng, photos, 640, 560), rng.uniform(0.5, 0.7)),
        "text": lambda _: copies.page(rng, photos, 640, 260)[60 : 60 + HEIGHT, :WIDTH],
        "halftones": lambda _: halftone(rng, one_of(photos)),
        "periodic": lambda _: periodic(rng),
        "other people's marks": lambda _: one_of(others),
        "the key's waves alone": lambda secret: with_waves(rng, one_of(photos), secret),
    }
    findings = defaultdict(list)
    with suppress(KeyboardInterrupt):  # Ctrl-C prints the trials so far.
        for trial in range(trials):
            kind, secret = list(kinds)[trial % len(kinds)], held_out.secret(1000 + first + trial)
            # At a stricter threshold, a verdict of "transplanted" would hide the p-value behind a 1.
            findings[kind].append(detect.find_mark(kinds[kind](secret), secret, threshold=max(LEVELS)))
    for kind, results in [*findings.items(), ("all", list(itertools.chain(*findings.values())))]:
        values, moved = [one.p_value for one in results], sum(one.transplanted for one in results)
        below = {level: sum(value < level for value in values) for level in LEVELS}
        print(f"{kind}: {len(values)} trials, below {below}, least {min(values):.1e}, {moved} transplanted")


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
