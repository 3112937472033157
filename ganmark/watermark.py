"""`mark` and `mark_file`. Neither returns until it has read the mark back from its result."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import keras
import numpy as np

from ganmark import grid, visibility
from ganmark.embed import Embedding
from ganmark.generator import Generator, shipped_generator
from ganmark.keyed import MarkKey, mark_key
from ganmark.layers import SYMBOLS, checked_message
from ganmark.read import Gridded, Reading, log_tail
from stitchmark import edits
from stitchmark.errors import InputError
from stitchmark.imagefile import ImageFile, read_pixels
from stitchmark.metrics import psnr
from stitchmark.pixels import Image, as_array, flatten, like
from stitchmark.secret import Secret, require_secret

MIN_SIDE, MIN_PIXELS = 48, 96 * 96
TOO_SMALL = f"too small to hold a mark. It needs {MIN_SIDE} px on each side, and the area of 96×96."
EARLIER_MARK_CHANCE = 1e-9
# Small or very noisy pictures hold a readable mark only at more than the default strength.
STRENGTHS = (1.0, 1.5, 2.2)
# Clear of the 8.6 that a secret with 1,000 keys needs for p < 1e-6.
READABLE_Z = 9.0
# A lossy format gets finer quantisation until the saved mark scores this, or keeps this share of its score.
_ROBUST_Z, _KEPT_SHARE = 20.0, 0.85
# LPIPS grows with the square of the score. At this one, a faint mark takes under a tenth of a cloak's budget.
_FAINT_Z, _FAINT_TRIES = 14.5, 4
# It is judged after this JPEG quality, which wipes a change of less than a level off smooth areas.
_FAINT_QUALITY = 85
UNREADABLE = (
    "The mark cannot be read back from this image: it is too small, too noisy or almost all transparent."
)


class AlreadyMarkedError(InputError):
    """The image carries this secret's mark with another message. Two marks would name two customers."""

    def __init__(self, found: int | None) -> None:
        carried = "no readable message" if found is None else f"message {found}"
        super().__init__(f"This image already has your mark, with {carried}. Mark the original instead.")


@dataclass(frozen=True)
class MarkedFile:
    """`psnr` compares the saved file with the input; it is None if that already had this very mark."""

    content: bytes
    score: float
    psnr: float | None


def _markable(pixels: np.ndarray) -> Gridded:
    height, width = pixels.shape[:2]
    if min(height, width) < MIN_SIDE or height * width < MIN_PIXELS:
        raise InputError(f"A {width}×{height} image is {TOO_SMALL}")
    return Gridded(pixels)


def _readings(picture: Gridded, secret: Secret) -> Iterator[Reading]:
    full = grid.scaled_shape(picture.pixels.shape[:2])
    for key in map(mark_key, require_secret(secret).keys):
        yield picture.reading(key)
        # A small image may be a shrunken copy, whose mark lies on the grid of the full-size one.
        if full != picture.luma.shape:
            yield Reading.in_place(key, grid.luma(picture.pixels, full))


def _existing(picture: Gridded, secret: Secret, message: int | None) -> Reading | None:
    for reading in _readings(picture, secret):
        if log_tail(reading.z, SYMBOLS) < math.log(EARLIER_MARK_CHANCE):
            if reading.message() != message:
                raise AlreadyMarkedError(reading.message())
            if reading.z >= READABLE_Z:
                return reading
    return None


def _readable(reading: Reading, message: int | None) -> bool:
    return reading.z >= READABLE_Z and (message is None or reading.message() == message)


def _attempts(
    picture: Gridded,
    key: MarkKey,
    message: int | None,
    refine: bool,
    classifier: keras.Model | None,
    generator: Generator | None,
) -> Iterator[tuple[np.ndarray, Reading]]:
    """Marked pixels that read back, weakest first."""
    embedding = Embedding(picture, key, message, generator or shipped_generator(), refine)
    if refine:
        embedding.refine(classifier)
    for marked in map(embedding.pixels, STRENGTHS):
        if _readable(reading := Gridded(marked).reading(key), message):
            yield marked, reading


def mark(
    image: Image,
    secret: Secret,
    message: int | None = None,
    refine: bool = True,
    *,
    classifier: keras.Model | None = None,
    generator: Generator | None = None,
) -> Image:
    """Return `image` with an invisible mark, as the same kind of image and at the same size.

    Args:
        message: A 32-bit number for the mark to carry, such as a customer's.
        refine: Add FGSM steps that mislead `classifier`. This takes the PSNR from 45 dB to 41 dB.
        classifier: A Keras model of square RGB images in 0..1. By default ImageNet ResNet-18.
        generator: One from `train_generator`, in place of the shipped one.

    Raises:
        AlreadyMarkedError: The image has this secret's mark with another message. With the same message,
            it is returned unchanged.
    """
    message, picture = checked_message(message), _markable(as_array(image))
    if _existing(picture, secret, message):
        return like(image, picture.pixels.copy())
    for marked, _ in _attempts(picture, mark_key(secret.current), message, refine, classifier, generator):
        return like(image, marked)
    raise InputError(UNREADABLE)


def mark_faintly(pixels: np.ndarray, secret: Secret, message: int | None = None) -> np.ndarray:
    """As `mark` without refinement, for sharing an LPIPS budget with a cloak.

    The mark stays off flat colour, and is about half as strong, so it survives fewer edits. An image with
    too little detail to hide that gets the ordinary mark.
    """
    message, picture = checked_message(message), _markable(as_array(pixels))
    if not _existing(picture, secret, message):
        key, share = mark_key(secret.current), 0.5
        for _ in range(_FAINT_TRIES):
            limit = partial(visibility.faint_limit, share=share)
            marked = Embedding(picture, key, message, shipped_generator(), False, limit).pixels()
            reading = Gridded(edits.jpeg(flatten(marked, 128), _FAINT_QUALITY)).reading(key)
            if abs(reading.z - _FAINT_Z) < 1:
                break
            share *= (_FAINT_Z / max(reading.z, 4)) ** 1.5
        if _readable(reading, message) and _readable(Gridded(marked).reading(key), message):
            return marked
    return as_array(mark(picture.pixels, secret, message, refine=False))


def mark_file(
    content: bytes,
    secret: Secret,
    message: int | None = None,
    refine: bool = True,
    *,
    classifier: keras.Model | None = None,
    generator: Generator | None = None,
    opt_out: bool = False,
) -> MarkedFile:
    """As `mark`, from a file's bytes to those of a file of the same format. Safe to call from many threads.

    `opt_out` also tags the file as not for AI training.
    """
    file, message = ImageFile.decode(content), checked_message(message)
    picture = _markable(file.pixels)
    if existing := _existing(picture, secret, message):
        unchanged = file.encode(file.pixels, opt_out=True) if opt_out and not file.data_mining else content
        return MarkedFile(unchanged, existing.z, None)
    key = mark_key(secret.current)
    for marked, before in _attempts(picture, key, message, refine, classifier, generator):
        boosts = range(4 if file.lossy else 1)
        for boost in boosts:
            saved = file.encode(marked, quality_boost=boost, opt_out=opt_out)
            after = Gridded(pixels := read_pixels(saved)).reading(key)
            robust = after.z >= min(_ROBUST_Z, _KEPT_SHARE * before.z) or boost == boosts[-1]
            if robust and _readable(after, message):
                return MarkedFile(saved, after.z, psnr(file.pixels, pixels))
    raise InputError(UNREADABLE)
