"""Add the mark and its refinement to pixels, within a budget of distortion."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ganmark import message, pattern, visibility
from ganmark.backend import Array, Backend
from ganmark.bands import TO_YCC, Patch, Pyramid
from ganmark.canvas import ArrayCanvas, Canvas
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


# Some pictures are marked more strongly, so this leaves a mean of 45 dB. Rounding adds a twelfth.
PLAIN = Budget(mean_square(45.2), mean_square(45.2) - 1 / 12)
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
# The strengths to try, with what each spares, from the least change to the most.
PLAN = (*((1.0, spare) for spare in Spare), *((strength, Spare.MARGINS) for strength in STRONGER))
# The refinement aims a little under the budget, since rounding adds to it.
FILL = 0.98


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


def worth_trying(rooms: list[Array]) -> list[Array]:
    """For each attempt of `PLAN`, given how many chips each of `Spare` leaves, whether it is worth making."""
    enough = [
        (room > LEAST_ROOM * rooms[-1]) & (room != before)
        for room, before in zip(rooms, [-1, *rooms], strict=False)
    ]
    return enough + [True] * len(STRONGER)


def _spares_white(pyramid: Pyramid, limit: Array) -> Array:
    """Whether a white area is spared. Its pixels are then kept exactly, up to its edge."""
    xp = pyramid.xp
    return xp.total(xp.floats((limit == 0) & (pyramid.luma[1] > 254.9)) * pyramid.valid[1]) > 0


@dataclass(frozen=True, eq=False)
class Marker:
    """Makes one attempt at a mark. The SavedModel traces this very code, with its branches and its loop."""

    key: MarkKey
    payload: pattern.Payload
    generator: Generator
    budget: Budget

    def marked(
        self,
        canvas: Canvas,
        correlation: Correlation,
        limit: Array,
        strength: Array,
        spare: Array,
        classifier: Classifier | None,
    ) -> Array:
        """The pixels. `limit` is the one of `limits_of` for `spare`, at the default strength."""
        pyramid, limit, budget = correlation.pyramid, strength * limit, strength * self.budget.whole
        energy, share = strength * self.budget.mark, DETAIL_SHARE * correlation.xp.floats(canvas.is_large)
        change = self._chips(correlation, limit, (1 - share) * energy)
        if canvas.is_large:
            change = self._with_detail(change, canvas, strength, spare, share * energy, correlation.xp)
        add = canvas.adder(change, (spare != Spare.MARGINS) & _spares_white(pyramid, limit))
        refinement, scale = None, 1.0
        marked, error = add(refinement, scale)
        if classifier is not None:
            refinement = canvas.refinement(classifier, marked, pyramid.unpadded(limit), FILL * budget - error)
            marked, error = add(refinement, scale)
        while error > budget:
            scale *= 0.997 * (budget / error) ** 0.5
            marked, error = add(refinement, scale)
        return marked

    def _chips(self, correlation: Correlation, limit: Array, energy: Array) -> Array:
        return marked_chips(correlation, self.key, self.payload, self.generator, limit, energy)

    def _with_detail(
        self, change: Array, canvas: Canvas, strength: Array, spare: Array, energy: Array, xp: Backend
    ) -> Array:
        """`change` on a finer grid, plus a second mark, bound to the picture as the first leaves it."""
        detail = canvas.detail
        pyramid = Pyramid(detail, xp)
        limit = strength * xp.take(xp.stack(limits_of(pyramid, canvas.opaque(pyramid.size))), spare)
        change = xp.enlarge(change, pyramid.size)
        colours = detail.colours + (change if len(detail.colours.shape) == 3 else change[..., 0])
        correlation = Correlation.of(Patch(colours, detail.origin), self.key.tables, xp)
        return change + self._chips(correlation, limit, energy)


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
        self._correlation = correlation = correlation or Correlation.of(Patch.whole(pixels), key.tables)
        codeword = message.codeword(key.tables.code, message.quarters_of(number or 0))
        payload = pattern.Payload(pattern.best_nonce(correlation), codeword, np.float32(number is not None))
        self._canvas, pyramid = ArrayCanvas(pixels), correlation.pyramid
        self._limits = limits_of(pyramid, self._canvas.opaque(pyramid.size))
        self._marker = Marker(key, payload, generator or shipped_generator(), budget)

    def plan(self) -> Iterator[tuple[float, Spare]]:
        """The attempts of `PLAN` that suit this picture."""
        return itertools.compress(PLAN, worth_trying([np.count_nonzero(limit) for limit in self._limits]))

    def pixels(
        self, strength: float = 1.0, spare: Spare = Spare.MARGINS, classifier: Classifier | None = None
    ) -> np.ndarray:
        """The marked picture, at a multiple of the default strength, refined if there is a `classifier`."""
        attempt = self._limits[spare], np.float32(strength), spare, classifier
        return self._marker.marked(self._canvas, self._correlation, *attempt)
