"""Add the mark and its refinement to pixels, within a budget of distortion."""

from collections.abc import Iterator
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np

from ganmark import backend, grid, message, pattern, visibility
from ganmark.backend import Array
from ganmark.bands import Patch
from ganmark.keyed import MarkKey
from ganmark.reading import Correlation
from ganmark.shaping import Generator, shipped_generator
from ganmark.visibility import Spare

if TYPE_CHECKING:
    from ganmark.classifier import Classifier


def mean_square(psnr: float) -> float:
    return 255**2 / 10 ** (psnr / 10)


class Budget(NamedTuple):
    """Mean squared errors: of the result, and of the mark alone, which leaves the rest to the refinement."""

    whole: float
    mark: float


# Rounding to whole levels adds a twelfth.
PLAIN = Budget(mean_square(45.05), mean_square(45.05) - 1 / 12)
REFINED = Budget(mean_square(41.05), 3.55)
# The share of the mark's energy that goes to a large picture's second mark.
DETAIL_SHARE = 0.25
# Taking every cell all the way to the lattice costs about this much, and the lattice gets this share.
_FULL_PULL, _LATTICE_SHARE = 1.95, 0.42
# Sparing flat colour, or white, must leave the mark this share of the room that it would have had.
LEAST_ROOM = 0.45
# Small or sparse pictures hold a readable mark only at more than the default strength.
STRONGER = (1.5, 2.2)
_ROWS = 256


def marked_chips(
    correlation: Correlation,
    key: MarkKey,
    payload: pattern.Payload,
    generator: Generator,
    limit: Array,
    energy: Array,
) -> Array:
    """The mark as H×W×3 RGB on the picture's grid, with a mean square of at most about `energy`."""
    xp, pyramid = correlation.xp, correlation.pyramid
    pull = xp.minimum(xp.sqrt(_LATTICE_SHARE * energy / _FULL_PULL), 1.1)
    lattice = pattern.lattice_change(correlation, payload, limit, pull)
    moved = pyramid.coarse_luma + xp.pool(lattice, 4)
    chips = pattern.spread_chips(correlation.carriers, moved, payload, key.sync_plane, key.public_plane)
    # A picture with no colour at all stays grey.
    colourful = xp.floats(xp.mean(abs(pyramid.planes[4]) + abs(pyramid.planes[5])) > 0.02)
    left = xp.maximum(energy - xp.mean(lattice * lattice) / xp.mean(pyramid.valid[4]), 0.4 * energy)
    spread = pattern.shaped(correlation, chips, generator, limit, colourful + 0 * moved, left)
    return pyramid.unpadded(spread + lattice[..., None])


def limit_of(correlation: Correlation, opaque: Array, spare: Array) -> Array:
    """The strongest change at each chip. `opaque` is 0 where nothing of the picture shows, and else 1."""
    xp, pyramid = correlation.xp, correlation.pyramid
    room = visibility.room(pyramid.planes[0], spare, xp) * pyramid.valid[1] * pyramid.padded(opaque)
    return visibility.strength_limit(pyramid.planes[0], xp) * room


def weakening(budget: Array, error: Array) -> Array:
    return 0.997 * (budget / error) ** 0.5


