"""How far two images of one size are apart. Each is a uint8 array or a PIL image.

Transparency is flattened onto white first, since colour that cannot be seen should not count.
"""

import itertools
import math
from typing import NamedTuple

import cv2
import numpy as np

from stitchmark import pixels
from stitchmark.errors import InputError

SSIM_WINDOW = 11
TILE = 640
# No VGG16 feature looks further than 90 px past its own 16 px cell, so tiles give the whole image's result.
LPIPS_MARGIN = 96


def _pair(a: pixels.Image, b: pixels.Image, metric: str, min_side: int) -> tuple[np.ndarray, np.ndarray]:
    first, second = (pixels.flatten(pixels.as_array(image)) for image in (a, b))
    size, other = (f"{image.shape[1]}×{image.shape[0]}" for image in (first, second))
    if size != other:
        raise InputError(f"{metric} compares images of one size, but got {size} and {other}.")
    if min(first.shape[:2]) < min_side:
        raise InputError(f"{metric} needs at least {min_side} px on each side, but got {size}.")
    return first, second


class _Span(NamedTuple):
    """Along one axis: the pixels to read, and where in them the part to count starts and stops."""

    read: slice
    start: int
    stop: int

    def counted(self, stride: int = 1) -> slice:
        return slice(self.start // stride, self.stop // stride)


def _spans(length: int, margin: int) -> list[_Span]:
    if length <= TILE + 2 * margin:
        return [_Span(slice(0, length), 0, length)]
    spans = []
    for start in range(0, length, TILE):
        first = max(0, start - margin)
        spans.append(_Span(slice(first, start + TILE + margin), start - first, start - first + TILE))
    return spans


def psnr(a: pixels.Image, b: pixels.Image) -> float:
    """Peak signal-to-noise ratio, `10 log10(255² / mean squared error)`.

    Args:
        a: A uint8 array or a PIL image.
        b: Another of the same size.

    Returns:
        Decibels; infinite for equal images.

    Raises:
        InputError: The sizes differ.

    Example:
        >>> grey = np.full((8, 8), 100, np.uint8)
        >>> round(stitchmark.psnr(grey, grey + 1), 1)
        48.1
    """
    first, second = _pair(a, b, "PSNR", 1)
    error = cv2.norm(first, second, cv2.NORM_L2SQR) / first.size
    return 10 * math.log10(255**2 / error) if error else math.inf


def ssim(a: pixels.Image, b: pixels.Image) -> float:
    """Structural similarity (Wang et al., 2004), with an 11 px Gaussian window, on RGB.

    Args:
        a: A uint8 array or a PIL image.
        b: Another of the same size.

    Returns:
        At most 1, which equal images reach.

    Raises:
        InputError: The sizes differ, or a side is under 11 px.
    """
    first, second = _pair(a, b, "SSIM", SSIM_WINDOW)
    edge = SSIM_WINDOW // 2
    c1, c2 = (0.01 * 255) ** 2, (0.03 * 255) ** 2

    def mean(values: np.ndarray) -> np.ndarray:
        return cv2.GaussianBlur(values, (SSIM_WINDOW, SSIM_WINDOW), 1.5)[edge:-edge, edge:-edge]

    total, count = 0.0, 0
    for top in range(0, len(first) - 2 * edge, 128):
        x, y = (image[top : top + 128 + 2 * edge].astype(np.float64) for image in (first, second))
        mean_x, mean_y = mean(x), mean(y)
        cross, power = mean_x * mean_y, mean_x**2 + mean_y**2
        structure = (2 * (mean(x * y) - cross) + c2) / (mean(x * x + y * y) - power + c2)
        total += float(np.sum((2 * cross + c1) / (power + c1) * structure))
        count += structure.size
    return total / count


def lpips(a: pixels.Image, b: pixels.Image) -> float:
    """Learned perceptual distance (Zhang et al., 2018) on VGG16, at full resolution.

    A large image is compared in overlapping tiles, so memory does not grow with its size. Time does.
    The first call downloads VGG16.

    Args:
        a: A uint8 array or a PIL image.
        b: Another of the same size.

    Returns:
        0 for equal images. About 0.05 is hard to see.

    Raises:
        InputError: The sizes differ, or a side is under 16 px.
    """
    from stitchmark.networks import lpips as network

    images = _pair(a, b, "LPIPS", network.MIN_SIDE)
    height, width = images[0].shape[:2]
    total = 0.0
    for rows, columns in itertools.product(_spans(height, LPIPS_MARGIN), _spans(width, LPIPS_MARGIN)):
        tiles = [image[None, rows.read, columns.read] for image in images]
        if np.array_equal(tiles[0], tiles[1]):
            continue
        features = (network.backbone()(tile.astype(np.float32) / 255) for tile in tiles)
        for name, distances in network.distance_maps(*features).items():
            stride = network.STRIDES[name]
            counted = distances.numpy()[0, rows.counted(stride), columns.counted(stride)]
            total += float(counted.sum(dtype=np.float64)) / ((height // stride) * (width // stride))
    return total
