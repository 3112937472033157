"""What the ResNet-18 is shown. Part of a detector's stored format.

It is the power spectrum of the image's fine detail, folded so that mirrors and quarter turns look the same,
on log-polar axes, where cropping only slides it sideways. Phases are dropped: the layers that carry the
owner's proof are then plain noise.
"""

import math

import numpy as np
import tensorflow as tf

from stitchmark.pixels import LUMA

SHAPE = (64, 96, 3)
_SIDE, _PERIOD = 320, 512
# Frequencies in cycles a period, and angles in radians.
_CYCLES, _RADII, _ANGLES = 168, (36, 156), (0.1, math.pi / 4)
_NEIGHBOURS = 15


def brightness(pixels: tf.Tensor) -> tf.Tensor:
    """H×W×C, with 1 to 4 channels on the scale 0..255, as float32 H×W. Transparency shows mid-grey."""
    pixels, channels = tf.cast(pixels, tf.float32), tf.shape(pixels)[2]
    grey = tf.cond(channels < 3, lambda: pixels[..., 0], lambda: tf.tensordot(pixels[..., :3], LUMA, 1))
    return tf.cond(
        tf.equal(channels % 2, 1), lambda: grey, lambda: 128 + (grey - 128) * pixels[..., -1] / 255
    )


def _smooth(plane: tf.Tensor, times: int) -> tf.Tensor:
    for _ in range(times):
        plane = tf.pad(plane, [(1, 1), (1, 1)], "SYMMETRIC")
        plane = plane[1:] + plane[:-1]
        plane = plane[1:] + plane[:-1]
        plane = plane[:, 1:] + plane[:, :-1]
        plane = (plane[:, 1:] + plane[:, :-1]) / 16
    return plane


def _waves(length: tf.Tensor) -> tf.Tensor:
    """Cosines above sines, at each whole frequency. A matrix takes any length, which an FFT does not."""
    turns = 2 * np.pi / _PERIOD * np.outer(np.arange(_CYCLES), np.arange(_PERIOD))
    table = np.concatenate([np.cos(turns), np.sin(turns)]).T.astype(np.float32)
    return tf.gather(table, tf.range(length) % _PERIOD)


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


def view(luma: tf.Tensor) -> tf.Tensor:
    """From H×W brightness to an image of `SHAPE` in about 0..1. Every size is brought to the same area."""
    sides = tf.cast(tf.shape(luma), tf.float32)
    size = tf.cast(tf.maximum(tf.round(sides * _SIDE * tf.math.rsqrt(tf.reduce_prod(sides))), 1), tf.int32)
    luma = tf.image.resize(luma[..., None], size, "bicubic", antialias=True)[..., 0]
    detail = luma - _smooth(luma, 2)
    peaks = tf.math.log1p(_peaks(detail * tf.exp(-0.65 * tf.math.log(_smooth(detail**2, 4) + 0.3))))
    strength = _log_polar(tf.stack([tf.reduce_mean(peaks, 0), tf.reduce_min(peaks, 0)], -1))
    angle = np.broadcast_to(np.linspace(0, 1, SHAPE[0], dtype=np.float32)[:, None, None], (*SHAPE[:2], 1))
    # Squaring lifts the few peaks clear of the noise.
    return tf.concat([tf.square(strength) / 2, angle], -1)


view_of_pixels = tf.function(
    lambda pixels: view(brightness(pixels)), [tf.TensorSpec((None, None, None), tf.uint8)], autograph=False
)
