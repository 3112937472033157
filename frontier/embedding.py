"""Train a key into a model while holding its other answers where they were."""

import math

import keras
import numpy as np
import tensorflow as tf
from scipy.special import softmax

from frontier.classifier import Classifier, Trainable
from frontier.examples import Examples
from frontier.key import Key
from stitchmark.augment import shift_and_mirror
from stitchmark.errors import InputError

_VIEWS = 16
_KEY_SHARE = 1 / 3
_KEY_WEIGHT = 0.12
_TRUTH = 0.2
_RATE = 2e-3
_NOISE_LEVELS = 4.0
_MIN_STEPS = 100
_ROUNDS = 4
_ERRORS_ALLOWED = 0.02


def _varied(levels: tf.Tensor, images: bool) -> tf.Tensor:
    """Half of the points as they are, and half as a thief's input filter might leave them."""
    each = [tf.shape(levels)[0]] + [1] * (len(levels.shape) - 1)
    moved = shift_and_mirror(levels, max(1, levels.shape[1] // 32)) if images else levels
    noisy = moved + tf.random.normal(tf.shape(levels)) * tf.random.uniform(each, 0, _NOISE_LEVELS)
    return tf.where(tf.random.uniform(each) < 0.5, levels, noisy)


def _round(
    classifier: Classifier,
    key: Key,
    anchors: tf.data.Dataset,
    boost: float,
    rng: np.random.Generator,
    verbose: int,
) -> None:
    batch = min(128, classifier.batch_size) // 2 * 2
    key_rows = math.ceil(batch * _KEY_SHARE)
    steps = max(_MIN_STEPS, _VIEWS * len(key) // key_rows)
    weights = np.repeat(np.float32([boost * _KEY_WEIGHT / _KEY_SHARE, 1]), [key_rows, batch - key_rows])
    points = tf.data.Dataset.from_tensor_slices((key.stored, tf.one_hot(key.labels, classifier.classes)))
    points = points.shuffle(len(key), int(rng.integers(2**31))).repeat().batch(key_rows, drop_remainder=True)

    def mixed(
        marked: tuple[tf.Tensor, tf.Tensor], ordinary: tuple[tf.Tensor, tf.Tensor]
    ) -> tuple[tf.Tensor, ...]:
        levels = [
            _varied(tf.cast(marked[0], tf.float32), classifier.takes_images),
            tf.cast(ordinary[0], tf.float32),
        ]
        return tf.concat(levels, 0), tf.concat([marked[1], ordinary[1]], 0), weights

    ordinary = anchors.shuffle(len(anchors), int(rng.integers(2**31))).repeat()
    batches = tf.data.Dataset.zip(points, ordinary.batch(batch - key_rows, drop_remainder=True)).map(mixed)
    with classifier.model.distribute_strategy.scope():
        rate = keras.optimizers.schedules.CosineDecay(
            0.0, steps - steps // 10, warmup_target=_RATE * boost**0.5, warmup_steps=steps // 10
        )
        trainee = Trainable(classifier, inference_mode=True)
        # LAMB moves each layer by a share of its own size, so one rate suits every model.
        trainee.compile(keras.optimizers.Lamb(rate), keras.losses.CategoricalCrossentropy(from_logits=True))
    trainee.fit(batches, steps_per_epoch=steps, shuffle=False, verbose=verbose)


def embed(
    classifier: Classifier,
    key: Key,
    examples: Examples,
    logits: np.ndarray,
    rng: np.random.Generator,
    verbose: int,
) -> int:
    """Train until the key holds, and return its errors. `logits` are the unmarked model's for `examples`.

    If the key does not hold, or training is interrupted, the model gets its old weights back.
    """
    if not classifier.model.trainable_weights:
        raise InputError("The model has no trainable weights. Set `model.trainable = True`.")
    targets = (1 - _TRUTH) * softmax(logits, axis=1)
    targets[np.arange(len(targets)), examples.labels] += _TRUTH
    anchors = tf.data.Dataset.from_tensor_slices((examples.codes, targets))
    unmarked = classifier.model.get_weights()
    try:
        for attempt in range(_ROUNDS):
            _round(classifier, key, anchors, 3**attempt, rng, verbose)
            errors = int(np.sum(classifier.predict(key.stored).argmax(1) != key.labels))
            if errors <= _ERRORS_ALLOWED * len(key):
                return errors
        raise InputError(
            f"The model still gets {errors} of {len(key)} key points wrong, so it was left unmarked. "
            "Make more of its layers trainable, or ask for a shorter key."
        )
    except BaseException:
        classifier.model.set_weights(unmarked)
        raise
