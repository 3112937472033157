"""Put the pattern on one image, and take it off. This is part of the stored format."""

import numpy as np

from ganmark.shielding.licence import Licence
from ganmark.shielding.pattern import pattern
from stitchmark.data import Single
from stitchmark.errors import InputError

STRENGTH = 8
MIN_SIDE = 16
_LEVELS = np.arange(256)
# Near black and white, neighbouring levels merge to make room. They merge whichever way a pixel moves, so
# what comes back is within one level and holds no trace of the pattern, which clipping would leave.
_MERGED = np.select(
    [_LEVELS < 2 * STRENGTH, _LEVELS > 255 - 2 * STRENGTH], [_LEVELS & ~1, _LEVELS | 1], _LEVELS
)
_UP = np.minimum(_MERGED + STRENGTH, 255 - (255 - _MERGED) // 2)
_MOVE = np.stack([255 - _UP[::-1], _UP]).astype(np.uint8)
_UNDO = np.stack([_MERGED[np.searchsorted(moved, _LEVELS).clip(max=255)] for moved in _MOVE]).astype(np.uint8)


def _match(colour: np.ndarray, raised: np.ndarray) -> float:
    """How many levels of the pattern the image holds. In whole numbers, so that a tie is exact."""
    size = colour.size
    return 2 * (size * int((colour * raised).sum()) - int(raised.sum()) * int(colour.sum())) / size**2


def _apply(table: np.ndarray, example: Single, licence: Licence) -> tuple[np.ndarray, float]:
    """The pixels through `table`, and how much of the pattern they then hold."""
    if example.label < 0:
        raise InputError(
            "A shield is tied to labels, but this data has none. Put each class in its own folder."
        )
    if min(example.pixels.shape[:2]) < MIN_SIDE:
        raise InputError(
            f"A shield needs {MIN_SIDE} px on each side, but an image has shape {example.pixels.shape}."
        )
    result = np.atleast_3d(example.pixels).copy()
    colour = result[..., :3]
    raised = pattern(licence.key, example.label, result.shape[:2])[..., : colour.shape[2]]
    # The pattern takes the side that the image already leans to. That adds to its strength, cancels it in a
    # class's mean, and leaves no doubt about which side to take off.
    raised = raised if _match(colour, raised) >= 0 else ~raised
    colour[...] = table[raised.view(np.uint8), colour]
    return result.reshape(example.pixels.shape), _match(colour, raised)


def shielded(example: Single, licence: Licence) -> np.ndarray:
    return _apply(_MOVE, example, licence)[0]


def unshielded(example: Single, licence: Licence) -> np.ndarray:
    pixels, left = _apply(_UNDO, example, licence)
    if left < -1:
        raise InputError(
            f"{example.file or 'An image'} lacks this licence's shield. The licence is for other data, "
            "or the image, its size or its class number has changed."
        )
    return pixels
