"""What marking costs, and what each of a thief's changes leaves, for one owner's seed. Prints JSON lines.

python -m benchmarks.frontier.survival CIFAR10.npz SEED [CHANGE...]

`strangers-data` is extraction from labels by a thief who lacks the images that the key was made from.
"""

import json
import sys
import time
from dataclasses import asdict

import keras
import numpy as np

import frontier
from benchmarks.frontier import cifar_zoo
from frontier.embedding import EPOCHS


def without_sources(data, key):
    with np.load(data) as arrays:
        images, labels = arrays["x_train"], arrays["y_train"]
    rows, points = (
        codes.reshape(len(codes), -1)[:, ::7].astype(np.float32) for codes in (images, key.stored)
    )
    sources = (np.square(rows).sum(1) - 2 * points @ rows.T).argmin(1)
    return np.delete(images, sources, 0), np.delete(labels, sources)


def main(data, seed, changes):
    marked, key_path = (cifar_zoo.CACHE / f"marked-{seed}-{EPOCHS}{suffix}" for suffix in (".keras", ".key"))
    if not marked.exists():
        model, training_seconds = cifar_zoo.trained(data, "convnet", seed)
        start = time.process_time()
        key = frontier.watermark(model, data, verbose=0)
        share = (time.process_time() - start) / training_seconds
        key.save(key_path)
        model.save(marked)
        print(json.dumps({"seed": seed, "share_of_training_time": share, **asdict(key.report)}), flush=True)
    model, key = keras.saving.load_model(marked), frontier.Key.load(key_path)
    print(json.dumps({"seed": seed, "queries": frontier.verify(model, key, early_stop=True)["queries"]}))
    for change in changes or [*frontier.CHANGES, "strangers-data"]:
        if change == "strangers-data":
            with np.load(data) as arrays:
                test = arrays["x_test"], arrays["y_test"]
            [row] = frontier.audit(
                model, key, without_sources(data, key), test, changes=["extract-labels"], verbose=0
            )
        else:
            [row] = frontier.audit(model, key, data, changes=[change], seed=seed, verbose=0)
        print(json.dumps({"seed": seed, **asdict(row), "change": change}), flush=True)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), sys.argv[3:])
