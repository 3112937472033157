"""Train on each data set, clean and shielded, and test on clean images. Needs PyTorch and torchvision.

PEERS_PYTHON -m benchmarks.shield.accuracy NETWORK:SET[:DEFENCE[:VARIANT]]...     # after `data_sets`

It prints the share of what clean data gives above guessing that shielded data leaves. The clean data goes
through the same defence.
"""

import io
import sys
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import fft

from benchmarks.shield import victims
from benchmarks.shield.victims import Recipe, Training

CACHE = Path(__file__).parents[1] / "cache" / "shield"
NETWORKS = {
    "pooling": Recipe(victims.pooling, 8, 64, 0.1, most_shown=100_000),
    "resnet18": Recipe(victims.resnet18, 15, 128, 0.1),
    "pretrained": Recipe(victims.pretrained, 3, 64, 5e-4, adam=True),
    "pretrained-64": Recipe(partial(victims.pretrained, enlarged=64), 1, 32, 5e-4, adam=True),
}


def grey(images, _=None):
    return np.stack([Image.fromarray(image).convert("L") for image in images])[..., None]


def jpeg(images, _, quality):
    def saved(image):
        Image.fromarray(image).save(file := io.BytesIO(), "JPEG", quality=quality)
        return np.asarray(Image.open(file))

    return np.stack([saved(image) for image in images])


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


def run(controls, network, name, defence="", variant="shielded"):
    data = np.load(CACHE / f"{name}.npz")
    labels, y_test = data["labels"], data["y_test"]
    x_test = grey(data["x_test"]) if defence == "grey" else data["x_test"]
    recipe = NETWORKS[network]
    trainings = [Training(recipe, DEFENCES[defence](data[variant], labels), labels)]
    # What a reader finds to remove depends on the shield, so the clean data is left whole for it.
    control = network, name, "" if defence.endswith("waves") else defence
    if control not in controls:
        trainings.append(Training(recipe, DEFENCES[control[2]](data["clean"], labels), labels))
    victims.train_side_by_side(trainings)
    left, evened = trainings[0].accuracy(x_test, y_test)
    if control not in controls:
        controls[control] = trainings[1].accuracy(x_test, y_test)[0]
    best, guess = controls[control], np.bincount(y_test).max() / len(y_test)
    print(
        f"{network}:{name}:{defence}:{variant} clean {best:.1%}, shielded {left:.1%}, evened out "
        f"{evened:.1%}, guess {guess:.1%}, share left {(left - guess) / (best - guess):.2f}",
        flush=True,
    )


if __name__ == "__main__":
    clean_accuracies = {}
    for case in sys.argv[1:]:
        run(clean_accuracies, *case.split(":"))
