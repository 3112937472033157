"""Show whether a shield holds, by training on it."""

import io
import math
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure
from scipy import special

from ganmark.shielding.levels import shielded
from ganmark.shielding.licence import Licence
from stitchmark.data import Source, singles
from stitchmark.data.folders import fit_pixels
from stitchmark.errors import InputError
from stitchmark.pixels import flatten

MIN_IMAGES = 100
# The largest images to train on, and how many of those and of 32 px ones.
_SIDE, _MOST_LARGE, _MOST_SMALL = 64, 8_000, 20_000
_MOST_HELD_OUT, _BATCH_SIZE = 2_000, 64
_LEAST_STEPS, _MOST_STEPS = 400, 900
# Of what clean data gives above guessing, a shield that holds leaves a trainer at most this share.
KEPT_SHARE = 0.25
_LEARNT, _CONFIDENCE = 0.1, 0.95


class TooFewImagesError(InputError):
    """The data is too small to judge a shield by training."""


@dataclass(frozen=True)
class ShieldCheck:
    """What a network learnt from clean and from shielded data. True if the shield holds.

    Attributes:
        clean: Accuracy on clean, held-out images after each epoch on clean data.
        shielded: The same after each epoch on shielded data.
        guess: The accuracy of always answering with the commonest class.
        held_out: The number of held-out images.
    """

    clean: list[float]
    shielded: list[float]
    guess: float
    held_out: int

    @property
    def limit(self) -> float:
        """The highest accuracy that a shield which holds may leave."""
        return self.guess + KEPT_SHARE * (self.clean[-1] - self.guess)

    @property
    def holds(self) -> bool:
        """The accuracy that the shield left is below `limit`, with 95% confidence."""
        right = round(self.shielded[-1] * self.held_out)
        return self._learnt and bool(special.bdtr(right, self.held_out, self.limit) < 1 - _CONFIDENCE)

    @property
    def conclusive(self) -> bool:
        """False if even clean data taught too little, or too few images were held out to tell."""
        return self.holds or (self._learnt and self.shielded[-1] > self.limit)

    @property
    def _learnt(self) -> bool:
        return self.clean[-1] - self.guess >= _LEARNT

    def __bool__(self) -> bool:
        return self.holds

    def chart(self) -> bytes:
        """Plot both curves.

        Returns:
            A PNG file.
        """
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
        most = _MOST_SMALL if side <= 32 else _MOST_LARGE
        if (place := seen if seen < most else int(rng.integers(seen + 1))) < most:
            clean, hidden = (
                fit_pixels(flatten(pixels), (side, side))
                for pixels in (example.pixels, shielded(example, licence))
            )
            rows[place : place + 1] = [(clean, hidden, example.label)]
    if len(rows) < MIN_IMAGES:
        raise TooFewImagesError(f"The check needs {MIN_IMAGES} training images, but there are {len(rows)}.")
    order = rng.permutation(len(rows))
    return tuple(np.stack(column)[order] for column in zip(*rows, strict=True))


def check_shield(
    source: Source, licence: Licence, *, epochs: int | None = None, seed: int = 0, verbose: int | str = "auto"
) -> ShieldCheck:
    """Train a small network on the data with and without its shield, and test both on clean images.

    It takes up to 20,000 training images, or 8,000 of more than 32 px, at up to 64 px. A fifth of them, and
    at most 2,000, is held out. It takes up to a few minutes on a CPU.

    Args:
        source: The data before shielding.
        licence: From `licence_for`.
        epochs: By default from 3 on many images to 30 on few.
        seed: Of the sample and its order.
        verbose: As in Keras.

    Returns:
        Both learning curves and the verdict. It is true if the shield holds.

    Raises:
        InputError: The data has no labels, or fewer than 100 training images.
    """
    clean, hidden, labels = _sample(source, licence, np.random.default_rng(seed))
    held = min(len(labels) // 5, _MOST_HELD_OUT)
    steps = math.ceil((len(labels) - held) / _BATCH_SIZE)
    epochs = epochs or min(30, max(6, math.ceil(_LEAST_STEPS / steps)), _MOST_STEPS // steps)

    import tensorflow as tf

    from stitchmark.augment import augmented
    from stitchmark.networks import small

    def batches(images: np.ndarray, classes: np.ndarray) -> tf.data.Dataset:
        rows = tf.data.Dataset.from_tensor_slices((images, classes)).shuffle(len(classes), seed)
        return rows.batch(_BATCH_SIZE).map(lambda x, y: (tf.cast(x, tf.float32) / 255, y))

    def curve(images: np.ndarray) -> list[float]:
        model = small.convnet(images.shape[1:], int(labels.max()) + 1)
        train, test = augmented(batches(images[held:], labels[held:])), batches(clean[:held], labels[:held])
        return list(
            small.train(model, train, epochs, test=test, verbose=verbose).history.history["val_accuracy"]
        )

    return ShieldCheck(curve(clean), curve(hidden), float(np.bincount(labels).max() / len(labels)), held)
