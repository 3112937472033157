"""`layers` and `reading` for a nonce and a message that are tensors."""

import math
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from scipy import linalg, optimize

from ganmark import channel, layers
from ganmark.grid import PERIOD
from ganmark.keyed import MarkKey, mark_key
from ganmark.layers import SYMBOLS
from ganmark.read import GUESSES_A_HALF, WRONG_MESSAGE_RATE, log_tail
from ganmark.serving import hashes, planes
from stitchmark.secret import SecretKey


def score_for(chance: float, tries: int) -> float:
    """The score that any of `tries` reaches by `chance`."""
    return float(optimize.brentq(lambda z: log_tail(z, tries) - math.log(chance), 0, 30))


def chips_of(luma: tf.Tensor) -> tf.Tensor:
    """The picture's residual on one flat period, at unit length."""
    folded = planes.fold(channel.residual(luma[None, ..., None], sigmas=4)[0, ..., 0])
    return folded / tf.maximum(tf.norm(folded), 1e-3)


class Signs(NamedTuple):
    """All that depends on one image's nonce and message. Each of the last three is one flat period."""

    nonce: tf.Tensor
    message: tf.Tensor
    flips: tf.Tensor
    high: tf.Tensor
    low: tf.Tensor
    check: tf.Tensor


class GraphKey:
    """Make it while tracing, outside any branch or loop."""

    def __init__(self, key: SecretKey) -> None:
        self._material, self._key = key.material, mark_key(key)
        self._groups = tf.cast(self._key.groups.ravel(), tf.int32)
        self._proof = tf.cast(self._key.signs("proof").ravel(), tf.float32)
        self._hadamard = tf.cast(linalg.hadamard(256, np.int8), tf.float32)

    def _streams(self, purposes: list[list[tf.Tensor | str]], length: int) -> tf.Tensor:
        words = [[w if isinstance(w, str) else tf.strings.as_string(w) for w in parts] for parts in purposes]
        texts = tf.stack([tf.strings.join(["stitchmark", MarkKey.PURPOSE, *parts], "/") for parts in words])
        return tf.cast(hashes.shake256(hashes.hmac_sha256(self._material, texts), length), tf.int32)

    def _scores(self, signs: tf.Tensor, chips: tf.Tensor) -> tf.Tensor:
        sums = tf.reshape(tf.math.unsorted_segment_sum(chips * signs, self._groups, SYMBOLS), (256, 256))
        return tf.reshape(self._hadamard @ sums @ self._hadamard, [-1])

    def proof_scores(self, chips: tf.Tensor) -> tf.Tensor:
        return self._scores(self._proof, chips)

    def signs(self, luma: tf.Tensor, message: tf.Tensor) -> Signs:
        scores = self.proof_scores(chips_of(luma))
        nonce = tf.argmax(scores, output_type=tf.int32)
        if tf.reduce_max(scores) <= 1:  # A blank picture prefers none.
            name = tf.bitcast(tf.fingerprint(luma[None])[0], tf.int64)
            nonce = tf.reduce_sum(self._streams([["nonce", name]], 2)[0] * [1, 256])
        purposes = [["flips", nonce], ["high", nonce], ["low", nonce], ["check", nonce, message]]
        streams = self._streams(purposes, tf.where(message < 0, 2, PERIOD**2 // 8))
        streams = tf.pad(streams, [(0, 0), (0, PERIOD**2 // 8 - tf.shape(streams)[1])])
        bits = tf.reshape(streams[1:, :, None] // 2 ** np.arange(7, -1, -1, dtype=np.int32), (3, -1))
        return Signs(nonce, message, _sign(streams[0, :2]), *tf.unstack(_sign(bits), 3))

    def _symbol(self, signs: tf.Tensor, value: tf.Tensor) -> tf.Tensor:
        shared = tf.bitwise.bitwise_and(self._groups, tf.cast(value, tf.int32))
        return signs * _sign(tf.cast(tf.raw_ops.PopulationCount(x=shared), tf.int32))

    def noise(self, signs: Signs, shape: tf.Tensor) -> tf.Tensor:
        public, sync = (
            plane.ravel().astype(np.float32) for plane in (self._key.public_plane, self._key.sync_plane)
        )
        always = [signs.flips[0] * public, signs.flips[1] * sync, self._symbol(self._proof, signs.nonce)]
        halves = [self._symbol(*pair) for pair in _halves(signs)]
        period = tf.where(
            signs.message < 0, layers.mixed(always), layers.mixed([*always, *halves, signs.check])
        )
        return planes.cut(tf.reshape(period, (PERIOD, PERIOD)), shape)

    def read(self, signs: Signs, luma: tf.Tensor) -> tf.Tensor:
        """The mark's score, or 0 if a reader would get another nonce or not get the message."""
        scores = self.proof_scores(chips := chips_of(luma))
        carried = tf.reduce_sum(chips * signs.check) > score_for(WRONG_MESSAGE_RATE, GUESSES_A_HALF**2)
        for half, value in _halves(signs):
            carried &= tf.math.in_top_k([value], [self._scores(half, chips)], GUESSES_A_HALF)[0]
        readable = (tf.argmax(scores, output_type=tf.int32) == signs.nonce) & (carried | (signs.message < 0))
        return tf.where(readable, scores[signs.nonce], 0.0)


def _halves(signs: Signs) -> list[tuple[tf.Tensor, tf.Tensor]]:
    message = tf.maximum(signs.message, 0)
    return [(signs.high, message // SYMBOLS), (signs.low, message % SYMBOLS)]


def _sign(numbers: tf.Tensor) -> tf.Tensor:
    return tf.cast(1 - 2 * (numbers % 2), tf.float32)
