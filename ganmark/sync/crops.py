"""A quick look for a cropped, scaled or turned mark, which keeps a copy from being marked a second time."""

from collections.abc import Iterator

import numpy as np

from ganmark.keyed import MarkKey
from ganmark.sync.alignment import PLACED_Z, place, refine
from ganmark.sync.spectrum import Spectra, constellation
from ganmark.sync.view import WHOLE, Box, View, between, warped
from stitchmark.pixels import flatten

_WINDOW = 256
# About one unmarked picture in 30 has so good a guess, which then costs 2 ms more.
_SURPRISING = 4.0


def aligned(pixels: np.ndarray, key: MarkKey) -> Iterator[tuple[np.ndarray, tuple[int, int], np.ndarray]]:
    """The arguments of each `Patch` that a crop of a marked picture gives, down to 8%."""
    whole = View.scaled(pixels, WHOLE)
    half = View.scaled(whole.luma, WHOLE // 2)
    for view in (whole, View(half.luma, between(Box.of(pixels).corners, Box.of(half.luma).corners))):
        height, width = view.luma.shape
        window = Box((width - _WINDOW) // 2, (height - _WINDOW) // 2, _WINDOW, _WINDOW).within(
            Box.of(view.luma)
        )
        guess = max(
            Spectra([view.detail[window.slices]]).turned(constellation(key)), key=lambda guess: guess.surprise
        )
        if guess.surprise < _SURPRISING or (pose := place(view, window, guess, key.sync)).score < PLACED_Z:
            continue
        if refined := refine(view, pose, key):
            homography, box, *_ = refined[0]
            colours, valid = warped(pixels if pixels.ndim == 2 else flatten(pixels, 128), homography, box)
            yield colours, (-box.top, -box.left), valid
