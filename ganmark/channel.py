"""Differentiable stand-ins for what a published image goes through and for the reader, to train against."""

import cv2
import numpy as np
import tensorflow as tf
from scipy import fft

from ganmark import read

# The luminance table of the JPEG standard (ITU-T T.81, annex K), for quality 50.
_JPEG_STEPS = np.array(
    [
        [16, 11, 10, 16, 24, 40, 51, 61],
        [12, 12, 14, 19, 26, 58, 60, 55],
        [14, 13, 16, 24, 40, 57, 69, 56],
        [14, 17, 22, 29, 51, 87, 80, 62],
        [18, 22, 37, 56, 68, 109, 103, 77],
        [24, 35, 55, 64, 81, 104, 113, 92],
        [49, 64, 78, 87, 103, 121, 120, 101],
        [72, 92, 95, 98, 112, 100, 103, 99],
    ],
    np.float32,
).ravel()
_COSINES = fft.dct(np.eye(8, dtype=np.float32), axis=0, norm="ortho")
_BLOCK_DCT = np.kron(_COSINES, _COSINES)


def _blur(planes: tf.Tensor, sigma: float, sigmas: int = 3) -> tf.Tensor:
    reach = round(sigmas * sigma)
    line = cv2.getGaussianKernel(2 * reach + 1, sigma, cv2.CV_32F)
    planes = tf.pad(planes, [(0, 0), (reach, reach), (reach, reach), (0, 0)], "REFLECT")
    return tf.nn.conv2d(planes, (line @ line.T)[:, :, None, None], 1, "VALID")


def _jpeg(planes: tf.Tensor, coarseness: tf.Tensor) -> tf.Tensor:
    steps = _JPEG_STEPS * coarseness
    levels = tf.nn.space_to_depth(planes - 128, 8) @ _BLOCK_DCT.T / steps
    # Smooth rounding that stays flat near whole numbers: a faint change to a flat block is really lost.
    nearest = tf.stop_gradient(tf.round(levels))
    levels = nearest + (2 * (levels - nearest)) ** 7 / 2
    return tf.nn.depth_to_space(levels * steps @ _BLOCK_DCT, 8) + 128


def edited(planes: tf.Tensor) -> list[tf.Tensor]:
    """N×H×W×1 brightness after JPEG of quality 25 to 70, after noise, and after shrinking or blur."""
    each = (tf.shape(planes)[0], 1, 1, 1)

    def grain(sigma: tf.Tensor | float) -> tf.Tensor:
        return sigma * tf.random.normal(tf.shape(planes))

    return [
        _jpeg(planes, tf.random.uniform(each, 0.6, 2.0)) + grain(0.3),
        planes + grain(tf.random.uniform(each, 2, 8)),
        _blur(planes, 1.5) + grain(0.5),
    ]


def residual(luma: tf.Tensor, sigmas: int = 3) -> tf.Tensor:
    """`read.residual` of N×H×W×1 brightness, which it equals when blurs reach 4 `sigmas`."""
    detail = luma - _blur(luma, read.DETAIL_SIGMA, sigmas)
    power = _blur(detail**2, read.POWER_SIGMA, sigmas)
    weighted = detail * (power + read.NOISE_FLOOR) ** -read.DAMPING
    return weighted - read.SHARPENING * _blur(weighted, read.DETAIL_SIGMA, sigmas)


def score(luma: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
    """For each picture on its grid, the reader's score for `noise`, in standard deviations."""
    seen = residual(luma)
    return tf.reduce_sum(seen * noise, (1, 2, 3)) * tf.math.rsqrt(tf.reduce_sum(seen**2, (1, 2, 3)) + 1e-3)
