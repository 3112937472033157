"""Whether a mark vouches for enough of an image to call it a copy. This can only turn a find into a miss.

A forger who knows the binding brings the marked picture's shapes along with the mark, and blends them in
where that is hard to see. The mark fits there, so the question is how much of what a viewer sees is marked.
It must be more than could have been slipped in, or else most of the image. The less of their own tones those
shapes have kept, the cheaper they were to blend in, so the more it takes.
"""

from functools import cached_property

import cv2
import numpy as np

from ganmark import backend
from ganmark.bands import SPREAD, Pyramid

# In cells that are full of structure, of the 1,600 in a picture: a piece that counts in any surroundings,
# if it has its own colours, its own brightness, or neither.
_IN_COLOUR, _IN_BRIGHTNESS, _IN_ANY_TONES = 50, 80, 200
# Between these seams, a piece in its own colours goes from blended in to plainly pasted on, and needs less.
_SEAMS, _PASTED_ON = (18.0, 32.0), 15
# The share of the layout that makes an image a copy, however plain: in its own brightness, and in any tones.
_MOST, _NEARLY_ALL = 0.6, 0.9
# In other tones, fewer cells are a patch of texture on a blank page.
_LEAST_CELLS = 200
# Lattices with this score, or this share of a lower one, show that the brightness is the picture's own. With
# this share of that in the finer one, so are the colours.
_LATTICE_Z, _LATTICE_SHARE, _FINER_SHARE = 5.0, 0.6, 0.5
# Compression takes the lattices from the busiest cells, so they may vouch for this much less than all bands.
_LATTICE_ALLOWANCE = 1.5
# In squared grey levels, the detail at which a cell counts half.
_HALF_STRUCTURE, _HALF_LAYOUT = 200.0, 2000.0
_LATTICES = np.s_[len(SPREAD) :]


def _detail_power(plane: np.ndarray, valid: np.ndarray, sigma: float) -> np.ndarray:
    around = backend.blur(plane * valid, sigma) / (backend.blur(valid, sigma) + 1e-4)
    return backend.pool(np.square(valid * (plane - around)), 2)


def structure_of(pyramid: Pyramid) -> np.ndarray:
    """By cell, from 0 to 1, how much it shows of the shapes that the mark is bound to."""
    power = _detail_power(pyramid.luma[4], pyramid.valid[4], 2.0)
    return power / (power + _HALF_STRUCTURE)


def layout_of(pyramid: Pyramid) -> np.ndarray:
    """By cell, from 0 to 1, how much it shows of the bold edges and colours that a picture is known by."""
    luma, blue, red = (
        _detail_power(plane, pyramid.valid[4], 5.0) for plane in (pyramid.luma[4], *pyramid.planes[3:])
    )
    power = luma + 2 * (blue + red)
    return power / (power + _HALF_LAYOUT)


def agreement(evidence: np.ndarray, visible: np.ndarray, side: int = 7) -> float:
    """The energy of a signal that varies slowly: each cell times the mean of its neighbours."""

    def around(plane: np.ndarray) -> np.ndarray:
        return cv2.boxFilter(plane, -1, (side, side), normalize=False, borderType=cv2.BORDER_CONSTANT) - plane

    return float(np.sum(evidence * around(evidence) * visible / (around(visible) + side**2 / 49)))


class Coverage:
    """Where a mark lies, as far as some bands show it.

    No one cell is certain. But the evidence, over the strength that the mark has where it is, is on average 1
    in a marked cell and 0 in any other, so sums over many cells are sound.
    """

    def __init__(self, matches: np.ndarray, scores: np.ndarray, visible: np.ndarray) -> None:
        self._evidence = np.tensordot(scores / (np.linalg.norm(scores) + 1e-9), matches, 1)
        self._visible = visible

    def _strength(self, side: int) -> float:
        return max(agreement(self._evidence, self._visible, side), 1) / max(float(self._evidence.sum()), 1e-3)

    @cached_property
    def _wide(self) -> float:
        return self._strength(7)

    @property
    def cells(self) -> float:
        return float(self._evidence.sum()) / self._wide

    def share(self, weights: np.ndarray) -> float:
        """The marked share of the weights."""
        marked = float(np.sum(weights * self._visible * self._evidence)) / self._wide
        return marked / (float(np.sum(weights * self._visible**2)) + 1e-9)

    def amount(self, weights: np.ndarray, doubt: float = 0.0) -> float:
        """The sum of the marked cells' weights, less `doubt` standard errors."""
        weights = weights * self._visible
        total = np.sum(weights * self._evidence) - doubt * np.linalg.norm(weights * self._visible)
        # Among unmarked neighbours, small patches seem fainter and so larger than they are.
        return float(total) / max(self._wide, self._strength(3))


def is_substantial(
    pyramid: Pyramid, matches: np.ndarray, scores: np.ndarray, visible: np.ndarray, alone: bool
) -> bool:
    """Whether the marked part is a large piece of its picture, or most of the image.

    Args:
        pyramid: The part of the image that was read.
        matches: By band and cell, the match with the mark, in standard deviations.
        scores: Each band's score.
        visible: By cell, from 0 to 1, how much it counts.
        alone: That part is the whole image, or a whole picture in it.
    """
    coverage, structure = Coverage(matches, scores, visible), structure_of(pyramid)
    amount = coverage.amount(structure, doubt=1.0)
    if amount >= _IN_ANY_TONES:
        return True
    layout = layout_of(pyramid)
    share = coverage.share(layout) if alone else 0.0
    needed = np.interp(amount, (_IN_BRIGHTNESS, _IN_ANY_TONES), (_NEARLY_ALL, _MOST))
    if share >= needed and coverage.cells >= _LEAST_CELLS:
        return True
    lattices, length = scores[_LATTICES], np.linalg.norm(scores[_LATTICES])
    if length < min(_LATTICE_Z, _LATTICE_SHARE * np.linalg.norm(scores)):
        return False
    # The lattices must vouch too, or a small real piece would lend its tones to a wide patch of texture.
    in_tone = Coverage(matches[_LATTICES], lattices, visible)
    in_colour = np.interp(pyramid.seam or 0.0, _SEAMS, (_IN_COLOUR, _PASTED_ON))
    enough = in_colour if lattices[0] > _FINER_SHARE * length else _IN_BRIGHTNESS
    return min(amount, _LATTICE_ALLOWANCE * in_tone.amount(structure)) >= enough or (
        share >= _MOST and _LATTICE_ALLOWANCE * in_tone.share(layout) >= _MOST
    )
