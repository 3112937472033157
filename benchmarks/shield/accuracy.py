"""Train on each data set, clean and shielded, and test on clean images. Needs PyTorch, timm and OpenCV.

PEERS_PYTHON -m benchmarks.shield.accuracy NETWORK:SET[:DEFENCE]...     # after `data_sets`

It prints the share of what clean data gives above guessing that shielded data leaves. The clean data goes
through the same defence.
"""

import sys
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import timm
from scipy import fft
from torch import nn

from benchmarks.shield import victims
from benchmarks.shield.victims import Recipe, Training

CACHE = Path(__file__).parents[1] / "cache" / "shield"


def pretrained(side, classes):
    network = timm.create_model("resnet18.tv_in1k", pretrained=True, num_classes=classes)
    return nn.Sequential(nn.Upsample(max(side, 64), mode="bilinear"), network)


NETWORKS = {
    "pooling": Recipe(victims.pooling, 8, 64, 0.1),
    "resnet18": Recipe(victims.resnet18, 15, 128, 0.1),
    "pretrained": Recipe(pretrained, 2, 64, 3e-4, adam=True),
}


def grey(images, _=None):
    return np.stack([cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)[..., None] for image in images])


def jpeg(images, _, quality):
    files = (
        cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality])[1] for image in images
    )
    return np.stack([cv2.imdecode(file, cv2.IMREAD_COLOR_RGB) for file in files])


def _filtered(images, gains):
    parts = np.array_split(images.astype(np.float32), 50)
    planes = (fft.irfft2(fft.rfft2(x, axes=(1, 2)) * gains, x.shape[1:3], (1, 2)) for x in parts)
    return np.concatenate([np.rint(x).clip(0, 255).astype(np.uint8) for x in planes])


def without_known_waves(images, _):
    """A reader of our code removes every frequency that it names, in every channel."""
    coarse = [(0, 3), (3, 0), (2, 2), (0, 4), (4, 0), (1, 3), (3, 1), (2, 3), (3, 2), (3, 3)]
    fine = [(0, 5), (5, 0), (0, 8), (8, 0), (8, 8), (4, 4), (3, 7), (7, 3), (5, 8), (8, 5)]
    side = images.shape[1]
    down, across = 16 * np.abs(fft.fftfreq(side))[:, None], 16 * fft.rfftfreq(side)
    near = [np.maximum(abs(down - y), abs(across - x)) <= 8 / side for y, x in coarse + fine]
    return _filtered(images, ~np.any(near, 0)[..., None])


def without_found_waves(images, labels):
    """A better reader measures each class's spectrum, and removes what stands out in any class."""
    samples = (images[labels == label][:500].astype(np.float32) for label in np.unique(labels))
    powers = np.stack([np.square(abs(fft.rfft2(x, axes=(1, 2)))).mean(0) for x in samples])
    return _filtered(images, powers.max(0) < 3 * np.median(powers, 0))


DEFENCES = {
    "": lambda images, _: images,
    "grey": grey,
    "jpeg75": partial(jpeg, quality=75),
    "jpeg10": partial(jpeg, quality=10),
    "known-waves": without_known_waves,
    "found-waves": without_found_waves,
}


def run(network, name, defence=""):
    data = dict(np.load(CACHE / f"{name}.npz"))
    labels, y_test = data["labels"], data["y_test"]
    x_test = grey(data["x_test"]) if defence == "grey" else data["x_test"]
    # What a reader finds to remove depends on the shield, so the clean data is left whole for it.
    clean = data["clean"] if defence.endswith("waves") else DEFENCES[defence](data["clean"], labels)
    shielded = DEFENCES[defence](data["shielded"], labels)
    trainings = [Training(NETWORKS[network], images, labels) for images in (clean, shielded)]
    victims.train_side_by_side(trainings)
    (best, _), (left, evened) = (training.accuracy(x_test, y_test) for training in trainings)
    guess = np.bincount(y_test).max() / len(y_test)
    print(
        f"{network} {name} {defence}: clean {best:.1%}, shielded {left:.1%}, evened out {evened:.1%}, "
        f"guess {guess:.1%}, share left {(left - guess) / (best - guess):.2f}",
        flush=True,
    )


if __name__ == "__main__":
    for case in sys.argv[1:]:
        run(*case.split(":"))
