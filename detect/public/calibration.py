"""From a logit to a p-value and a verdict, by its rank among the logits of images without the mark."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import tensorflow as tf
from scipy import special

from stitchmark.errors import InputError

WANTED_THRESHOLD, HIGHEST_DEFAULT = 1e-3, 1e-2
CONFIDENCE = 0.95
MIN_IMAGES, MAX_IMAGES = 20, 10_000_000


def images_needed(threshold: float) -> int:
    """The smallest calibration that supports `threshold`: about 3 / threshold."""
    return math.ceil(math.log(1 - CONFIDENCE) / math.log1p(-threshold))


def cutoff_rank(images: int, threshold: float) -> int:
    """The largest k for which the k-th highest of so many logits is a safe cutoff. 0 if none is.

    The share of all images that score above it is Beta(k, images + 1 - k), whatever their distribution.
    """
    ranks = np.arange(1, math.ceil(images * threshold) + 1)
    return int(np.sum(special.betainc(ranks, images + 1 - ranks, threshold) >= CONFIDENCE))


@dataclass(frozen=True, eq=False)
class Calibration:
    """`logits` are sorted float32, one for each distinct image."""

    logits: np.ndarray

    @classmethod
    def of(cls, logits: np.ndarray) -> Calibration:
        if logits.ndim != 1 or not np.isfinite(logits).all():
            raise InputError("A calibration is a list of finite logits, but this one is damaged.")
        if not MIN_IMAGES <= len(logits) <= MAX_IMAGES:
            raise InputError(
                f"A calibration takes {MIN_IMAGES} to {MAX_IMAGES:,} distinct images that the detector was "
                f"not trained on, but there are {len(logits):,}."
            )
        return cls(np.sort(logits.astype(np.float32)))

    def __len__(self) -> int:
        return len(self.logits)

    @property
    def lowest_threshold(self) -> float:
        """The rate that no hit among this many images rules out, rounded up to two digits."""
        exact = 1 - (1 - CONFIDENCE) ** (1 / len(self))
        decimals = 1 - math.floor(math.log10(exact))
        return math.ceil(exact * 10**decimals) / 10**decimals

    @property
    def has_default(self) -> bool:
        return self.lowest_threshold <= HIGHEST_DEFAULT

    @property
    def explanation(self) -> str:
        if not self.has_default:
            return (
                f"{len(self):,} calibration images are too few: they allow {self.lowest_threshold:.1%} false "
                f"hits. Run `stitchmark recalibrate` on at least {images_needed(HIGHEST_DEFAULT)} unmarked "
                f"images, for a threshold of {HIGHEST_DEFAULT}."
            )
        if self.lowest_threshold <= WANTED_THRESHOLD:
            return f"Threshold {WANTED_THRESHOLD}, which {len(self):,} calibration images support."
        return (
            f"Threshold {self.lowest_threshold}, the lowest that {len(self):,} calibration images support. "
            f"{WANTED_THRESHOLD} needs {images_needed(WANTED_THRESHOLD):,}."
        )

    def checked(self, threshold: float | None = None) -> float:
        """`threshold` if the calibration supports it, or the default for None."""
        if threshold is None:
            if not self.has_default:
                raise InputError(self.explanation)
            return max(WANTED_THRESHOLD, self.lowest_threshold)
        if not 0 < threshold < 1:
            raise InputError(f"A threshold lies between 0 and 1. Received: {threshold}.")
        if not cutoff_rank(len(self), threshold):
            raise InputError(
                f"With {len(self):,} calibration images, the lowest threshold is {self.lowest_threshold}. "
                f"Received: {threshold}. Recalibrate on {images_needed(threshold):,} images for that."
            )
        return threshold

    def cutoff(self, threshold: float | None = None) -> float:
        """The logit that, with 95% confidence, at most `threshold` of images without the mark exceed."""
        return float(self.logits[-cutoff_rank(len(self), self.checked(threshold))])

    @cached_property
    def _tensor(self) -> tf.Tensor:
        with tf.init_scope():
            return tf.constant(self.logits)

    def p_values(self, logits: tf.Tensor) -> tf.Tensor:
        """(1 + calibration logits at or above each) / (n + 1), in float64."""
        above = len(self) - tf.searchsorted(self._tensor, logits, "left")
        return tf.cast(1 + above, tf.float64) / (len(self) + 1)
