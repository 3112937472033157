"""Shield the data sets that `accuracy` trains on, and time it.

python -m benchmarks.shield.data_sets CIFAR10.npz FASHION_MNIST_FOLDER DATA [NAME...]
"""

import gzip
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

import ganmark
from benchmarks import held_out
from ganmark.shielding.licence import NO_DECOY

CACHE = held_out.CACHE / "shield"


def cifar(path, count, classes=range(10)):
    with np.load(path) as data:
        splits = [(data[f"x_{split}"], data[f"y_{split}"].ravel()) for split in ("train", "test")]
    chosen = [
        np.flatnonzero(np.isin(y, classes))[:most] for (_, y), most in zip(splits, (count, 2000), strict=True)
    ]
    return [(x[rows], np.searchsorted(classes, y[rows])) for (x, y), rows in zip(splits, chosen, strict=True)]


def grey(splits):
    return [(np.rint(x @ [0.299, 0.587, 0.114]).astype(np.uint8)[..., None], y) for x, y in splits]


def fashion(folder):
    def read(name, header):
        return np.frombuffer(gzip.decompress(Path(folder, f"{name}-ubyte.gz").read_bytes()), np.uint8)[
            header:
        ]

    return [
        (
            read(f"{split}-images-idx3", 16).reshape(-1, 28, 28, 1)[:count],
            read(f"{split}-labels-idx1", 8)[:count],
        )
        for split, count in (("train", 10_000), ("t10k", 2000))
    ]


def paintings(data):
    """Crops of 96 px, labelled by artist. Every fourth painting is for testing alone."""
    rng, splits = np.random.default_rng(0), ([], [])
    for label, artist in enumerate(sorted(path for path in Path(data, "art").iterdir() if path.is_dir())):
        works = [held_out.web_sized(path, 384) for path in sorted(artist.glob("*.jpg"))]
        parts = [work for index, work in enumerate(works) if index % 4 != 3], works[3::4]
        for rows, part, count in zip(splits, parts, (400, 150), strict=True):
            for work in (part[index % len(part)] for index in range(count)):
                top, left = rng.integers(np.array(work.shape[:2]) - 95)
                rows.append((work[top : top + 96, left : left + 96], label))
    return [tuple(map(np.array, zip(*rows, strict=True))) for rows in splits]


def main(cifar_path, fashion_folder, data, *names):
    makers = {
        "cifar-3-classes": lambda: cifar(cifar_path, 3000, [4, 7, 9]),
        "cifar-10000": lambda: cifar(cifar_path, 10_000),
        "cifar-50000": lambda: cifar(cifar_path, 50_000),
        "cifar-grey": lambda: grey(cifar(cifar_path, 10_000)),
        "fashion": lambda: fashion(fashion_folder),
        "paintings": lambda: paintings(data),
    }
    CACHE.mkdir(parents=True, exist_ok=True)
    for name in names or makers:
        (clean, labels), (x_test, y_test) = makers[name]()
        start = time.process_time()
        licence = ganmark.licence_for((clean, labels), held_out.secret(1))
        shielded = ganmark.shield(clean, labels, licence)
        print(f"{name}: {len(clean):,} images in {time.process_time() - start:.1f} s, {licence}", flush=True)
        arrays = {"clean": clean, "shielded": shielded, "labels": labels, "x_test": x_test, "y_test": y_test}
        if len(clean) <= 10_000:
            arrays |= {
                "other-band": ganmark.shield(clean, labels, replace(licence, coarse=not licence.coarse)),
                "no-decoy": ganmark.shield(clean, labels, replace(licence, decoy=NO_DECOY)),
                "half": np.concatenate([shielded[: len(clean) // 2], clean[len(clean) // 2 :]]),
            }
        np.savez(CACHE / name, **arrays)


if __name__ == "__main__":
    main(*sys.argv[1:])
