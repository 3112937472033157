"""The time of `watermark` on the ResNet-18 with every layer trainable.

python -m benchmarks.frontier.marking_time benchmarks/cache/frozen-1.keras

It uses only what release 0.1.0 has too. To time that, run this file with its checkout on PYTHONPATH.
"""

import sys
import time
from pathlib import Path

import keras
import numpy as np

import frontier

POINTS, TRAIN, TEST = 50, 400, 100

if __name__ == "__main__":
    model = keras.saving.load_model(sys.argv[1])
    model.trainable = True
    with np.load(Path(sys.argv[1]).with_suffix(".npz")) as data:
        train, test = (
            (data[f"x_{split}"][:count] / np.float32(255), data[f"y_{split}"][:count])
            for split, count in (("train", TRAIN), ("test", TEST))
        )
    start = time.perf_counter()
    frontier.watermark(model, train, test, l=POINTS)
    print(f"{POINTS} points in {time.perf_counter() - start:.0f} s")
