"""p-values of `find_mark` where there is nothing to find. Each trial has a secret of its own.

python -m benchmarks.ganmark.null DATA TRIALS [FIRST]
"""

import sys

import numpy as np

import detect
import ganmark
from benchmarks import held_out
from stitchmark import edits

SIDE = 96


def periodic(rng):
    y, x = np.mgrid[:SIDE, :SIDE]
    if rng.random() < 0.5:
        tile = rng.integers(0, 256, rng.integers(2, 33, 2), np.uint8)
        return tile[y % tile.shape[0], x % tile.shape[1]]
    waves = sum(
        np.cos(across * x + down * y) for across, down in rng.uniform(-2.5, 2.5, (rng.integers(1, 30), 2))
    )
    return np.rint(128 + 120 * waves / np.abs(waves).max()).astype(np.uint8)


def main(data, trials, first=0):
    rng, paths = np.random.default_rng(first), held_out.imagenet(data)
    photos = [held_out.web_sized(paths[index]) for index in rng.choice(len(paths), 300, replace=False)]
    photos = [edits.resize(photo, SIDE, SIDE) for photo in photos]
    others = [ganmark.mark(edits.blur(photo, 1), held_out.secret(1), refine=False) for photo in photos[:50]]
    sources = [lambda: photos[rng.integers(300)], lambda: others[rng.integers(50)], lambda: periodic(rng)]
    p_values = []
    for trial in range(1, trials + 1):
        p_values.append(detect.find_mark(sources[trial % 3](), held_out.secret(1000 + first + trial)).p_value)
        if trial % 250 == 0:
            below = {level: int(np.sum(np.array(p_values) < level)) for level in (0.1, 0.01, 1e-3, 1e-4)}
            print(f"{trial} trials: below each level {below}, smallest {min(p_values):.1e}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
