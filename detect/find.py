"""`find_mark`: the owner's verdict on one image."""

import math
import sys

from detect.finding import THRESHOLD, Finding, Mark, is_too_small
from detect.search import MAX_TRIES, Search
from ganmark.keyed import mark_key
from ganmark.layers import SYMBOLS
from ganmark.read import Reading, log_tail
from stitchmark.errors import InputError
from stitchmark.pixels import Image, as_array
from stitchmark.secret import Secret, require_secret

_SEARCHED_SIDE = 32
# A weaker reading may be a misaligned one, which a later try would improve enough to give the message.
_CONCLUSIVE_Z = 14.0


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
        height, width = pixels.shape[:2]
        frame = ((0, 0), (width, 0), (width, height), (0, height))
        mark = Mark(best.message(), p_value, frame, frame, best.key.fingerprint, best.z, 1)
        return Finding(
            True, p_value, mark.message, key=mark.key, score=best.z, marks=(mark,), threshold=threshold
        )
    return Finding(False, p_value, too_small=is_too_small(pixels), score=best.z)
