"""What the ResNet-18 is shown: the power at each of the public layer's waves, over a range of scales.

Part of a detector's stored format. Phases are dropped, so a crop only changes the scale, and the layers that
carry the owner's proof are plain noise.
"""

import keras
import numpy as np
import tensorflow as tf

from ganmark.grid import PERIOD, SIDE
from ganmark.keyed import PUBLIC_ORBITS
from stitchmark.pixels import LUMA

# A row for each wave, four to an orbit, and a column for each scale.
SHAPE = (4 * PUBLIC_ORBITS, 32, 3)
_READ_SIDE, _FFT_SIZE, _CELL = 384, 1024, 8
# From a crop to a quarter of the area, to a picture that takes up a quarter of a page.
_STEP = 1.003
_SCALES = (0.5 * _STEP ** np.arange(464)).astype(np.float32)
_NEARBY = (_STEP ** (np.arange(SHAPE[1]) - SHAPE[1] // 2)).astype(np.float32)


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


def _sides(plane: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.shape(plane), tf.float32)


def _at_area(sides: tf.Tensor, side: int) -> tf.Tensor:
    return sides * side * tf.math.rsqrt(tf.reduce_prod(sides))


def fine_detail(luma: tf.Tensor, side: int) -> tf.Tensor:
    """Detail at an area of `side` squared, turned down wherever the picture's own is strong."""
    size = tf.cast(tf.maximum(tf.round(_at_area(_sides(luma), side)), 1), tf.int32)
    luma = tf.image.resize(luma[..., None], size, "bicubic", antialias=True)[..., 0]
    detail = luma - _smooth(luma, 2)
    return detail * tf.exp(-0.65 * tf.math.log(_smooth(detail**2, 4) + 0.3))


def _power_spectrum(detail: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The power at each frequency, and its mean near each cell of frequencies."""
    padded = tf.pad(detail, tf.stack([[0, 0], -tf.shape(detail) % _FFT_SIZE], 1))
    tiles = tf.reshape(padded, (-1, _FFT_SIZE, tf.shape(padded)[1] // _FFT_SIZE, _FFT_SIZE))
    spectrum = tf.signal.rfft2d(tf.reduce_sum(tiles, (0, 2)), [_FFT_SIZE] * 2)[:, : _FFT_SIZE // 2]
    power = tf.square(tf.math.real(spectrum)) + tf.square(tf.math.imag(spectrum))
    cells = tf.reduce_mean(tf.reshape(power, (_FFT_SIZE // _CELL, _CELL, -1)), 1)
    cells = tf.reduce_mean(tf.reshape(cells, (_FFT_SIZE // _CELL, -1, _CELL)), 2)
    return power, _smooth(cells, 2) + 1.0


def _match(powers: tf.Tensor) -> tf.Tensor:
    """For (..., waves), from 0 to 1. No orbit counts for much alone: strangers' keys often share one."""
    orbits = tf.reduce_mean(tf.reshape(tf.minimum(powers, 8), (-1, PUBLIC_ORBITS, 4)), 2)
    return tf.reduce_mean(orbits / (orbits + 3), 1)


def wave_powers(luma: tf.Tensor, cycles: np.ndarray) -> tf.Tensor:
    """From H×W brightness to an image of `SHAPE`, in which the mark is a bright middle column.

    The first channel takes the picture to be whole, the second has the scale that matches best, and the
    third has both matches. `cycles` are the waves' frequencies, as (across, down).
    """
    detail = fine_detail(luma, _READ_SIDE)
    power, usual = _power_spectrum(detail)

    def powers_on(grids: tf.Tensor) -> tf.Tensor:
        """(grids, waves), for a picture that has each of these numbers of chips down and across."""
        bins = cycles[:, ::-1] * (_FFT_SIZE / PERIOD) * (grids / _sides(detail))[:, None]
        down, across = tf.unstack(tf.cast(tf.round(bins), tf.int32), axis=-1)
        places = tf.stack([down % _FFT_SIZE, tf.clip_by_value(across, 0, _FFT_SIZE // 2 - 1)], -1)
        return tf.gather_nd(power, places) / tf.gather_nd(usual, places // _CELL)

    def around_best(grids: tf.Tensor) -> tf.Tensor:
        return powers_on(_NEARBY[:, None] * grids[tf.argmax(_match(powers_on(grids)))])

    scaled = _at_area(_sides(luma), SIDE)
    # A small picture was marked on its pixels, unless it is a shrunken copy.
    whole = around_best(tf.stack([2 * tf.round(scaled / 2), tf.minimum(_sides(luma), scaled)]))
    scanned = around_best(_SCALES[:, None] * scaled)
    matches = tf.repeat(tf.stack([_match(whole), _match(scanned)], 1), SHAPE[0] // 2, 1)
    channels = [tf.math.log1p(whole) / 2, tf.math.log1p(scanned) / 2, 6 * (matches - 0.25)]
    return tf.ensure_shape(tf.transpose(tf.stack(channels)), SHAPE)


def with_match(network: keras.Model) -> keras.Model:
    """`network` as a correction to the better of the two matches, which it is slow to learn by itself."""
    whole, scanned = (network.input[:, row, SHAPE[1] // 2, 2:] for row in (0, -1))
    # Trying every scale lifts an unmarked picture's match, so the whole picture's counts for more.
    match = keras.ops.maximum(whole + 0.3, scanned)
    return keras.Model(network.input, network.output + 8 * (match - 0.75))
