"""The mark lives on a grid of chips that scales with the image. This is part of the stored format."""

import math

import cv2
import numpy as np

from stitchmark.pixels import flatten

# The geometric mean of the grid's sides: 768×512 pixels are 392×262 chips.
SIDE = 320
# Patterns repeat after this many chips, which only a panorama reaches.
PERIOD = 512

Shape = tuple[int, int]


def scaled_shape(shape: Shape) -> Shape:
    """The grid of a full-size image of these proportions."""
    chip = math.sqrt(shape[0] * shape[1]) / SIDE
    return 2 * max(1, round(shape[0] / chip / 2)), 2 * max(1, round(shape[1] / chip / 2))


def grid_shape(shape: Shape) -> Shape:
    """The grid that an image is marked on. A chip is never smaller than a pixel."""
    return shape if shape[0] * shape[1] <= SIDE**2 else scaled_shape(shape)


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


def centred(length: int) -> np.ndarray:
    """Where a grid's rows or columns lie in the repeating pattern. Its centre is the origin."""
    return (np.arange(length) - length // 2) % PERIOD


def cut(pattern: np.ndarray, shape: Shape) -> np.ndarray:
    return pattern[centred(shape[0])][:, centred(shape[1])]


def fold(plane: np.ndarray, origin: Shape | None = None) -> np.ndarray:
    """Sum a plane of chips onto one period. `origin` is the (row, column) of chip (0, 0)."""
    row, column = origin or (plane.shape[0] // 2, plane.shape[1] // 2)
    padded = np.pad(plane, [(0, -side % PERIOD) for side in plane.shape])
    tiles = padded.reshape(len(padded) // PERIOD, PERIOD, -1, PERIOD)
    return np.roll(tiles.sum((0, 2)), (-row, -column), (0, 1))
