"""The quality setting that keeps a file's size, for formats that do not record theirs."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from stitchmark.pixels import Samples

_QUALITIES = range(30, 101, 5)
_TILE, _TILES_A_SIDE = 64, 6


def matching_quality(samples: Samples, coded_bytes: int, encode: Callable[[Samples, int], bytes]) -> int:
    """The quality at which `encode` needs about `coded_bytes`, judged on tiles from all over the image."""
    height, width = samples.values.shape[:2]
    mosaic = replace(samples, values=samples.values[np.ix_(_spread(height), _spread(width))])
    scale = height * width / (mosaic.values.shape[0] * mosaic.values.shape[1])
    # The container's bytes do not grow with the image.
    container = len(encode(replace(samples, values=np.zeros_like(mosaic.values[:16, :16])), 50))

    @cache
    def excess(quality: int) -> int:
        return round((len(encode(mosaic, quality)) - container) * scale) + container - coded_bytes

    above = bisect_left(_QUALITIES, 0, hi=len(_QUALITIES) - 1, key=excess)
    return min(_QUALITIES[max(above - 1, 0) : above + 1], key=lambda quality: abs(excess(quality)))


def boosted(quality: int, boost: int, floors: tuple[int, int, int]) -> int:
    """Each boost is finer than the one before, and at least its floor."""
    for floor in floors[:boost]:
        quality = min(100, max(quality + 5, floor))
    return quality


def _spread(length: int) -> np.ndarray:
    tiles = length // _TILE
    if tiles <= _TILES_A_SIDE:
        return np.arange(length)
    starts = ((np.arange(_TILES_A_SIDE) + 0.5) * tiles / _TILES_A_SIDE).astype(int) * _TILE
    return (starts[:, None] + np.arange(_TILE)).ravel()
