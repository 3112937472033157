"""Rebuild ganmark/generator.npz from the images that mark_generator.txt lists. About 8 minutes on one core.

python -m training.mark_generator DATA WALLPAPERS OUT.npz

DATA and WALLPAPERS are as for benchmarks/held_out.py, none of whose images is on the list.
"""

import sys
from pathlib import Path

import keras
import numpy as np

import ganmark
from ganmark.classifier import central_square
from stitchmark import edits
from stitchmark.imagefile import read_pixels
from stitchmark.pixels import flatten


def main(data: str, wallpapers: str, out: str) -> None:
    keras.utils.set_random_seed(0)
    names = Path(__file__).with_suffix(".txt").read_text().split()
    paths = [
        Path(wallpapers, n.removeprefix("wallpapers/")) if n.startswith("wallpapers/") else Path(data, n)
        for n in names
    ]
    side = 3 * ganmark.TrainingSettings().image_size
    pictures = [edits.resize(central_square(flatten(read_pixels(path))), side, side) for path in paths]
    ganmark.train_generator(np.stack(pictures)).write(out)


if __name__ == "__main__":
    main(*sys.argv[1:])
