"""The mark lives on a grid of chips that scales with the image. This is part of the stored format."""

import itertools
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import cv2
import numpy as np

from stitchmark.pixels import flatten

# The geometric mean of the grid's sides: 768×512 pixels are 392×262 chips.
SIDE = 320
# Patterns repeat after this many chips, which only a panorama reaches.
PERIOD = 512
# In pixels. A picture whose chips are larger gets a second mark, on a grid of no more than this side.
LARGEST_CHIP, DETAIL_CHIP, MOST_DETAIL_SIDE = 6.5, 3.0, 1600

Shape = tuple[int, int]
Rule = Callable[..., Any]


class Chips(NamedTuple):
    """The part of one flat period that a picture covers."""

    places: np.ndarray
    values: np.ndarray


# The next four also serve the SavedModel, with a float64 tensor of two sides, and TensorFlow for `xp`.
def scaled_sides(sides: Any, xp: Any = np) -> Any:
    return 2 * xp.maximum(xp.round(sides / (xp.sqrt(sides[0] * sides[1]) / SIDE) / 2), 1)


def grid_sides(sides: Any, xp: Any = np) -> Any:
    return xp.where(sides[0] * sides[1] <= SIDE**2, sides, scaled_sides(sides, xp))


def detail_sides(sides: Any, xp: Any = np) -> Any:
    return 2 * xp.round(sides / xp.maximum(xp.sqrt(sides[0] * sides[1]) / MOST_DETAIL_SIDE, DETAIL_CHIP) / 2)


def has_detail(sides: Any) -> Any:
    return sides[0] * sides[1] > round(LARGEST_CHIP * SIDE) ** 2


def shape_by(rule: Rule, shape: Shape) -> Shape:
    height, width = rule(np.array(shape, float))
    return int(height), int(width)


def scaled_shape(shape: Shape) -> Shape:
    """The grid of a full-size image of these proportions."""
    return shape_by(scaled_sides, shape)


def grid_shape(shape: Shape) -> Shape:
    """The grid that an image is marked on. A chip is never smaller than a pixel."""
    return shape_by(grid_sides, shape)


def detail_shape(shape: Shape) -> Shape | None:
    """The grid of a second, finer mark, for a picture so large or long that a part has few chips."""
    return shape_by(detail_sides, shape) if has_detail(shape) else None


def resampled(plane: np.ndarray, shape: Shape) -> np.ndarray:
    """Average when shrinking, interpolate when enlarging."""
    shrinking = shape[0] * shape[1] < plane.shape[0] * plane.shape[1]
    return cv2.resize(plane, shape[::-1], interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_CUBIC)


def luma(pixels: np.ndarray, shape: Shape) -> np.ndarray:
    """float32 brightness, 0..255, resampled to `shape`. Transparency shows mid-grey."""
    grey = pixels if pixels.ndim == 2 else cv2.cvtColor(flatten(pixels, 128), cv2.COLOR_RGB2GRAY)
    # In 16 bits, so that averaging keeps fractions of a level at half the memory of floats.
    if grey.size > 16 * shape[0] * shape[1]:
        return resampled(grey.astype(np.uint16) << 8, shape).astype(np.float32) / 256
    return resampled(grey.astype(np.float32), shape)


def colours(pixels: np.ndarray, shape: Shape) -> np.ndarray:
    """float32 grey or RGB, 0..255, resampled to `shape`. Transparency shows mid-grey."""
    if pixels.ndim == 2:
        return luma(pixels, shape)
    shown = pixels if pixels.shape[2] == 3 else flatten(pixels, 128)
    # Halving in 8 bits is many times faster, and its rounding averages out over the rest of the way.
    while all(side % 2 == 0 and side >= 6 * chips for side, chips in zip(shown.shape, shape, strict=False)):
        shown = resampled(shown, (shown.shape[0] // 2, shown.shape[1] // 2))
    if shown.size > 48 * shape[0] * shape[1]:
        return cv2.merge([luma(channel, shape) for channel in cv2.split(shown)])
    return resampled(shown.astype(np.float32), shape)


@lru_cache(maxsize=8)
def places(shape: Shape, origin: Shape | None = None) -> np.ndarray:
    """Where each chip of a grid lies in one flat period. `origin`, by default the centre, is its start."""
    row, column = origin or (shape[0] // 2, shape[1] // 2)
    return np.add.outer(
        (np.arange(shape[0]) - row) % PERIOD * PERIOD, (np.arange(shape[1]) - column) % PERIOD
    )


def cut(pattern: np.ndarray, shape: Shape) -> np.ndarray:
    return pattern.take(places(shape))


def fold(plane: np.ndarray, origin: Shape | None = None) -> Chips:
    """Sum a plane onto one period, so that no place has two values."""
    folded = plane[:PERIOD, :PERIOD].copy()
    for top, left in list(itertools.product(*(range(0, side, PERIOD) for side in plane.shape)))[1:]:
        tile = plane[top : top + PERIOD, left : left + PERIOD]
        folded[: tile.shape[0], : tile.shape[1]] += tile
    origin = origin or (plane.shape[0] // 2, plane.shape[1] // 2)
    return Chips(places(folded.shape, origin).ravel(), folded.ravel())
