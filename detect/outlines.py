"""From maps of evidence, with one value for each cell of chips, to polygons in the image."""

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from ganmark.backend import blur, erode
from ganmark.grid import PERIOD, SIDE
from ganmark.sync.alignment import CELL, MOST_CHIPS, Agreement
from ganmark.sync.view import Box, filled, mapped, translation, warped

# The share of a shape that the mark must be seen in: less if it lies just where a whole picture would.
_OF_A_PICTURE, _OF_A_SHAPE = 0.3, 0.7
_OF_THE_EVIDENCE = 0.85
# In the rest of a shape, this share of the mark's strength shows that it is there too.
_FAINT = 0.15
# A seam is judged in samples of this many chips. No stretch of it counts for more than this many levels.
_SEAM_SCALE, _SHARPEST_SEAM = 4, 60.0


class Cells(NamedTuple):
    """Where a map of cells lies: `homography` takes the image's pixels to its columns and rows."""

    homography: np.ndarray
    shape: tuple[int, ...]

    @classmethod
    def at(cls, to_chips: np.ndarray, left: int, top: int, shape: tuple[int, ...]) -> Cells:
        """For a map whose first cell starts at this chip."""
        centre = (CELL - 1) / 2
        return cls(
            np.diag([1 / CELL, 1 / CELL, 1]) @ translation(-left - centre, -top - centre) @ to_chips, shape
        )

    def inside(self, polygon: np.ndarray) -> np.ndarray:
        return filled(mapped(self.homography, polygon), self.shape)

    def around(self, region: np.ndarray, frame: np.ndarray, level: float = 0.5) -> np.ndarray:
        """One polygon around a region, cut off at the frame. A `level` of 0.8 draws it a cell further in."""
        smooth = cv2.resize(cv2.GaussianBlur(region.astype(np.float32), (0, 0), 1.2), None, fx=4, fy=4)
        kept = (smooth > level * smooth.max()).view(np.uint8)
        parts, _ = cv2.findContours(kept, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
        contour = parts[0] if len(parts) == 1 else cv2.convexHull(np.concatenate(parts))
        # A side or a corner that the region nearly fills is straight, and only noise says otherwise.
        upright = cv2.boxPoints(cv2.minAreaRect(contour))
        points = (
            upright if area(contour) > 0.88 * area(upright) else cv2.approxPolyDP(contour, 1.5, closed=True)
        )
        in_cells = (points.reshape(-1, 2) - 1.5) / 4
        return np.clip(mapped(np.linalg.inv(self.homography), in_cells), frame[0], frame[2])


def outline_of(
    agreement: Agreement, to_chips: np.ndarray, frame: np.ndarray, shapes: Iterable[np.ndarray]
) -> np.ndarray:
    """The edge of the part where the sync waves are: one of `shapes` or the frame, if any of those fits."""
    region, scores = agreement.region, agreement.scores
    cells = Cells.at(to_chips, *agreement.box[:2], scores.shape)
    fitting = []
    for shape in [*shapes, frame]:
        least = _OF_A_PICTURE if shape is not frame and _is_whole(mapped(to_chips, shape)) else _OF_A_SHAPE
        inside = cells.inside(shape)
        if (held := scores[region & inside].sum()) < _OF_THE_EVIDENCE * scores[region].sum():
            continue
        size = area(mapped(cells.homography, shape))
        # Flat colour may have lost the mark, but a page's background is larger than any picture.
        if size < 1.25 * (SIDE / CELL) ** 2:
            size -= (inside & ~agreement.telling).sum()
        seen = (region & inside & agreement.telling).sum()
        if seen > least * size or scores[inside & ~region].sum() > _FAINT * scores[region].mean() * (
            size - seen
        ):
            # Of shapes that hold nearly the same evidence, the smallest.
            fitting.append(
                (held + scores[inside & ~region].sum() - 0.05 * scores[region].mean() * size, shape)
            )
    if fitting:
        return max(fitting, key=lambda fit: fit[0])[1]
    # Chance adds thin arms to a region, and reading those costs more than missing a cell of its edge.
    body = cv2.GaussianBlur(region.astype(np.float32), (0, 0), 2.5)
    return cells.around(body > 0.6 * body.max(), frame)


def _is_whole(on_chips: np.ndarray) -> bool:
    """A whole picture has the grid's area, and its centre at the start of a period."""
    centre = (on_chips.mean(axis=0) + PERIOD / 2) % PERIOD - PERIOD / 2
    return abs(area(on_chips) / SIDE**2 - 1) < 0.08 and np.abs(centre).max() < CELL


def seam_of(pixels: np.ndarray, to_chips: np.ndarray, outline: np.ndarray) -> float:
    """The mean step in colour across an outline, in levels. Along the image's own edge there is none."""
    to_samples = np.diag([1 / _SEAM_SCALE, 1 / _SEAM_SCALE, 1]) @ to_chips
    corners = mapped(to_samples, outline)
    box = Box.around(corners, 6).within(Box.around(corners.mean(axis=0)[None], MOST_CHIPS / _SEAM_SCALE))
    colours, valid = warped(pixels, to_samples, box)
    region = filled(corners - box[:2], valid.shape).astype(np.float32)
    # The outline is uncertain, so both sides keep a sample away from it.
    inside, outside = erode(region, 3), erode(1 - region, 3)
    edge, channels = region > inside, cv2.split(colours)

    def near(side: np.ndarray) -> np.ndarray:
        return np.array([blur(plane * side, 2.0) for plane in channels]) / (blur(side, 2.0) + 1e-6)

    steps = np.sqrt(np.mean((near(inside * valid) - near(outside * valid)) ** 2, axis=0))
    steps = np.minimum(steps, _SHARPEST_SEAM) * (blur(outside * valid, 2.0) > 0.05)
    return float(steps[edge].sum() / max(edge.sum(), 1))


def corners_of(outline: np.ndarray) -> np.ndarray:
    """Four points around an outline, clockwise from the top left."""
    corners = outline if len(outline) == 4 else Box.around(outline).corners
    return clockwise(corners)


def clockwise(polygon: np.ndarray) -> np.ndarray:
    """As the image shows it, from the point nearest the top left."""
    polygon = polygon if cv2.contourArea(polygon.astype(np.float32), oriented=True) > 0 else polygon[::-1]
    return np.roll(polygon, -polygon.sum(axis=1).argmin(), axis=0)


def area(polygon: np.ndarray) -> float:
    return cv2.contourArea(polygon.astype(np.float32))


def share_inside(polygon: np.ndarray, other: np.ndarray) -> float:
    """The share of one polygon's convex hull that lies in another's."""
    hull, other_hull = (cv2.convexHull(points.astype(np.float32)) for points in (polygon, other))
    return cv2.intersectConvexConvex(hull, other_hull)[0] / max(area(hull), 1)
