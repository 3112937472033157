"""Read one placement in each version of the format, and turn a reading that holds into marks."""

import itertools
import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from detect.finding import Mark, Polygon
from detect.outlines import Cells, clockwise, corners_of
from detect.search import NUDGES, Nudge, Placement
from ganmark import grid, reading, version1
from ganmark.significance import log_tail
from ganmark.sync.alignment import cell_sums, marked_region

# Of a placement's chance of a false hit, version 2 gets half, and its parts and version 1 a quarter each.
_NEWEST, _PARTS, _OLDEST = 2, 4, 4
# A higher score gives the message too, so it needs no better alignment.
_AMPLE_Z = 13.0
# About the least score of a find.
_CLEAR_Z = 7.0
# A part was replaced if it has under this share of the mark's strength, where this score was due.
_REMAINS, _DUE_Z, _LEAST_CELLS = 0.15, 7.0, 20
_CLEARLY_VISIBLE = 0.95
# Two messages share some of their signs, so one keeps up to this share of its match where the other is.
_OTHER_MESSAGE = 0.6
# Where two copies were spliced, a cell belongs to each message with this share of the best one's match.
_OF_THE_BEST = 0.75
# The rectangles that a second mark on the same grid is looked for in have their sides on these many lines.
_LINES = 5


@dataclass(frozen=True)
class Result:
    """What one placement gave, in one version.

    `log_p` allows for every try, and is 0 if the mark does not fit the picture.
    """

    placement: Placement
    reading: reading.Reading | version1.Reading
    log_p: float

    @property
    def p_value(self) -> float:
        return max(math.exp(self.log_p), sys.float_info.min)

    @property
    def fits(self) -> bool:
        return isinstance(self.reading, version1.Reading) or self.reading.fits

    @property
    def transplanted(self) -> bool:
        """A part's outline may take in its surroundings, so there the mere lack of a proof shows nothing."""
        read = self.reading
        if isinstance(read, version1.Reading):
            return False
        return read.fit < reading.LEAST_FIT if self.placement.whole is None else read.transplanted

    def mark(
        self, outline: np.ndarray, message: int | None = None, replaced: tuple[Polygon, ...] = ()
    ) -> Mark:
        corners, key = _polygon(corners_of(outline)), self.placement.key.fingerprint
        return Mark(
            message,
            self.p_value,
            corners,
            _polygon(outline),
            key,
            self.reading.z,
            self.reading.version,
            replaced,
        )


def results(placement: Placement) -> Iterator[Result]:
    """The newest version first."""
    yield _best_nearby(_read(placement))
    patch = placement.patch
    old = version1.Reading.of(
        placement.key, grid.fold(reading.residual(patch.luma, patch.valid), patch.origin)
    )
    yield Result(placement, old, log_tail(old.z, version1.TRIES * _OLDEST * placement.tries))


def _read(placement: Placement) -> Result:
    return _scored(placement, reading.Reading.of(placement.key, placement.patch), _NEWEST)


def _is_ruled_out(result: Result) -> bool:
    """A faint reading may only seem to cover too little, since a poor alignment loses its lattices."""
    return not result.fits and (result.transplanted or result.reading.z > _CLEAR_Z)


def _best_nearby(first: Result) -> Result:
    """Climb to the neighbour with the least p-value. A mark that does not fit gets no second chance."""
    nudged = first.placement.nudged
    if nudged is None or first.reading.z > _AMPLE_Z or _is_ruled_out(first):
        return first
    best: Nudge = (0, 0, 0, 0)
    tried = {best: first}
    for axis in 2 * list(range(len(best))):
        around = [(*best[:axis], step, *best[axis + 1 :]) for step in NUDGES if abs(step - best[axis]) <= 1]
        tried |= {steps: _read(nudged(steps)) for steps in around if steps not in tried}
        best = max(around, key=lambda steps: tried[steps].reading.z)
    return min(tried.values(), key=lambda result: result.log_p)


def _scored(placement: Placement, read: reading.Reading, tries: int) -> Result:
    log_p = log_tail(read.z, reading.TRIES * placement.tries * tries)
    return Result(placement, read, log_p if log_p < 0 and read.fits else 0.0)


