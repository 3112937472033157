"""Train a key into a network's body while holding its other answers where they were."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import keras
import numpy as np
import tensorflow as tf
from scipy.special import rel_entr, softmax
from tqdm import tqdm

from frontier.adversaries import log_odds
from frontier.classifier import Classifier
from frontier.examples import Examples
from frontier.key import Key
from frontier.network_parts import NetworkParts
from stitchmark.augment import shift_and_mirror

EPOCHS = 32
LARGEST_RATE = 2.5e-3
_KEY_SHARE, _KEY_WEIGHT = 1 / 3, 0.11
# A point is pushed until its label leads by these log odds, and no further: that would only cost accuracy.
_MARGIN, _TABLE_MARGIN = 1.5, 2.5
_MIN_STEPS, _LARGE_MIN_STEPS = 500, 100
_BATCH, _LARGE_BATCH = 128, 48
# The model's answers are held on the examples that it is least sure of. Longer training gets more of
# them, so that none is learnt by heart.
_ANCHOR_SHARE_AN_EPOCH, _MIN_ANCHORS = 1 / 60, 4000
_BLENDS, _BLENDED_VALUES = 30_000, 20_000_000
# Each version of the key costs a pass through a large network's stem.
_KEPT_VERSIONS = 4
_AFFORDABLE_LOSS, _NOISE_LEVELS = 0.08, 4.0
_PROBE = 1e-4
# Drift is the spread of the change in logits, for each unit of rate. Small networks stay below this one.
_CALM_DRIFT = 200
# Above it the rate falls faster than drift grows, since a large model also needs less to learn a key.
_FALL = 1.4


@dataclass(frozen=True)
class Augmentation:
    """The changes that a thief can make to a model's inputs without losing its accuracy.

    A key has to outlast these. Training it against others, such as a mirror for digits, only costs.
    """

    mirror: bool = False
    shift: int = 0

    @classmethod
    def tolerated_by(cls, classifier: Classifier, examples: Examples, logits: np.ndarray) -> Self:
        if not examples.pictures:
            return cls()
        sample = slice(2 * classifier.batch_size)
        inputs, labels = examples.inputs(sample), examples.labels[sample]
        least = np.mean(logits[sample].argmax(1) == labels) - _AFFORDABLE_LOSS

        def affordable(changed: np.ndarray) -> bool:
            return bool(np.mean(classifier.predict(changed).argmax(1) == labels) >= least)

        reach = max(1, inputs.shape[1] // 32)
        return cls(affordable(inputs[:, :, ::-1]), reach * affordable(np.roll(inputs, reach, (1, 2))))

    def vary(self, inputs: np.ndarray, level: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The inputs as a thief's filter might leave them."""
        if self.mirror or self.shift:
            inputs = shift_and_mirror(tf.constant(inputs), self.shift, self.mirror / 2).numpy()
        size = rng.uniform(0, _NOISE_LEVELS, (len(inputs), *[1] * (inputs.ndim - 1))).astype(np.float32)
        return inputs + rng.standard_normal(inputs.shape, np.float32) * size * level


def safe_rate(
    logits_with: Callable[[Sequence[tf.Tensor]], tf.Tensor], weights: Sequence[tf.Tensor], labels: np.ndarray
) -> float:
    """LAMB's rate, which is the share of its own size by which a step moves each layer.

    A deep, wide network is wrecked by what suits a small one. So one tiny step is taken as LAMB would take
    it, to see how far the answers move.
    """
    with tf.GradientTape() as tape:
        tape.watch(weights)
        before = logits_with(weights)
        loss = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, before)
    slopes = tape.gradient(loss, weights, unconnected_gradients=tf.UnconnectedGradients.ZERO)
    after = logits_with(
        [
            weight - _PROBE * tf.sqrt(tf.reduce_mean(weight**2)) * tf.sign(tf.convert_to_tensor(slope))
            for weight, slope in zip(weights, slopes, strict=True)
        ]
    )
    divergence = rel_entr(*(softmax(np.float64(logits), axis=1) for logits in (before, after))).sum(1).mean()
    drift = np.sqrt(2 * max(divergence, 0)) / _PROBE
    return float(LARGEST_RATE / max(1, drift / _CALM_DRIFT) ** _FALL)


