"""The array operations that the mark is written in, on NumPy and OpenCV.

Code that takes an `xp` uses nothing else. `graph_backend` has the same names for TensorFlow, so one
implementation marks in Python, runs in the SavedModel and gives the generator its gradients.
A plane is a float32 H×W array.
"""

from typing import Any

import cv2
import numpy as np
from numpy import (
    arange,
    argmax,
    concatenate,
    cos,
    exp,
    log,
    maximum,
    minimum,
    rint,
    sin,
    sqrt,
    stack,
    tanh,
    where,
)

__all__ = [
    "arange", "argmax", "concatenate", "cos", "exp", "log", "maximum", "minimum", "rint", "sin", "sqrt",
    "stack", "tanh", "where",
]  # fmt: skip

type Array = Any
"""A NumPy array, or under `graph_backend` a tensor."""
type Backend = Any
"""This module, or `graph_backend`."""
type Shape = tuple[Any, Any]


def shape(array: np.ndarray) -> Shape:
    return array.shape[0], array.shape[1]


def floats(array: Array) -> np.ndarray:
    return np.asarray(array, np.float32)


def reshape(array: np.ndarray, sides: tuple[int, ...]) -> np.ndarray:
    return array.reshape(sides)


def transpose(matrices: np.ndarray) -> np.ndarray:
    return matrices.swapaxes(-1, -2)


def total(array: np.ndarray, axis: int | tuple[int, ...] | None = None) -> np.ndarray:
    return array.sum(axis)


def mean(array: np.ndarray, axis: int | tuple[int, ...] | None = None) -> np.ndarray:
    return array.mean(axis)


def take(table: np.ndarray, indices: Array, axis: int = 0) -> np.ndarray:
    return table.take(indices, axis)


def sum_by(indices: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """For each index below `count`, the sum of its values."""
    sums = np.zeros(count, np.float32)
    np.add.at(sums, indices.ravel(), values.ravel())
    return sums


def pad(plane: np.ndarray, top: int, bottom: int, left: int, right: int) -> np.ndarray:
    """Repeat the edge."""
    return cv2.copyMakeBorder(plane, top, bottom, left, right, cv2.BORDER_REPLICATE)


def kernel(sigma: float) -> np.ndarray:
    return cv2.getGaussianKernel(2 * round(2.4 * sigma) + 1, sigma, cv2.CV_32F)


def blur(plane: np.ndarray, sigma: float) -> np.ndarray:
    line = kernel(sigma)
    return cv2.sepFilter2D(plane, -1, line, line, borderType=cv2.BORDER_REPLICATE)


def box(plane: np.ndarray, side: int) -> np.ndarray:
    line = np.full(side, 1 / side, np.float32)
    return cv2.sepFilter2D(plane, -1, line, line, borderType=cv2.BORDER_REPLICATE)


def curvature(plane: np.ndarray, axis: int) -> np.ndarray:
    """Second differences along one axis."""
    line = np.array([[1, -2, 1]], np.float32)
    return cv2.filter2D(plane, -1, line if axis else line.T, borderType=cv2.BORDER_REPLICATE)


def erode(plane: np.ndarray, side: int) -> np.ndarray:
    return cv2.erode(plane, np.ones((side, side), np.uint8))


def pool(plane: np.ndarray, side: int) -> np.ndarray:
    """The mean of each square. `side` is a power of two that divides both sides."""
    for _ in range(side.bit_length() - 1):
        plane = cv2.resize(plane, (plane.shape[1] // 2, plane.shape[0] // 2), interpolation=cv2.INTER_AREA)
    return plane


def repeat(plane: np.ndarray, times: int) -> np.ndarray:
    return plane.repeat(times, 1).repeat(times, 0)


def interpolate(plane: np.ndarray, sides: Shape) -> np.ndarray:
    """Bilinear."""
    return cv2.resize(plane, sides[::-1], interpolation=cv2.INTER_LINEAR)


def cubic(distance: Array, xp: Backend = np) -> Array:
    """OpenCV's bicubic kernel: Keys's, with a = -0.75."""
    far = xp.where(distance < 2, -0.75 * (((distance - 5) * distance + 8) * distance - 4), 0 * distance)
    return xp.where(distance < 1, (1.25 * distance - 2.25) * distance**2 + 1, far)


def enlarge(image: np.ndarray, sides: Shape) -> np.ndarray:
    """Bicubic, for a plane or H×W×3."""
    return cv2.resize(image, sides[::-1], interpolation=cv2.INTER_CUBIC)


def windows(image: np.ndarray, side: int, stride: int) -> np.ndarray:
    """For H×W×C, each square that fits, flattened by row, column and channel."""
    squares = np.lib.stride_tricks.sliding_window_view(image, (side, side), (0, 1))[::stride, ::stride]
    return np.moveaxis(squares, 2, -1).reshape(*squares.shape[:2], -1)


def convolve(image: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """H×W×C by K×K×C×F weights, with zeros beyond the edge."""
    side = len(weights)
    around = windows(np.pad(image, [(side // 2, side // 2)] * 2 + [(0, 0)]), side, 1)
    return (around.reshape(-1, around.shape[2]) @ weights.reshape(-1, weights.shape[3])).reshape(
        *image.shape[:2], -1
    )


def mix(image: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """H×W×3 to H×W×3: each new channel is a row of `matrix` times the old ones."""
    return cv2.transform(image, matrix)


def split(image: np.ndarray) -> list[np.ndarray]:
    return list(cv2.split(image))


def merge(planes: list[np.ndarray]) -> np.ndarray:
    return cv2.merge(planes)
