"""From a logit to a p-value, by its rank among the logits of images without the mark."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import tensorflow as tf

from stitchmark.errors import InputError

WANTED_THRESHOLD = 1e-3
CONFIDENCE = 0.95
MIN_IMAGES, MAX_IMAGES = 20, 10_000_000
IMAGES_FOR_WANTED = math.ceil(math.log(1 - CONFIDENCE) / math.log(1 - WANTED_THRESHOLD))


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
        """The rate that no hit among this many images rules out, with 95% confidence."""
        return 1 - (1 - CONFIDENCE) ** (1 / len(self))

    @property
    def default_threshold(self) -> float:
        return max(WANTED_THRESHOLD, self.lowest_threshold)

    @property
    def explanation(self) -> str:
        said = f"Threshold {self.default_threshold:.2g}"
        if self.default_threshold == WANTED_THRESHOLD:
            return f"{said}, which {len(self):,} calibration images support."
        return (
            f"{said}, the lowest that {len(self):,} calibration images support. "
            f"{WANTED_THRESHOLD} needs {IMAGES_FOR_WANTED:,}."
        )

    def checked(self, threshold: float | None) -> float:
        if threshold is None:
            return self.default_threshold
        if not self.lowest_threshold <= threshold < 1:
            raise InputError(
                f"With {len(self):,} calibration images, a threshold lies between "
                f"{self.lowest_threshold:.2g} and 1. Received: {threshold}. Recalibrate on more to go lower."
            )
        return threshold

    @cached_property
    def _tensor(self) -> tf.Tensor:
        with tf.init_scope():
            return tf.constant(self.logits)

    def p_values(self, logits: tf.Tensor) -> tf.Tensor:
        """(1 + calibration logits at or above each) / (n + 1), in float64."""
        above = len(self) - tf.searchsorted(self._tensor, logits, "left")
        return tf.cast(1 + above, tf.float64) / (len(self) + 1)
