"""A picture's own pixels, which is all that Python and the SavedModel handle each in its own way."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

import cv2
import numpy as np

from ganmark import backend, grid, pixel_art
from ganmark.backend import Array, Shape
from ganmark.bands import Patch

if TYPE_CHECKING:
    from ganmark.classifier import Classifier

_ROWS = 256

type Adder = Callable[[Array | None, Array], tuple[Array, Array]]
"""From a refinement, if any, and a factor for all changes, to the pixels and their mean squared error."""


class Canvas(Protocol):
    @property
    def is_large(self) -> Array:
        """Whether the picture gets a second mark."""

    @property
    def detail(self) -> Patch:
        """The picture on the grid of that mark."""

    def opaque(self, sides: Shape) -> Array:
        """At this size, 0 where nothing shows, else 1."""

    def adder(self, change: Array, keep_white: Array) -> Adder:
        """Adds `change`, which covers the whole picture at a size of its own."""

    def refinement(self, classifier: Classifier, marked: Array, limit: Array, energy: Array) -> Array:
        """As `refinement_of`."""


class ArrayCanvas:
    """A `Canvas` of uint8 H×W, H×W×3 or H×W×4."""

    def __init__(self, pixels: np.ndarray) -> None:
        self._pixels, self._blocks = pixels, pixel_art.blocks_of(pixels)
        self.is_large = grid.has_detail(pixels.shape)

    @cached_property
    def detail(self) -> Patch:
        return Patch.whole(self._pixels, grid.detail_shape(self._pixels.shape[:2]))

    def opaque(self, sides: Shape) -> np.ndarray:
        if self._pixels.shape[2:] != (4,):
            return np.ones(sides, np.float32)
        return backend.floats(grid.resampled(self._pixels[..., 3], sides) > 0)

    def adder(self, change: np.ndarray, keep_white: bool) -> Adder:
        def add(refinement: np.ndarray | None, scale: float) -> tuple[np.ndarray, float]:
            marked = _added(self._pixels, change, refinement, scale, keep_white)
            marked = self._blocks.evened(marked) if self._blocks else marked
            return marked, _error(self._pixels, marked)

        return add

    def refinement(
        self, classifier: Classifier, marked: np.ndarray, limit: np.ndarray, energy: float
    ) -> np.ndarray:
        from ganmark.refinement import refinement_of

        return refinement_of(classifier, marked, limit, energy)


def _error(original: np.ndarray, marked: np.ndarray) -> float:
    colours = original.size if original.ndim == 2 else 3 * original[..., 0].size
    return float(cv2.norm(original, marked, cv2.NORM_L2SQR) / colours)


def _enlarged_rows(image: np.ndarray, shape: grid.Shape, rows: range) -> np.ndarray:
    """These rows of `image` as `backend.enlarge` gives them, so a huge picture needs no float copy."""
    if len(rows) == shape[0]:
        return backend.enlarge(image, shape)
    places = (np.array(rows) + 0.5) * len(image) / shape[0] - 0.5
    first, last = int(np.floor(places[0])) - 1, int(np.floor(places[-1])) + 3
    needed = image.take(np.arange(first, last), 0, mode="clip")
    wide = backend.enlarge(needed, (len(needed), shape[1]))
    weights = backend.cubic(np.abs(places[:, None] - np.arange(first, last))).astype(np.float32)
    return (weights @ wide.reshape(len(wide), -1)).reshape(len(rows), *wide.shape[1:])


def _added(
    original: np.ndarray, change: np.ndarray, refinement: np.ndarray | None, scale: float, keep_white: bool
) -> np.ndarray:
    """`change` covers the whole picture and `refinement` its central square, each at a size of its own."""
    height, width = original.shape[:2]
    marked, side = original.reshape(height, width, -1).copy(), min(height, width)
    top, left = (height - side) // 2, (width - side) // 2
    colours = min(3, marked.shape[2])
    step = height if height * width < 2**21 else _ROWS
    for start in range(0, height, step):
        rows, stop = marked[start : start + step], min(start + step, height)
        added = _enlarged_rows(change[..., :colours], (height, width), range(start, stop)).reshape(
            -1, width, colours
        )
        if refinement is not None and (inside := range(max(start - top, 0), min(stop - top, side))):
            part = _enlarged_rows(refinement, (side, side), inside).reshape(-1, side, colours)
            added[inside.start + top - start :][: len(inside), left : left + side] += part
        before = np.ascontiguousarray(rows[..., :colours])
        if rows.shape[2] == 4:
            added[rows[..., 3] == 0] = 0
        if keep_white:
            added[cv2.inRange(before, (255,) * colours, (255,) * colours) > 0] = 0
        rows[..., :colours] = cv2.addWeighted(before, 1, added, scale, 0, dtype=cv2.CV_8U).reshape(
            before.shape
        )
    return marked.reshape(original.shape)