class Embedding:
    """One picture's mark.

    Args:
        pixels: uint8 H×W, H×W×3 or H×W×4.
        key: Whose mark it is.
        number: The message, or None.
        generator: By default the shipped one.
        budget: `PLAIN` or `REFINED`.
        correlation: Of `Patch.whole(pixels)` with `key`, if that is at hand.
    """

    def __init__(
        self,
        pixels: np.ndarray,
        key: MarkKey,
        number: int | None = None,
        generator: Generator | None = None,
        budget: Budget = PLAIN,
        correlation: Correlation | None = None,
    ) -> None:
        self._original, self._key, self._budget = pixels, key, budget
        self._generator = generator or shipped_generator()
        self._codeword = message.codeword(key.tables.code, message.quarters_of(number or 0))
        self._has_message = np.float32(number is not None)
        self._correlation = correlation or Correlation.of(Patch.whole(pixels), key.tables)
        self.limit = cache(partial(self._limit, self._correlation))

    def plan(self) -> Iterator[tuple[float, Spare]]:
        """The strengths to try, with what each spares, from the least change to the most."""
        tried = None
        for spare in Spare:
            room = np.count_nonzero(self.limit(spare))
            if room != tried and (
                room > LEAST_ROOM * self.limit(spare).size
                or spare == Spare.MARGINS
                or room > LEAST_ROOM * np.count_nonzero(self.limit(Spare.MARGINS))
            ):
                tried = room
                yield 1.0, spare
        yield from ((strength, Spare.MARGINS) for strength in STRONGER)

    def pixels(
        self, strength: float = 1.0, spare: Spare = Spare.MARGINS, classifier: Classifier | None = None
    ) -> np.ndarray:
        """The marked picture, at a multiple of the default strength, and refined if there is a `classifier`."""
        energy, limit = self._budget.mark * strength**2, strength * self.limit(spare)
        if self._detail is None:
            change = self._chips(self._correlation, limit, energy)
        else:
            change = self._chips(self._correlation, limit, (1 - DETAIL_SHARE) * energy)
            change = backend.enlarge(change, backend.shape(self._detail.colours))
            # The finer mark is bound to the picture as the first one leaves it.
            colours = self._detail.colours + (change[..., 0] if self._original.ndim == 2 else change)
            finer = Correlation.of(Patch(colours, self._detail.origin), self._key.tables)
            fine_limit = strength * self._limit(Correlation.of(self._detail, self._key.tables), spare)
            change += self._chips(finer, fine_limit, DETAIL_SHARE * energy)
        white = spare != Spare.MARGINS and bool(
            np.any((limit == 0) & (self._correlation.pyramid.planes[0] > 254.9))
        )
        budget, refinement, scale = self._budget.whole * strength**2, None, 1.0
        marked = _added(self._original, change, None, scale, white)
        if classifier is not None:
            from ganmark.refinement import refinement_of

            spare_energy = 0.97 * budget - _error(self._original, marked)
            refinement = refinement_of(
                classifier, marked, self._correlation.pyramid.unpadded(limit), spare_energy
            )
            marked = _added(self._original, change, refinement, scale, white)
        while (error := _error(self._original, marked)) > budget:
            scale *= weakening(budget, error)
            marked = _added(self._original, change, refinement, scale, white)
        return marked

    @cached_property
    def _detail(self) -> Patch | None:
        shape = grid.detail_shape(self._original.shape[:2])
        return Patch.whole(self._original, shape) if shape else None

    def _limit(self, correlation: Correlation, spare: Spare) -> np.ndarray:
        size = correlation.pyramid.size
        has_alpha = self._original.shape[2:] == (4,)
        opaque = grid.resampled(self._original[..., 3], size) > 0 if has_alpha else np.ones(size)
        return limit_of(correlation, backend.floats(opaque), spare)

    def _chips(self, correlation: Correlation, limit: np.ndarray, energy: float) -> np.ndarray:
        payload = pattern.Payload(pattern.best_nonce(correlation), self._codeword, self._has_message)
        return marked_chips(correlation, self._key, payload, self._generator, limit, np.float32(energy))


def _error(original: np.ndarray, marked: np.ndarray) -> float:
    colours = original.size if original.ndim == 2 else 3 * original[..., 0].size
    return float(cv2.norm(original, marked, cv2.NORM_L2SQR) / colours)


def _enlarged_rows(image: np.ndarray, shape: grid.Shape, rows: range) -> np.ndarray:
    """These rows of `image` as `backend.enlarge` would give them, so that a huge picture needs no float copy."""
    if len(rows) == shape[0]:
        return backend.enlarge(image, shape)
    places = (np.array(rows) + 0.5) * len(image) / shape[0] - 0.5
    first, last = int(np.floor(places[0])) - 1, int(np.floor(places[-1])) + 3
    needed = image.take(np.arange(first, last), 0, mode="clip")
    wide = backend.enlarge(needed, (len(needed), shape[1]))
    weights = _cubic(np.abs(places[:, None] - np.arange(first, last))).astype(np.float32)
    return (weights @ wide.reshape(len(wide), -1)).reshape(len(rows), *wide.shape[1:])


def _cubic(distance: np.ndarray) -> np.ndarray:
    near = (1.25 * distance - 2.25) * distance**2 + 1
    return np.where(
        distance < 1, near, -0.75 * (((distance - 5) * distance + 8) * distance - 4) * (distance < 2)
    )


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
