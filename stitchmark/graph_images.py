"""A JPEG or PNG file's bytes to upright pixels, inside a graph."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

FILES = tf.TensorSpec([None], tf.string, "image_bytes")
MAX_MEGAPIXELS = 64
_ORIENTATION = 0x0112
_SEARCHED_BYTES = 2**18
_GREY = np.array([9798, 19235, 3735], np.float32)  # OpenCV's weights, in 15 bits


class Picture(NamedTuple):
    """float32 from 0 to 255: H×W×1 or H×W×3 colours, and H×W×1 alpha, which is 255 if the file has none."""

    colours: tf.Tensor
    alpha: tf.Tensor

    def flattened(self, background: int) -> tf.Tensor:
        shown = tf.round((self.colours * self.alpha + background * (255 - self.alpha)) / 255)
        return tf.ensure_shape(shown + tf.zeros(3), (None, None, 3))

    def grey(self, background: int) -> tf.Tensor:
        return tf.floor(tf.reduce_sum(self.flattened(background) * _GREY, 2, keepdims=True) / 2**15 + 0.5)


def checked(value: tf.Tensor, condition: tf.Tensor, complaint: str) -> tf.Tensor:
    """`value`, which nothing can use before `condition` holds. If not, a server answers with `complaint`."""
    with tf.control_dependencies([tf.Assert(condition, [complaint])]):
        return tf.identity(value)


def _numbers(head: tf.Tensor, places: tf.Tensor, size: int, little: tf.Tensor | bool = False) -> tf.Tensor:
    places = tf.cast(places, tf.int64)[..., None] + np.arange(size)
    digits = tf.gather(head, tf.clip_by_value(places, 0, _SEARCHED_BYTES - 1))
    return tf.reduce_sum(digits * tf.where(little, 256 ** np.arange(size), 256 ** np.arange(size)[::-1]), -1)


def _orientation(head: tf.Tensor) -> tf.Tensor:
    """From the first EXIF block, which JPEG and PNG announce with these bytes. TensorFlow ignores it."""
    places = tf.range(_SEARCHED_BYTES, dtype=tf.int64)
    words = _numbers(head, places, 4)
    in_jpeg = (tf.roll(words, 6, 0) == int.from_bytes(b"Exif")) & (tf.roll(words, 10, 0) // 2**16 == 0xFFE1)
    is_tiff = (words == int.from_bytes(b"II*\0")) | (words == int.from_bytes(b"MM\0*"))
    found = is_tiff & (in_jpeg | (tf.roll(words, 4, 0) == int.from_bytes(b"eXIf")))
    start = tf.reduce_min(tf.where(found, places, _SEARCHED_BYTES - 1))
    little = head[start] == ord("I")
    directory = start + _numbers(head, start + 4, 4, little)
    entries = directory + 2 + 12 * tf.range(_numbers(head, directory, 2, little))
    values = tf.where(
        _numbers(head, entries, 2, little) == _ORIENTATION, _numbers(head, entries + 8, 2, little), 1
    )
    value = tf.reduce_max(tf.concat([values, [1]], 0))
    return tf.where(tf.reduce_any(found) & (value <= 8), value, 1)


def decode(content: tf.Tensor) -> tf.Tensor:
    """uint8 H×W×C: grey or RGB, and alpha if C is even."""
    head = tf.cast(tf.io.decode_raw([content], tf.uint8, fixed_length=_SEARCHED_BYTES)[0], tf.int64)
    is_png = _numbers(head, 0, 4) == int.from_bytes(b"\x89PNG")
    content = checked(content, is_png | tf.io.is_jpeg(content), "An image must be a JPEG or PNG file.")
    size = _numbers(head, [16, 20], 4) if is_png else tf.io.extract_jpeg_shape(content, tf.int64)[:2]
    small = tf.reduce_prod(tf.cast(size, tf.float64)) <= MAX_MEGAPIXELS * 1e6
    content = checked(content, small, f"An image may have up to {MAX_MEGAPIXELS} megapixels.")
    # This operation reads PNG too. Its default for JPEG is a rougher transform than Pillow's.
    pixels = tf.io.decode_jpeg(content, dct_method="INTEGER_ACCURATE")
    orientation = _orientation(head)
    if orientation >= 5:
        pixels = tf.transpose(pixels, (1, 0, 2))
    if (orientation % 4 == 2) | (orientation % 4 == 3):
        pixels = pixels[:, ::-1]
    if (orientation % 4 == 3) | (orientation % 4 == 0):
        pixels = pixels[::-1]
    return pixels


def split(pixels: tf.Tensor) -> Picture:
    values, channels = tf.cast(pixels, tf.float32), tf.shape(pixels)[2]
    alpha = tf.where(channels % 2 == 0, values[..., -1:], 255.0)
    return Picture(values[..., : channels - 1 + channels % 2], alpha)


def encode(picture: Picture, channels: tf.Tensor) -> tf.Tensor:
    return tf.io.encode_png(tf.cast(tf.concat(picture, 2)[..., :channels], tf.uint8), compression=4)
