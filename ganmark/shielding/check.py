"""Show that a shield works, by training on it."""

import io
from dataclasses import dataclass

import keras
import numpy as np
import tensorflow as tf
from matplotlib.figure import Figure

from ganmark.shielding.licence import Licence
from ganmark.shielding.pixels import shielded
from stitchmark.augment import augmented
from stitchmark.data import Source, singles
from stitchmark.data.folders import fit_pixels
from stitchmark.errors import InputError
from stitchmark.networks import small
from stitchmark.pixels import flatten

MOST_IMAGES, MIN_IMAGES, _SIDE = 20_000, 100, 64
# Of what clean data gives above guessing, a shield that holds leaves a trainer at most this share.
KEPT_SHARE = 0.25
_LEARNT = 0.1


@dataclass(frozen=True)
class ShieldCheck:
    """Accuracy on clean, held-out images after each epoch. `guess` is that of the commonest class."""

    clean: list[float]
    shielded: list[float]
    guess: float

    @property
    def conclusive(self) -> bool:
        """False if even the clean data taught the model too little to compare with."""
        return self.clean[-1] - self.guess >= _LEARNT

    @property
    def holds(self) -> bool:
        return self.conclusive and self.shielded[-1] - self.guess <= KEPT_SHARE * (
            self.clean[-1] - self.guess
        )

    def __bool__(self) -> bool:
        return self.holds

    def chart(self) -> bytes:
        """Both curves, as a PNG."""
        figure = Figure((6, 3.6), layout="constrained")
        axes = figure.subplots()
        for name, curve in [("clean", self.clean), ("shielded", self.shielded)]:
            axes.plot(range(1, len(curve) + 1), 100 * np.array(curve), "o-", label=f"trained on {name} data")
        axes.axhline(100 * self.guess, color="grey", linestyle=":", label="guessing")
        axes.set(xlabel="epoch", ylabel="accuracy on clean test images (%)", ylim=(0, 100))
        axes.locator_params("x", integer=True)
        axes.legend()
        figure.savefig(picture := io.BytesIO(), format="png", dpi=110)
        return picture.getvalue()


def _sample(source: Source, licence: Licence, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """(clean, shielded, labels) of a uniform sample, shrunk after shielding as a trainer would."""
    rows: list[tuple[np.ndarray, np.ndarray, int]] = []
    side = 0
    for seen, example in enumerate(singles(source)):
        side = side or min(_SIDE, *example.pixels.shape[:2])
        if (place := seen if seen < MOST_IMAGES else int(rng.integers(seen + 1))) < MOST_IMAGES:
            clean, hidden = (
                fit_pixels(flatten(pixels), (side, side))
                for pixels in (example.pixels, shielded(example, licence))
            )
            rows[place : place + 1] = [(clean, hidden, example.label)]
    if len(rows) < MIN_IMAGES:
        raise InputError(f"Checking by training needs {MIN_IMAGES} images, but the data has {len(rows)}.")
    order = rng.permutation(len(rows))
    return tuple(np.stack(column)[order] for column in zip(*rows, strict=True))


def check_shield(
    source: Source, licence: Licence, *, epochs: int = 6, seed: int = 0, verbose: int | str = "auto"
) -> ShieldCheck:
    """Train a small network on up to 20,000 of the unshielded `source`'s images, with and without the shield.

    A tenth of them is held out, clean, to measure on.
    """
    clean, hidden, labels = _sample(source, licence, np.random.default_rng(seed))
    held = len(labels) // 10

    def batches(images: np.ndarray, classes: np.ndarray) -> tf.data.Dataset:
        rows = tf.data.Dataset.from_tensor_slices((images, classes)).shuffle(len(classes), seed)
        return rows.batch(64).map(lambda x, y: (tf.cast(x, tf.float32) / 255, y))

    def curve(images: np.ndarray) -> list[float]:
        model: keras.Model = small.convnet(images.shape[1:], int(labels.max()) + 1)
        train, test = augmented(batches(images[held:], labels[held:])), batches(clean[:held], labels[:held])
        return list(
            small.train(model, train, epochs, test=test, verbose=verbose).history.history["val_accuracy"]
        )

    return ShieldCheck(curve(clean), curve(hidden), float(np.bincount(labels).max() / len(labels)))
