"""What the ResNet-18 of a version 1 detector is shown. Part of that stored format.

It is the power spectrum of the image's fine detail, folded so that mirrors and quarter turns look the same,
on log-polar axes, where cropping only slides it sideways. Phases are dropped: the layers that carry the
owner's proof are then plain noise.
"""

import math

import numpy as np
import tensorflow as tf

from detect.public.features import fine_detail
from ganmark.grid import PERIOD, SIDE

SHAPE = (64, 96, 3)
# Frequencies in cycles a period, and angles in radians.
_CYCLES, _RADII, _ANGLES = 168, (36, 156), (0.1, math.pi / 4)
_NEIGHBOURS = 15


def _waves(length: tf.Tensor) -> tf.Tensor:
    """Cosines above sines, at each whole frequency. A matrix takes any length, which an FFT does not."""
    turns = 2 * np.pi / PERIOD * np.outer(np.arange(_CYCLES), np.arange(PERIOD))
    table = np.concatenate([np.cos(turns), np.sin(turns)]).T.astype(np.float32)
    return tf.gather(table, tf.range(length) % PERIOD)


def _peaks(detail: tf.Tensor) -> tf.Tensor:
    """(4, cycles, cycles): power over that of the neighbours, for each of a frequency's four reflections."""
    rows, columns = _waves(tf.shape(detail)[0]), _waves(tf.shape(detail)[1])
    products = tf.matmul(rows, detail, transpose_a=True) @ columns
    (cos_cos, cos_sin), (sin_cos, sin_sin) = (tf.split(half, 2, 1) for half in tf.split(products, 2, 0))
    power = tf.stack([(cos_cos - s * sin_sin) ** 2 + (cos_sin + s * sin_cos) ** 2 for s in (1, -1)])
    near = np.abs(np.subtract.outer(*[np.arange(_CYCLES)] * 2)) <= _NEIGHBOURS // 2
    mean = tf.constant(near / near.sum(1, keepdims=True), tf.float32)
    ratio = power / (tf.matmul(mean @ power, mean, transpose_b=True) + 1.0)
    return tf.concat([ratio, tf.transpose(ratio, (0, 2, 1))], 0)


def _log_polar(planes: tf.Tensor) -> tf.Tensor:
    """Each cell takes the highest of nine samples, so that no peak falls between cells."""
    radii, angles = np.geomspace(*_RADII, 3 * SHAPE[1]), np.linspace(*_ANGLES, 3 * SHAPE[0])
    down, across = (np.rint(np.outer(f(angles), radii)).astype(np.int32) for f in (np.sin, np.cos))
    cells = (down * _CYCLES + across).reshape(SHAPE[0], 3, SHAPE[1], 3).transpose(1, 3, 0, 2)
    return tf.reduce_max(tf.gather(tf.reshape(planes, (-1, 2)), cells.reshape(9, *SHAPE[:2])), 0)


def folded_spectrum(luma: tf.Tensor) -> tf.Tensor:
    """From H×W brightness to an image of `SHAPE` in about 0..1."""
    peaks = tf.math.log1p(_peaks(fine_detail(luma, SIDE)))
    strength = _log_polar(tf.stack([tf.reduce_mean(peaks, 0), tf.reduce_min(peaks, 0)], -1))
    angle = np.broadcast_to(np.linspace(0, 1, SHAPE[0], dtype=np.float32)[:, None, None], (*SHAPE[:2], 1))
    # Squaring lifts the few peaks clear of the noise.
    return tf.concat([tf.square(strength) / 2, angle], -1)
