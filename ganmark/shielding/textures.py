"""Each class's patterns of raised and lowered values. This is part of the stored format.

A class is a texture, which a crop or a mirror leaves as it is. Red and green carry a fine wave of secret
frequency, which networks learn soonest, or else one of JPEG's own coarse waves, which even quality 10 keeps.
Blue carries a second fine wave: photos have almost no fine colour.

All arithmetic is in whole numbers, so that every machine makes the same pattern.
"""

import hashlib
from functools import lru_cache

import numpy as np

type Shape = tuple[int, int]

BLOCK, TURN = 8, 2**16
# An image takes one of so many patterns, or its negative. They differ in phase and slant.
VARIANTS = 8
# (down, across), in half cycles a block.
COARSE = np.array([(0, 3), (3, 0), (2, 2), (0, 4), (4, 0), (1, 3), (3, 1), (2, 3), (3, 2), (3, 3)])
# The fine band in ten parts, so that classes keep apart wherever in its part each one's wave falls.
_FINE = np.array([(0, 5), (5, 0), (0, 8), (8, 0), (8, 8), (4, 4), (3, 7), (7, 3), (5, 8), (8, 5)])
_HALF_CYCLE, _PARTS = TURN // (2 * BLOCK), len(_FINE)
# Trainers shrink large images, so on those the pattern grows with the image.
_LARGE, _CELLS = 64, 48


def cell_shape(shape: Shape) -> Shape:
    """A cell is a pixel, unless the image is large."""
    short = min(shape)
    return shape if short <= _LARGE else (shape[0] * _CELLS // short, shape[1] * _CELLS // short)


def _words(seed: bytes, purpose: str, count: int) -> np.ndarray:
    return np.frombuffer(hashlib.shake_256(seed + purpose.encode()).digest(2 * count), "<u2")


def waves(seeds: list[bytes], label: int) -> np.ndarray:
    """(seeds, 3, 2): a class's coarse, fine and blue frequencies, as (down, across) in 1/TURN of a cycle."""
    orders = np.stack([_words(seed, "orders", 3 * _PARTS) for seed in seeds]).reshape(-1, 3, _PARTS)
    # From class 10 on, the three waves come in new combinations.
    ones, tens, hundreds = (label // 10**place % 10 for place in range(3))
    places = np.array([ones, ones + tens, ones + 3 * tens + hundreds]) % _PARTS
    parts = orders.argsort(kind="stable")[:, range(3), places]
    offsets = np.stack([_words(seed, f"waves/{label}", 4) for seed in seeds]).reshape(-1, 2, 2).astype(int)
    fine = _FINE[parts[:, 1:]] * _HALF_CYCLE + (offsets - TURN // 2) // (2 * BLOCK)
    return np.concatenate([COARSE[parts[:, :1]] * _HALF_CYCLE, fine], 1)


def _lowest(values: np.ndarray, count: int) -> np.ndarray:
    """True at the `count` lowest along the last axis."""
    chosen = np.zeros(values.shape, bool)
    np.put_along_axis(chosen, values.argsort(kind="stable")[..., :count], True, -1)
    return chosen


@lru_cache(maxsize=1024)
def patterns(seed: bytes, label: int, is_coarse: bool, shape: Shape) -> np.ndarray:
    """VARIANTS×H×W×3 cells, true where a value goes up. A grey image takes the first plane."""
    down, across = np.ogrid[: shape[0], : shape[1]]
    coarse, fine, blue = waves([seed], label)[0]

    def random(purpose: str, count: int) -> np.ndarray:
        return _words(seed, f"{purpose}/{label}", VARIANTS * count).reshape(VARIANTS, count).astype(int)

    def grating(purpose: str, wave: np.ndarray) -> np.ndarray:
        slant = (-1) ** np.arange(VARIANTS)[:, None, None]
        return (wave[0] * down + wave[1] * slant * across + random(purpose, 1)[..., None]) % TURN < TURN // 2

    def cosine(places: np.ndarray, frequency: int) -> np.ndarray:
        return ((2 * places + 1) * frequency // 2 + TURN // 4) % TURN < TURN // 2

    bright = grating("fine", fine)
    if is_coarse:
        bright[:] = cosine(down, coarse[0]) == cosine(across, coarse[1])
    planes = np.stack([bright, grating("blue", blue)]).reshape(2, VARIANTS, -1)
    # A few secret cells change sides, so that half go up and no pattern is drawn to bright or dark images.
    cells = shape[0] * shape[1]
    planes = _lowest(random("balance", cells) - TURN * planes, cells // 2)
    return np.stack([planes[0], planes[0], planes[1]], -1).reshape(VARIANTS, *shape, 3)
