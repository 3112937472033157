"""Train a key into a model while holding its other answers where they were."""

import math
from dataclasses import dataclass

import keras
import numpy as np
import tensorflow as tf
from scipy.special import softmax

from frontier.classifier import Classifier, Trainable
from frontier.examples import Examples
from frontier.key import Key
from frontier.leeway import Leeway
from frontier.step_size import safe_rate
from stitchmark.errors import InputError

EPOCHS = 32
_KEY_SHARE = 1 / 3
_KEY_WEIGHT = 0.11
_MIN_STEPS = 100
# The model's answers are held on the examples that it is least sure of, with a lean towards their labels.
# Longer training gets more of them, so that none is learnt by heart.
_ANCHOR_SHARE_AN_EPOCH, _MIN_ANCHORS, _TRUTH = 1 / 60, 4000, 0.35
_ERRORS_ALLOWED = 0.02
_CHECKED, _RUINOUS_LOSS = 512, 0.15


@dataclass(frozen=True)
class _Round:
    boost: float
    varied_share: float


# A model with little room to spare gets a harder push, and fewer variants of each point to learn.
_ROUNDS = (_Round(1, 0.5), _Round(3, 0.25), _Round(9, 0), _Round(27, 0))


def _anchors(examples: Examples, logits: np.ndarray, epochs: int) -> tf.data.Dataset:
    ranked = np.sort(logits, axis=1)
    count = max(_MIN_ANCHORS, round(_ANCHOR_SHARE_AN_EPOCH * epochs * len(logits)))
    near = np.argsort(ranked[:, -1] - ranked[:, -2])[:count]
    targets = (1 - _TRUTH) * softmax(logits[near], axis=1)
    targets[np.arange(len(near)), examples.labels[near]] += _TRUTH
    return tf.data.Dataset.from_tensor_slices((examples.codes[near], targets))


def _batches(
    classifier: Classifier,
    key: Key,
    anchors: tf.data.Dataset,
    leeway: Leeway,
    push: _Round,
    epochs: int,
    seed: int,
) -> tf.data.Dataset:
    """Key points and anchors, as (levels, target, weight)."""
    batch = min(128, classifier.batch_size) // 2 * 2
    key_rows = math.ceil(batch * _KEY_SHARE)
    weights = np.ones(batch, np.float32)
    weights[:key_rows] = push.boost * _KEY_WEIGHT / _KEY_SHARE
    points = tf.data.Dataset.from_tensor_slices((key.stored, tf.one_hot(key.labels, classifier.classes)))

    def endless(rows: tf.data.Dataset, count: int) -> tf.data.Dataset:
        batches = rows.shuffle(len(rows), seed).repeat().batch(count, drop_remainder=True)
        return batches.map(lambda codes, targets: (tf.cast(codes, tf.float32), targets))

    def mixed(marked: tuple[tf.Tensor, ...], ordinary: tuple[tf.Tensor, ...]) -> tuple[tf.Tensor, ...]:
        levels = [leeway.vary(marked[0], push.varied_share), ordinary[0]]
        return tf.concat(levels, 0), tf.concat([marked[1], ordinary[1]], 0), weights

    pairs = tf.data.Dataset.zip(endless(points, key_rows), endless(anchors, batch - key_rows))
    return pairs.map(mixed).take(max(_MIN_STEPS, epochs * len(key) // key_rows))


def _train(classifier: Classifier, batches: tf.data.Dataset, rate: float, verbose: int | str) -> None:
    warmup = len(batches) // 10
    with classifier.model.distribute_strategy.scope():
        schedule = keras.optimizers.schedules.CosineDecay(
            0.0, len(batches) - warmup, warmup_target=rate, warmup_steps=warmup
        )
        trainee = Trainable(classifier, inference_mode=True)
        loss = keras.losses.CategoricalCrossentropy(from_logits=True)
        trainee.compile(keras.optimizers.Lamb(schedule), loss)
    trainee.fit(batches, shuffle=False, verbose=verbose)


def _keep_share(model: keras.Model, unmarked: list[np.ndarray], share: float) -> None:
    """Go part of the way back, after Wortsman et al. (2022). Accuracy returns sooner than the key fades."""
    for weight, before in zip(model.weights, unmarked, strict=True):
        if weight.trainable and share < 1:
            weight.assign(before + share * (weight.numpy() - before))


def _require_accuracy(classifier: Classifier, examples: Examples, unmarked_logits: np.ndarray) -> None:
    before, after = np.mean(unmarked_logits.argmax(1) == examples.labels), classifier.accuracy(examples)
    if after < before - _RUINOUS_LOSS:
        raise InputError(
            f"Training the key in took the model's accuracy from {before:.0%} to {after:.0%}, so it was left "
            "unmarked. Make more of its layers trainable, give more data, or ask for a shorter key."
        )


def embed(
    classifier: Classifier,
    key: Key,
    examples: Examples,
    logits: np.ndarray,
    leeway: Leeway,
    epochs: int,
    strength: float,
    rng: np.random.Generator,
    verbose: int,
) -> int:
    """Train until the key holds, and return its errors. `logits` are the unmarked model's for `examples`.

    If the key does not hold, or ruins the model, or training is interrupted, the old weights come back.
    """
    if not classifier.model.trainable_weights:
        raise InputError("The model has no trainable weights. Set `model.trainable = True`.")
    anchors, unmarked = _anchors(examples, logits, epochs), classifier.model.get_weights()
    rate = 0.0
    try:
        for push in _ROUNDS:
            batches = _batches(classifier, key, anchors, leeway, push, epochs, int(rng.integers(2**31)))
            rate = rate or safe_rate(classifier, *next(iter(batches))[:2])
            _train(classifier, batches, rate * push.boost**0.5, verbose)
            _keep_share(classifier.model, unmarked, strength)
            _require_accuracy(classifier, examples[:_CHECKED], logits[:_CHECKED])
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
