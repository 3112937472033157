"""The changes that a thief can make to a model's inputs without losing its accuracy."""

from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from frontier.classifier import Classifier
from frontier.examples import Examples
from stitchmark.augment import shift_and_mirror

_SAMPLE = 512
_AFFORDABLE_LOSS = 0.08
_NOISE_LEVELS = 4.0


@dataclass(frozen=True)
class Leeway:
    """A key has to outlast these. Training it against others, such as a mirror for digits, only costs."""

    mirror: bool = False
    shift: int = 0

    @classmethod
    def of(cls, classifier: Classifier, examples: Examples, logits: np.ndarray) -> Leeway:
        if not classifier.takes_images:
            return cls()
        codes, labels = examples.codes[:_SAMPLE], examples.labels[:_SAMPLE]
        least = np.mean(logits[:_SAMPLE].argmax(1) == labels) - _AFFORDABLE_LOSS

        def affordable(changed: np.ndarray) -> bool:
            return bool(np.mean(classifier.predict(changed).argmax(1) == labels) >= least)

        reach = max(1, codes.shape[1] // 32)
        return cls(affordable(codes[:, :, ::-1]), reach * affordable(np.roll(codes, reach, (1, 2))))

    def vary(self, levels: tf.Tensor, share: float) -> tf.Tensor:
        """A random `share` of the rows as a thief's input filter might leave them."""
        each = [tf.shape(levels)[0]] + [1] * (len(levels.shape) - 1)
        moved = levels if self == Leeway() else shift_and_mirror(levels, self.shift, self.mirror / 2)
        noisy = moved + tf.random.normal(tf.shape(levels)) * tf.random.uniform(each, 0, _NOISE_LEVELS)
        return tf.where(tf.random.uniform(each) < share, noisy, levels)
