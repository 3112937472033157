"""Add the mark and its refinement to pixels, within a budget of distortion."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np

from ganmark import backend, grid, message, pattern, pixel_art, visibility
from ganmark.backend import Array, Backend
from ganmark.bands import TO_YCC, Patch, Pyramid
from ganmark.generator import Generator, shipped_generator
from ganmark.keyed import MarkKey
from ganmark.reading import Correlation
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
REFINED = Budget(mean_square(41.05), 3.95)
# The share of the mark's energy that goes to a large picture's second mark.
DETAIL_SHARE = 0.32
# How far a refined mark takes a sample towards its lattice, and the share of energy that the finer one needs.
_PULL, _FINE_SHARE = 0.88, 0.09
# Sparing flat colour, or white, must leave the mark this share of the room that it would have had.
LEAST_ROOM = 0.45
# Small or sparse pictures need more than the default. A strength multiplies both the limit, which is an
# amplitude, and the budget, which is a square: flat art runs into the limit long before the budget.
STRONGER = (1.5, 2.2, 3.3, 5.0)
# The refinement aims a little under the budget, since rounding adds to it.
FILL = 0.98
_ROWS = 256


def marked_chips(
    correlation: Correlation,
    key: MarkKey,
    payload: pattern.Payload,
    generator: Generator,
    limit: Array,
    energy: Array,
    beside: Array = 0.0,
) -> Array:
    """The mark as H×W×3 RGB on the picture's grid, with a mean square of at most about `energy`.

    `beside` is another change of brightness that the picture will get, for the lattices to allow for.
    """
    xp, pyramid = correlation.xp, correlation.pyramid
    pull = xp.sqrt(energy / REFINED.mark)
    luma = pyramid.luma[1] + beside
    coarse = pattern.lattice_change(correlation, payload, 8, luma, limit, xp.minimum(_PULL * pull, 1.1))
    spent = xp.mean(coarse * coarse) / xp.mean(pyramid.valid[4])
    left = xp.maximum((1 - _FINE_SHARE) * energy - spent, 0.35 * energy)
    # Each band is bound to the picture as the coarser ones leave it.
    chips = pattern.spread_chips(correlation.carriers, xp.pool(luma + coarse, 4), payload, key, left)
    spread = pattern.shaped(pyramid, chips, generator, limit, left)
    luma += coarse + xp.split(xp.mix(spread, TO_YCC))[0]
    fine = pattern.lattice_change(correlation, payload, 4, luma, limit, xp.minimum(_PULL * pull**0.6, 1.1))
    return pyramid.unpadded(spread + (coarse + fine)[..., None])


def limits_of(pyramid: Pyramid, opaque: Array) -> list[Array]:
    """For each of `Spare`, the strongest change at each chip. `opaque` is 0 where nothing shows, else 1."""
    luma, xp = pyramid.luma[1], pyramid.xp
    limit = visibility.strength_limit(luma, xp) * pyramid.valid[1] * pyramid.padded(opaque)
    return [limit * room for room in visibility.rooms(luma, xp)]


def with_detail(
    change: Array,
    detail: Patch,
    key: MarkKey,
    payload: pattern.Payload,
    generator: Generator,
    limit: Array,
    energy: Array,
    xp: Backend = backend,
) -> Array:
    """`change` on the grid of `detail`, plus a second mark, bound to the picture as it leaves it."""
    change = xp.enlarge(change, xp.shape(detail.colours))
    colours = detail.colours + (change if len(detail.colours.shape) == 3 else change[..., 0])
    correlation = Correlation.of(Patch(colours, detail.origin), key.tables, xp)
    return change + marked_chips(correlation, key, payload, generator, limit, energy)


def worth_trying(rooms: list[Array]) -> list[Array]:
    """For each of `Spare`, given how many chips it leaves, whether it leaves enough and is not a repeat."""
    return [
        (room > LEAST_ROOM * rooms[-1]) & (room != before)
        for room, before in zip(rooms, [-1, *rooms], strict=False)
    ]


def spares_white(pyramid: Pyramid, limit: Array) -> Array:
    """Whether a white area is spared. Its pixels are then kept exactly, up to its edge."""
    xp = pyramid.xp
    return xp.total(xp.floats((limit == 0) & (pyramid.luma[1] > 254.9)) * pyramid.valid[1]) > 0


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
        self._correlation = correlation or Correlation.of(Patch.whole(pixels), key.tables)
        codeword = message.codeword(key.tables.code, message.quarters_of(number or 0))
        self._payload = pattern.Payload(
            pattern.best_nonce(self._correlation), codeword, np.float32(number is not None)
        )
        self._limits = _limits(pixels, self._correlation.pyramid)
        self._blocks = pixel_art.blocks_of(pixels)
        detail = grid.detail_shape(pixels.shape[:2])
        self._detail = detail and Patch.whole(pixels, detail)

    def plan(self) -> Iterator[tuple[float, Spare]]:
        """The strengths to try, with what each spares, from the least change to the most."""
        worth = worth_trying([np.count_nonzero(limit) for limit in self._limits])
        yield from ((1.0, spare) for spare in Spare if worth[spare])
        yield from ((strength, Spare.MARGINS) for strength in STRONGER)

    def pixels(
        self, strength: float = 1.0, spare: Spare = Spare.MARGINS, classifier: Classifier | None = None
    ) -> np.ndarray:
        """The marked picture, at a multiple of the default strength, refined if there is a `classifier`."""
        limit, pyramid = strength * self._limits[spare], self._correlation.pyramid
        change = self._change(np.float32(strength), spare)
        keep_white = spare != Spare.MARGINS and spares_white(pyramid, limit)

        def add(change: np.ndarray, refinement: np.ndarray | None, scale: float) -> np.ndarray:
            marked = _added(self._original, change, refinement, scale, keep_white)
            return self._blocks.evened(marked) if self._blocks else marked

        budget, refinement, scale = self._budget.whole * strength, None, 1.0
        marked = add(change, None, scale)
        if classifier is not None:
            from ganmark.refinement import refinement_of

            left = FILL * budget - _error(self._original, marked)
            refinement = refinement_of(classifier, marked, pyramid.unpadded(limit), left)
            marked = add(change, refinement, scale)
        while (error := _error(self._original, marked)) > budget:
            scale *= weakening(budget, error)
            marked = add(change, refinement, scale)
        return marked

    def _change(self, strength: np.float32, spare: Spare) -> np.ndarray:
        same, energy = (self._key, self._payload, self._generator), self._budget.mark * strength
        if not self._detail:
            return marked_chips(self._correlation, *same, strength * self._limits[spare], energy)
        change = marked_chips(
            self._correlation, *same, strength * self._limits[spare], (1 - DETAIL_SHARE) * energy
        )
        limit = strength * _limits(self._original, Pyramid(self._detail))[spare]
        return with_detail(change, self._detail, *same, limit, DETAIL_SHARE * energy)


def _limits(pixels: np.ndarray, pyramid: Pyramid) -> list[np.ndarray]:
    has_alpha = pixels.shape[2:] == (4,)
    opaque = (
        grid.resampled(pixels[..., 3], pyramid.size) > 0 if has_alpha else np.ones(pyramid.size, np.float32)
    )
    return limits_of(pyramid, backend.floats(opaque))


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
