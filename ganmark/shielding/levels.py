"""Put a class's pattern on one image, and take it off. This is part of the stored format."""

import numpy as np

from ganmark.shielding import textures, textures_v1
from ganmark.shielding.licence import Licence
from stitchmark.data import Example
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
# Twice the level about which a value moves.
_CENTRE = _MOVE.sum(0, dtype=np.int16)


def cells_of(pixels: np.ndarray) -> np.ndarray:
    """One pixel of each cell, as H×W×1 or H×W×3."""
    colour = np.atleast_3d(pixels)[..., :3]
    if (shape := textures.cell_shape(pixels.shape[:2])) == pixels.shape[:2]:
        return colour
    rows, columns = (
        -(-np.arange(cells) * side // cells) for cells, side in zip(shape, pixels.shape, strict=False)
    )
    return colour[rows][:, columns]


def _closest(cells: np.ndarray, label: int, licence: Licence) -> tuple[np.ndarray, float]:
    """The one of the class's patterns that `cells` lean to most, and by how many levels.

    Adding that pattern raises its own match by more than any other's, so it is the closest afterwards too.
    Choosing so also adds to its strength, and cancels it in a class's mean.
    """
    # A grey image has room for one wave, and the coarse ones are not secret.
    coarse = licence.coarse and cells.shape[2] == 3
    patterns = textures.patterns(licence.key.material, label, coarse, cells.shape[:2])
    patterns = patterns[..., : cells.shape[2]]
    values = cells.ravel().astype(np.float64)
    matches = 2 * (patterns.reshape(len(patterns), -1) @ values) - values.sum()
    best = np.abs(matches).argmax()
    return patterns[best] ^ (matches[best] < 0), abs(matches[best]) / cells.size


def _moved(table: np.ndarray, pixels: np.ndarray, raised: np.ndarray) -> np.ndarray:
    if raised.shape[:2] != pixels.shape[:2]:
        rows, columns = (
            np.arange(side) * cells // side
            for cells, side in zip(raised.shape[:2], pixels.shape, strict=False)
        )
        raised = raised[rows][:, columns]
    result = np.atleast_3d(pixels).copy()
    result[..., :3] = table[raised.view(np.uint8), result[..., :3]]
    return result.reshape(pixels.shape)


def _match(colour: np.ndarray, raised: np.ndarray) -> float:
    """How many levels of the pattern the image holds. In whole numbers, so that a tie is exact."""
    size = colour.size
    return 2 * (size * int((colour * raised).sum()) - int(raised.sum()) * int(colour.sum())) / size**2


def _closest_v1(pixels: np.ndarray, label: int, licence: Licence) -> tuple[np.ndarray, float]:
    colour = np.atleast_3d(pixels)[..., :3]
    raised = textures_v1.pattern(licence.key, label, pixels.shape[:2])[..., : colour.shape[2]]
    match = _match(colour, raised)
    return raised ^ (match < 0), abs(match)


def require_usable(example: Example) -> None:
    if example.label < 0:
        raise InputError(
            "A shield is tied to labels, but this data has none. Put each class in its own folder."
        )
    if min(example.pixels.shape[:2]) < MIN_SIDE:
        raise InputError(
            f"A shield needs {MIN_SIDE} px on each side, but {example.file or 'an image'} has shape "
            f"{example.pixels.shape}."
        )


def shielded(example: Example, licence: Licence) -> np.ndarray:
    require_usable(example)
    pixels, label, _ = example
    if licence.version == 1:
        return _moved(_MOVE, pixels, _closest_v1(pixels, label, licence)[0])
    if label == licence.decoy:
        return pixels
    return _moved(_MOVE, pixels, _closest(_CENTRE[cells_of(pixels)], label, licence)[0])


def pattern_level(example: Example, licence: Licence) -> float:
    """How many levels of the licence's pattern an image holds: about 8 if it has that shield."""
    pixels, label, _ = example
    if licence.version == 1:
        return _closest_v1(pixels, label, licence)[1]
    return _closest(cells_of(pixels), label, licence)[1]


def restored(example: Example, licence: Licence) -> np.ndarray | None:
    """The image as it was, or None if it lacks the licence's shield: it then leans against the pattern."""
    require_usable(example)
    pixels, label, _ = example
    if licence.version == 1:
        raised = _closest_v1(pixels, label, licence)[0]
        pixels = _moved(_UNDO, pixels, raised)
        return pixels if _match(np.atleast_3d(pixels)[..., :3], raised) >= -1 else None
    if label == licence.decoy:
        return pixels
    raised = _closest(cells_of(pixels), label, licence)[0]
    pixels = _moved(_UNDO, pixels, raised)
    centres = _CENTRE[cells_of(pixels)]
    return pixels if 2 * centres[raised].sum() >= centres.sum() else None


def unshielded(example: Example, licence: Licence) -> np.ndarray:
    if (pixels := restored(example, licence)) is None:
        raise InputError(
            f"{example.file or 'An image'} lacks this licence's shield. The licence is for other data, "
            "or the image, its size or its class number has changed."
        )
    return pixels
