"""HMAC-SHA-256 (FIPS 180-4, 198-1) and SHAKE-256 (FIPS 202) in TensorFlow operations.

The mark's signs depend on the message through these two, and a SavedModel cannot call `hashlib`.
"""

import functools

import numpy as np
import tensorflow as tf
from tensorflow.bitwise import bitwise_and, bitwise_or, bitwise_xor, invert, left_shift, right_shift

_WORD = 2**32
_PRIMES = np.array([n for n in range(2, 312) if all(n % d for d in range(2, n))])
_START, _ADDED = ((root % 1 * _WORD).astype(np.int64) for root in (np.sqrt(_PRIMES[:8]), np.cbrt(_PRIMES)))
_BLOCK = 64
# With its end mark and its length, a text of this many bytes fills one block.
MAX_TEXT_BYTES = 55
_BYTE_PLACES = 256 ** np.arange(3, -1, -1)
_RATE_LANES = 17


def _xor(*values: tf.Tensor) -> tf.Tensor:
    return functools.reduce(bitwise_xor, values)


def _sum(*words: tf.Tensor) -> tf.Tensor:
    # TensorFlow may rewrite a chain of additions to use a temporary variable, which fails in nested loops.
    return tf.reduce_sum(tf.stack(words), 0) % _WORD


def _turned(word: tf.Tensor, *steps: int) -> tf.Tensor:
    return _xor(*(word // 2**step + word % 2**step * 2 ** (32 - step) for step in steps))


@tf.function(input_signature=[tf.TensorSpec((None, 8), tf.int64), tf.TensorSpec((None, _BLOCK), tf.int64)])
def _compress(state: tf.Tensor, block: tf.Tensor) -> tf.Tensor:
    words = tf.unstack(tf.reduce_sum(tf.reshape(block, (-1, 16, 4)) * _BYTE_PLACES, 2), axis=1)
    a, b, c, d, e, f, g, h = tf.unstack(state + tf.zeros_like(block[:, :8]), axis=1)
    for added in tf.constant(_ADDED):
        choice = _xor(bitwise_and(e, f), bitwise_and(invert(e), g))
        majority = _xor(bitwise_and(a, b), bitwise_and(a, c), bitwise_and(b, c))
        step = _sum(h + added, _turned(e, 6, 11, 25), choice, words[0])
        first = _sum(step, _turned(a, 2, 13, 22), majority)
        a, b, c, d, e, f, g, h = first, a, b, c, (d + step) % _WORD, e, f, g
        near = _xor(_turned(words[1], 7, 18), words[1] // 2**3)
        far = _xor(_turned(words[14], 17, 19), words[14] // 2**10)
        words = [*words[1:], _sum(words[0], near, words[9], far)]
    return (state + tf.stack([a, b, c, d, e, f, g, h], 1)) % _WORD


def _last_block(state: tf.Tensor, text: tf.Tensor, length: tf.Tensor) -> tf.Tensor:
    """The digest's bytes, for a `text` that follows one block and is padded with zeros to another."""
    bits = 8 * (_BLOCK + length[:, None])
    ending = 128 * tf.one_hot(length, _BLOCK, dtype=tf.int64) + tf.pad(
        bits // [256, 1] % 256, [(0, 0), (62, 0)]
    )
    return tf.reshape(_compress(state, text + ending)[..., None] // _BYTE_PLACES % 256, (-1, 32))


def hmac_sha256(key: bytes, texts: tf.Tensor) -> tf.Tensor:
    """N×32 int64 bytes, for N strings of up to `MAX_TEXT_BYTES`."""
    padded = np.frombuffer(key.ljust(_BLOCK, b"\0"), np.uint8).astype(np.int64)[None]
    inner, outer = (_compress(_START[None], padded ^ pad) for pad in (0x36, 0x5C))
    lengths = tf.cast(tf.strings.length(texts), tf.int64)
    tf.debugging.assert_less_equal(lengths, np.int64(MAX_TEXT_BYTES), summarize=0)
    digest = _last_block(
        inner, tf.cast(tf.io.decode_raw(texts, tf.uint8, fixed_length=_BLOCK), tf.int64), lengths
    )
    return _last_block(outer, tf.pad(digest, [(0, 0), (0, 32)]), 32 * tf.ones_like(lengths))


def _keccak_tables() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each lane, where it comes from and how far it turns; and each round's constant."""
    origins, turns = np.zeros(25, np.int32), np.zeros((25, 1), np.uint64)
    x, y = 1, 0
    for step in range(24):
        origin, (x, y) = x + 5 * y, (y, (2 * x + 3 * y) % 5)
        origins[x + 5 * y], turns[x + 5 * y] = origin, (step + 1) * (step + 2) // 2 % 64
    constants, register = np.zeros((24, 25, 1), np.uint64), 1
    for round_, bit in np.ndindex(24, 7):
        constants[round_, 0] |= np.uint64((register & 1) << (2**bit - 1))
        register = (register << 1 ^ (register >> 7) * 0x71) % 256
    return origins, turns, constants


def _rotated(lanes: tf.Tensor, turns: np.ndarray) -> tf.Tensor:
    return bitwise_or(left_shift(lanes, turns), right_shift(lanes, (64 - turns) % 64))


def _permuted(lanes: tf.Tensor) -> tf.Tensor:
    """Keccak-f[1600] on 25×N lanes."""
    origins, turns, constants = _keccak_tables()
    row, column = np.divmod(np.arange(25), 5)
    for constant in constants:
        parity = _xor(*tf.split(lanes, 5))
        turned = _rotated(parity, np.ones((1, 1), np.uint64))
        lanes = _xor(lanes, tf.gather(parity, (column - 1) % 5), tf.gather(turned, (column + 1) % 5))
        lanes = _rotated(tf.gather(lanes, origins), turns)
        second, third = (tf.gather(lanes, 5 * row + (column + step) % 5) for step in (1, 2))
        lanes = _xor(lanes, bitwise_and(invert(second), third), constant)
    return lanes


@tf.function(input_signature=[tf.TensorSpec((None, 32), tf.int64), tf.TensorSpec((), tf.int32)])
def shake256(seeds: tf.Tensor, length: tf.Tensor) -> tf.Tensor:
    """N×`length` uint8, for N seeds of 32 bytes."""
    ending = np.zeros(200, np.int64)
    ending[32], ending[8 * _RATE_LANES - 1] = 0x1F, 0x80
    absorbed = tf.cast(tf.pad(seeds, [(0, 0), (0, 200 - 32)]) + ending, tf.uint8)
    lanes = tf.transpose(tf.bitcast(tf.reshape(absorbed, (-1, 25, 8)), tf.uint64))
    blocks = tf.TensorArray(tf.int64, -(-length // (8 * _RATE_LANES)))
    for index in tf.range(blocks.size()):
        lanes = tf.ensure_shape(_permuted(lanes), (25, None))
        blocks = blocks.write(index, tf.bitcast(lanes[:_RATE_LANES], tf.int64))
    stream = tf.bitcast(tf.transpose(blocks.concat()), tf.uint8)
    return tf.reshape(stream, (tf.shape(seeds)[0], -1))[:, :length]