class KeyTrainer:
    """Trains a copy of the body's weights. `activations` and `logits` are the unmarked model's for `data`."""

    def __init__(
        self,
        parts: NetworkParts,
        key: Key,
        data: Examples,
        activations: np.ndarray,
        logits: np.ndarray,
        augmentation: Augmentation,
        epochs: int,
        rng: np.random.Generator,
    ) -> None:
        self._parts, self._key, self._rng = parts, key, rng
        self._strategy = parts.classifier.model.distribute_strategy
        batch = min(_LARGE_BATCH if parts.large else _BATCH, parts.classifier.batch_size)
        self._key_rows = min(len(key), math.ceil(batch * _KEY_SHARE))
        self._anchor_rows = batch - self._key_rows
        self._steps = max(
            _LARGE_MIN_STEPS if parts.large else _MIN_STEPS, epochs * len(key) // self._key_rows
        )
        ranked = np.sort(logits, axis=1)
        count = max(_MIN_ANCHORS, round(_ANCHOR_SHARE_AN_EPOCH * epochs * len(logits)))
        self._anchors = np.argsort(ranked[:, -1] - ranked[:, -2])[:count]
        if not data.pictures and not parts.large:
            # A table's few rows leave gaps, in which the frontier would wander.
            blends = _blends(activations[self._anchors], rng)
            self._anchors = np.append(self._anchors, len(logits) + np.arange(len(blends)))
            activations = np.concatenate([activations, blends])
            logits = np.concatenate([logits, parts.logits(blends, parts.weights)])
        self._activations, self._answers = activations, softmax(logits, axis=1)

        inputs = key.inputs()
        self.points = parts.stem(inputs)
        versions = (parts.stem(augmentation.vary(inputs, data.level(inputs), rng)) for _ in itertools.count())
        self._versions = (
            itertools.cycle(itertools.islice(versions, _KEPT_VERSIONS)) if parts.large else versions
        )
        self._margin = _MARGIN if data.pictures else _TABLE_MARGIN

        unmarked = [tf.constant(weight.numpy()) for weight in parts.weights]
        probe, labels = next(self._batches(0.5))[:2]
        self._rate = safe_rate(
            lambda body: parts.rest(tf.constant(probe), body)[1], unmarked, labels.argmax(1)
        )
        with self._strategy.scope():
            self.weights = [
                keras.Variable(weight, aggregation="mean", name=f"w{n}") for n, weight in enumerate(unmarked)
            ]

    def _batches(self, varied_share: float) -> Iterator[tuple[np.ndarray, ...]]:
        """(activations, target, whether the row is a key point), with the key's points first."""
        is_key = np.arange(self._key_rows + self._anchor_rows) < self._key_rows
        targets = (self._key.labels[:, None] == np.arange(self._answers.shape[1])).astype(np.float32)
        anchors = itertools.batched(_shuffled(self._anchors, self._rng), self._anchor_rows, strict=True)
        for varied in self._versions:
            order = np.resize(
                self._rng.permutation(len(self._key)), (-(-len(self._key) // self._key_rows), self._key_rows)
            )
            for rows, held in zip(order, map(list, anchors), strict=False):
                chosen = self._rng.random((len(rows), *[1] * (varied.ndim - 1))) < varied_share
                points = np.where(chosen, varied[rows], self.points[rows])
                yield (
                    np.concatenate([points, self._activations[held]]),
                    np.concatenate([targets[rows], self._answers[held]]),
                    is_key,
                )

    def _losses(
        self, activations: tf.Tensor, targets: tf.Tensor, is_key: tf.Tensor, boost: float
    ) -> tf.Tensor:
        logits = self._parts.rest(activations, self.weights)[1]
        held = tf.nn.softmax_cross_entropy_with_logits(targets, logits)
        short = tf.nn.relu(self._margin - log_odds(logits, tf.argmax(targets, 1)))
        missed = keras.losses.huber(0.0, short[:, None], self._margin) / self._margin
        return tf.where(is_key, boost * _KEY_WEIGHT / _KEY_SHARE * missed, held)

    def train(self, boost: float, varied_share: float, verbose: int) -> None:
        """One round. A `boost` above 1 pushes harder for the key."""
        warmup, rows = self._steps // 10, self._key_rows + self._anchor_rows
        with self._strategy.scope():
            optimiser = keras.optimizers.Lamb(
                keras.optimizers.schedules.CosineDecay(
                    0.0, self._steps - warmup, warmup_target=self._rate * boost**0.5, warmup_steps=warmup
                )
            )
            optimiser.build(self.weights)

        def step(activations: tf.Tensor, targets: tf.Tensor, is_key: tf.Tensor) -> None:
            replica = tf.distribute.get_replica_context()
            share = slice(replica.replica_id_in_sync_group, None, replica.num_replicas_in_sync)
            with tf.GradientTape() as tape:
                loss = (
                    tf.reduce_sum(self._losses(activations[share], targets[share], is_key[share], boost))
                    / rows
                )
            optimiser.apply(tape.gradient(loss, self.weights, unconnected_gradients="zero"), self.weights)

        run = tf.function(lambda *batch: self._strategy.run(step, batch), autograph=False)
        batches = itertools.islice(self._batches(varied_share), self._steps)
        for batch in tqdm(batches, "Marking", self._steps, leave=False, disable=None if verbose else True):
            run(*batch)


def _blends(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    count = min(_BLENDS, _BLENDED_VALUES // rows[0].size)
    first, second = rows[rng.integers(len(rows), size=(2, count))]
    return first + (second - first) * rng.random((count, *[1] * (rows.ndim - 1)), np.float32) / 2


def _shuffled(indices: np.ndarray, rng: np.random.Generator) -> Iterator[int]:
    while True:
        yield from rng.permutation(indices)
