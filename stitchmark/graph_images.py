"""A JPEG or PNG file's bytes to upright pixels, inside a graph."""

import numpy as np
import tensorflow as tf

FILES = tf.TensorSpec([None], tf.string, "image_bytes")
MAX_MEGAPIXELS = 64
_ORIENTATION = 0x0112
_SEARCHED_BYTES = 2**18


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


@tf.function(input_signature=[tf.TensorSpec((None, None, None), tf.uint8), tf.TensorSpec(())])
def flattened(pixels: tf.Tensor, background: tf.Tensor) -> tf.Tensor:
    """uint8 H×W×3, as the image shows on a page whose grey level is `background`."""
    if tf.shape(pixels)[2] % 2 == 0:
        colours, alpha = tf.cast(pixels[..., :-1], tf.float32), tf.cast(pixels[..., -1:], tf.float32) / 255
        pixels = tf.cast(tf.math.rint(colours * alpha + background * (1 - alpha)), tf.uint8)
    if tf.shape(pixels)[2] == 1:
        pixels = tf.repeat(pixels, 3, 2)
    return tf.ensure_shape(pixels, (None, None, 3))


def encode(pixels: tf.Tensor) -> tf.Tensor:
    return tf.io.encode_png(pixels, compression=1)


def grey(pixels: tf.Tensor, background: int) -> tf.Tensor:
    """uint8 H×W×1, by OpenCV's weights."""
    weighted = tf.cast(flattened(pixels, background), tf.int32) * [9798, 19235, 3735]
    return tf.cast((tf.reduce_sum(weighted, 2, keepdims=True) + 2**14) // 2**15, tf.uint8)
