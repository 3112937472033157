"""Styles drawn from fixed seeds, so that they belong to no artist."""

import cv2
import numpy as np
from scipy.spatial import Delaunay

SIDE = 512
_PALETTE = np.array(
    [(230, 190, 40), (200, 60, 40), (40, 90, 170), (60, 140, 80), (235, 225, 200), (90, 50, 110)]
)


def _field(rng: np.random.Generator, cells: int) -> np.ndarray:
    """Smooth random values from about 0 to 1."""
    return cv2.resize(rng.random((cells, cells)), (SIDE, SIDE), interpolation=cv2.INTER_CUBIC).clip(0, 0.999)


def facets() -> np.ndarray:
    """Flat triangles with black outlines, after Cubism."""
    rng = np.random.default_rng(1)
    canvas = np.zeros((SIDE, SIDE, 3), np.uint8)
    points = rng.integers(-40, SIDE + 40, (420, 2), np.int32)
    triangles = list(points[Delaunay(points).simplices])
    for triangle in triangles:
        colour = rng.choice(_PALETTE) * rng.uniform(0.6, 1.05)
        cv2.fillPoly(canvas, [triangle], colour.tolist(), cv2.LINE_AA)
    return cv2.polylines(canvas, triangles, True, (20, 15, 15), 2, cv2.LINE_AA)


def dots() -> np.ndarray:
    """Dabs of unmixed colour, after Pointillism."""
    rng = np.random.default_rng(2)
    canvas = np.full((SIDE, SIDE, 3), 225, np.uint8)
    hue = _field(rng, 7)
    for x, y in rng.integers(0, SIDE, (14_000, 2)).tolist():
        colour = _PALETTE[int(6 * hue[y, x] + rng.normal(0, 0.9)) % 6] * rng.uniform(0.6, 1.1)
        cv2.circle(canvas, (x, y), int(rng.integers(2, 5)), colour.tolist(), -1, cv2.LINE_AA)
    return canvas


def woodcut() -> np.ndarray:
    """Flowing black lines that swell and thin."""
    rng = np.random.default_rng(3)
    lines = np.sin(np.arange(SIDE) * 0.35 + 60 * _field(rng, 6)) + 1.6 * _field(rng, 12) - 0.7
    paper = np.clip(0.5 + 1.5 * lines, 0, 1)[..., None]
    return (paper * (235, 225, 200) + (1 - paper) * (25, 20, 30)).astype(np.uint8)
