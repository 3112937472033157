"""The layers of the mark, summed into the noise that the generator shapes. Part of the stored format.

    public   a few waves, for a publishable detector
    sync     128 waves, to undo crops, scaling and rotation
    proof    secret signs that carry a 16-bit nonce; the owner's verdict rests on this layer alone
    high, low, check   secret signs that carry the message's halves, and confirm them

The nonce differs from image to image and keys the later layers, so averaging images does not reveal them.
"""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from ganmark.grid import Shape, cut
from ganmark.keyed import MarkKey
from stitchmark.errors import InputError

SYMBOLS = 2**16
# Shares of the energy. A reader does not depend on them.
_PUBLIC, _SYNC = 0.10, 0.38
_PROOF, _HALF, _CHECK = 0.20, 0.085, 0.15
_PROOF_ALONE, _SYNC_ALONE = 0.40, 0.50


def checked_message(message: object) -> int | None:
    if message is None:
        return None
    if isinstance(message, bool) or not isinstance(message, int | np.integer) or not 0 <= message < 2**32:
        raise InputError(
            f"A message is a whole number from 0 to 4294967295 (32 bits). Received: {message!r}."
        )
    return int(message)


def half_purposes(nonce: int) -> tuple[str, str]:
    return f"high/{nonce}", f"low/{nonce}"


def check_purpose(nonce: int, message: int) -> str:
    return f"check/{nonce}/{message}"


def _symbol(key: MarkKey, purpose: str, value: int) -> np.ndarray:
    parity = np.bitwise_count(key.groups & np.uint16(value)).view(np.int8) & 1
    return key.signs(purpose) * (1 - 2 * parity)


def keyed_nonce(key: MarkKey, content: bytes) -> int:
    """Repeatable, so that marking an image twice over gives an outsider no second sample."""
    return int.from_bytes(key.stream(f"nonce/{hashlib.sha256(content).hexdigest()}", 2), "little")


def keyed_noise(key: MarkKey, nonce: int, message: int | None, shape: Shape) -> np.ndarray:
    """float32 noise of unit variance on a grid of `shape`."""
    # Waves are read up to their sign, so flipping it by image makes them cancel in an average too.
    public_sign, sync_sign = (1 - 2 * (byte & 1) for byte in key.stream(f"flips/{nonce}", 2))
    planes = [public_sign * key.public_plane, sync_sign * key.sync_plane, _symbol(key, "proof", nonce)]
    if message is not None:
        halves = zip(half_purposes(nonce), divmod(message, SYMBOLS), strict=True)
        planes += [_symbol(key, purpose, value) for purpose, value in halves]
        planes += [key.signs(check_purpose(nonce, message))]
    return mixed([cut(plane, shape) for plane in planes])


def mixed(planes: Sequence[Any]) -> Any:
    """Arrays or tensors: public, sync and proof, and with a message also high, low and check."""
    alone = (_PUBLIC, _SYNC_ALONE, _PROOF_ALONE)
    shares = alone if len(planes) == len(alone) else (_PUBLIC, _SYNC, _PROOF, _HALF, _HALF, _CHECK)
    return sum(plane * np.float32(share**0.5) for share, plane in zip(shares, planes, strict=True))
