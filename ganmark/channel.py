"""Differentiable stand-ins for what a published image goes through, to train the generator against."""

import numpy as np
import tensorflow as tf
from scipy import fft

from ganmark import graph_backend as xp
from ganmark.bands import TO_YCC

# The tables of the JPEG standard (ITU-T T.81, annex K), for quality 50.
_LUMA_STEPS = np.array(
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
)
_CHROMA_STEPS = np.full((8, 8), 99, np.float32)
_CHROMA_STEPS[:4, :4] = [[17, 18, 24, 47], [18, 21, 26, 66], [24, 26, 56, 99], [47, 66, 99, 99]]
_COSINES = fft.dct(np.eye(8, dtype=np.float32), axis=0, norm="ortho")
_BLOCK_DCT = np.kron(_COSINES, _COSINES)


def _quantised(plane: tf.Tensor, steps: tf.Tensor) -> tf.Tensor:
    steps = tf.reshape(steps, (64,))
    levels = tf.nn.space_to_depth(plane[None, ..., None], 8) @ _BLOCK_DCT.T / steps
    # Smooth rounding that stays flat near whole numbers: a faint change to a flat block is really lost.
    nearest = tf.stop_gradient(tf.round(levels))
    levels = nearest + (2 * (levels - nearest)) ** 7 / 2
    return tf.nn.depth_to_space(levels * steps @ _BLOCK_DCT, 8)[0, ..., 0]


def _jpeg(image: tf.Tensor, coarseness: tf.Tensor) -> tf.Tensor:
    luma, *chroma = xp.split(xp.mix(image, TO_YCC))
    halves = [_quantised(xp.pool(plane, 2), _CHROMA_STEPS * coarseness) for plane in chroma]
    planes = [_quantised(luma, _LUMA_STEPS * coarseness), *(xp.repeat(plane, 2) for plane in halves)]
    return xp.mix(xp.merge(planes), np.linalg.inv(TO_YCC))


def _blurred(image: tf.Tensor, sigma: float) -> tf.Tensor:
    return xp.merge([xp.blur(plane, sigma) for plane in xp.split(image)])


def _denoised(image: tf.Tensor, strength: tf.Tensor) -> tf.Tensor:
    """Wiener's filter, which is also how an eraser subtracts faint detail and leaves edges."""
    detail = image - _blurred(image, 2.0)
    power = xp.blur(tf.reduce_mean(detail * detail, 2), 2.0)[..., None]
    return image - detail * strength**2 / (power + strength**2)


def _redrawn(image: tf.Tensor, grain: tf.Tensor) -> tf.Tensor:
    """As an autoencoder does: fine detail is dropped, and other detail of the same strength is made up."""
    smooth = _blurred(image, 1.6)
    power = xp.blur(tf.reduce_mean(tf.square(image - smooth), 2), 2.0)[..., None]
    return smooth + tf.stop_gradient(tf.sqrt(power)) * (0.8 * grain[..., :1] + 0.2 * grain)


def edited(image: tf.Tensor) -> list[tf.Tensor]:
    """RGB 0..255 after light and heavy JPEG, noise with blur, an eraser and redrawing. Sides divide by 16."""

    def between(low: float, high: float) -> tf.Tensor:
        return tf.random.uniform((), low, high)

    grain = tf.random.normal(tf.shape(image))
    return [
        _jpeg(image, between(0.25, 0.6)) + 0.4 * grain,
        _jpeg(image, between(0.6, 1.7)) + 0.4 * grain,
        _blurred(image, 0.8) + between(0.5, 6) * grain,
        _denoised(image, between(1, 4)) + 0.6 * grain,
        _redrawn(image, grain) + 0.4 * grain,
    ]
