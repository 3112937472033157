"""`find_mark`: the owner's verdict on one image."""

import math
import sys
from dataclasses import dataclass

import numpy as np

from detect.search import MAX_TRIES, Search
from ganmark.keyed import mark_key
from ganmark.layers import SYMBOLS
from ganmark.read import Reading, log_tail
from stitchmark.errors import InputError
from stitchmark.pixels import Image, as_array
from stitchmark.secret import Secret, require_secret

THRESHOLD = 1e-6
# Below this, most marked copies are missed, so a miss says nothing.
TELLING_SIDE = 200
_SEARCHED_SIDE = 32
# A weaker reading may be a misaligned one, which a later try would improve enough to give the message.
_CONCLUSIVE_Z = 14.0


@dataclass(frozen=True)
class Finding:
    """True when the mark was found.

    Attributes:
        p_value: At most this share of secrets would score so high on an image that they did not mark.
        message: The 32-bit message, or None if there is none or it is not certain.
        too_small: Not found, but the image is too small to tell whether it was marked.
        key: The fingerprint of the key that made the mark.
        score: The best match, in standard deviations.
    """

    found: bool
    p_value: float
    message: int | None = None
    too_small: bool = False
    key: str | None = None
    score: float = 0.0

    def __bool__(self) -> bool:
        return self.found


def is_too_small(pixels: np.ndarray) -> bool:
    return pixels.shape[0] * pixels.shape[1] < TELLING_SIDE**2


def find_mark(image: Image, secret: Secret, threshold: float = THRESHOLD) -> Finding:
    """Look for the mark of any of `secret`'s keys, in a copy that may be cropped, scaled, turned or mirrored.

    The p-value holds for every image that was made without the secret, and allows for every key, nonce and
    alignment that is tried.
    """
    if not 0 < threshold < 1:
        raise InputError(f"`threshold` is a probability between 0 and 1. Received: {threshold}.")
    pixels = as_array(image)
    keys = [mark_key(key) for key in reversed(require_secret(secret).keys)]
    if min(pixels.shape[:2]) < _SEARCHED_SIDE:
        return Finding(False, 1.0, too_small=True)

    def log_p(reading: Reading) -> float:
        return log_tail(reading.z, len(keys) * MAX_TRIES * SYMBOLS)

    readings = (Reading.of(key, folded) for key, folded in Search(pixels, keys))
    best = next(readings)
    while not (best.z > _CONCLUSIVE_Z and log_p(best) < math.log(threshold)) and (
        other := next(readings, None)
    ):
        best = max(best, other, key=lambda reading: reading.z)
    p_value = max(math.exp(log_p(best)), sys.float_info.min)
    if log_p(best) < math.log(threshold):
        return Finding(True, p_value, best.message(), key=best.key.fingerprint, score=best.z)
    return Finding(False, p_value, too_small=is_too_small(pixels), score=best.z)