def marks_of(result: Result, frame: np.ndarray, threshold: float) -> list[Mark]:
    """One mark for each message in a result that was found."""
    read, placement = result.reading, result.placement
    maps = _version1_messages(placement, read) if isinstance(read, version1.Reading) else _messages(read)
    if len(maps) > 1:
        return _by_message(result, maps, placement.outline(), frame)
    message = next(iter(maps), None)
    if isinstance(read, version1.Reading):
        return [result.mark(placement.outline(), message)]

    cells = _cells(result, read.visible.shape)
    # The message is bound to the picture too, so it adds to the evidence.
    evidence = read.cells if message is None else (read.cells + maps[message] * read.visible) / math.sqrt(2)
    gaps = _gaps(evidence, read.visible)
    # Two customers' copies may differ in their nonce, so that each is a gap in the other.
    for gap in gaps:
        part = read.within(_rectangle_like(gap))
        other = _scored(placement, part, _PARTS * math.comb(_LINES, 2) ** 2)
        if other.p_value < threshold and part.nonce != read.nonce:
            ours, theirs = (cells.around(marked_region(one.cells), frame) for one in (read, part))
            return [result.mark(ours, message), other.mark(theirs, part.message())]
    # A weak reading is too faint to show gaps, though it may come from a small part alone.
    outline = placement.outline() if gaps or placement.whole is None or read.z < _AMPLE_Z else placement.whole
    # The marker spares white areas, so lines and letters in a mostly blank one never had the mark.
    gaps = [gap for gap in gaps if np.median(read.visible[gap]) > _CLEARLY_VISIBLE]
    if placement.whole is None:
        # At the edge of a part, a gap may as well be where the picture ends.
        inner = cv2.erode(cells.inside(outline).view(np.uint8), np.ones((5, 5), np.uint8), borderValue=0)
        gaps = [gap for gap in gaps if inner[gap].all()]
    # Each cell is bound to its neighbours' content too, so a gap is wider than what was replaced.
    return [result.mark(outline, message, tuple(_polygon(cells.around(gap, frame, 0.8)) for gap in gaps))]


def _messages(read: reading.Reading) -> dict[int, np.ndarray]:
    """Each message with its evidence by cell. A weak one may show only where the strongest is absent."""
    maps = {message: read.message_cells(message) for message in read.messages()}
    if len(maps) == 1:
        for gap in _gaps(next(iter(maps.values())), read.visible, _OTHER_MESSAGE):
            maps |= {message: read.message_cells(message) for message in read.within(gap).messages()}
    return maps


def _cells(result: Result, shape: tuple[int, ...]) -> Cells:
    top, left = result.reading.corner if isinstance(result.reading, reading.Reading) else (0, 0)
    row, column = result.placement.patch.origin
    return Cells.at(result.placement.homography, left - column, top - row, shape)


def _by_message(
    result: Result, maps: dict[int, np.ndarray], outline: np.ndarray, frame: np.ndarray
) -> list[Mark]:
    """A splice gives each message its own part. An average of copies gives each the whole."""
    local = {message: cv2.GaussianBlur(scores, (0, 0), 2) for message, scores in maps.items()}
    best, marks = np.max(list(local.values()), axis=0), []
    cells = _cells(result, best.shape)
    for message, scores in maps.items():
        own = (local[message] > _OF_THE_BEST * best) & cells.inside(outline)
        region = marked_region(np.where(own, scores, -0.5).astype(np.float32))
        marks.append(result.mark(cells.around(region, frame) if region.any() else outline, message))
    return marks


def _version1_messages(placement: Placement, read: version1.Reading) -> dict[int, np.ndarray]:
    """Each message with its evidence by cell. The next one is read from where those before are absent."""
    patch, maps = placement.patch, {}
    rest = detail = reading.residual(patch.luma, patch.valid)
    places, noise = grid.places(detail.shape, patch.origin), np.sqrt(cell_sums(detail * detail) + 1)
    while (message := read.message()) is not None and message not in maps:
        signs = version1.signs(read.key, f"check/{read.nonce}/{message}").take(places)
        maps[message] = cell_sums(detail * signs) / noise
        absent = ~marked_region(maps[message])
        rest = rest * cv2.resize(absent.view(np.uint8), detail.shape[::-1], interpolation=cv2.INTER_NEAREST)
        read = version1.Reading.of(read.key, grid.fold(rest, patch.origin))
    return maps


def _gaps(scores: np.ndarray, visible: np.ndarray, remains: float = _REMAINS) -> list[np.ndarray]:
    """Each region that has content enough to hold the mark, and has under a share `remains` of it."""
    strength = (scores * visible).sum() / (np.square(visible).sum() + 1e-9)
    shortfall = visible * ((remains + 0.3) * strength * visible - scores)
    lacking = cv2.GaussianBlur(shortfall.astype(np.float32), (0, 0), 2) > 0.03 * strength
    count, labels = cv2.connectedComponents(lacking.view(np.uint8))
    weights, matches = (np.bincount(labels.ravel(), (visible * other).ravel()) for other in (visible, scores))
    clear = (strength * np.sqrt(weights) > _DUE_Z) & (matches < remains * strength * weights)
    return [labels == label for label in range(1, count) if clear[label] and weights[label] > _LEAST_CELLS]


def _rectangle_like(region: np.ndarray) -> np.ndarray:
    """Of a fixed set of rectangles, which can be counted as tries, the one that is most like the region."""
    rows, columns = (
        itertools.combinations(np.linspace(0, side, _LINES).astype(int), 2) for side in region.shape
    )
    sides = max(
        itertools.product(rows, columns),
        key=lambda pair: (region[slice(*pair[0]), slice(*pair[1])] - 0.5).sum(),
    )
    rectangle = np.zeros_like(region)
    rectangle[slice(*sides[0]), slice(*sides[1])] = True
    return rectangle


def _polygon(points: np.ndarray) -> Polygon:
    """Users count from the corner of the first pixel, and OpenCV from its centre."""
    return tuple((round(x, 1) + 0.0, round(y, 1) + 0.0) for x, y in (clockwise(points) + 0.5).tolist())
