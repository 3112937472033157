"""Turn a guess of scale and angle into a homography from pixels to chips, by the sync waves' phases."""

import math
from functools import cached_property, lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from scipy import fft

from ganmark.grid import PERIOD
from ganmark.keyed import MarkKey, Waves
from ganmark.sync.spectrum import Guess
from ganmark.sync.view import Box, View, fine_detail, mapped, translation, warped

# Agreement with the waves is summed over squares of this many chips a side.
CELL = 8
_SHIFTS = 576
# Unmarked windows reach the first about once in 20 tries, and refinement seldom lifts them to the second.
PLACED_Z, REFINED_Z = 5.45, 8.0
_ROUNDS = 16
MOST_CHIPS = 640
# The waves pull a pose in from about one chip away, so no step may be longer.
_LONGEST_STEP, _SETTLED = 0.8, 0.06
# Of a homography's eight numbers, those that scale and shift each axis, and the χ² that frees the others.
_UPRIGHT, _SLANT_EVIDENCE = [0, 2, 4, 5], 20.0


class Pose(NamedTuple):
    """`homography` takes the image's pixels to chips. `score` is the waves' match, in standard deviations.

    `sign` is that of the waves, which differs from picture to picture. `box` holds the chips that matched.
    """

    homography: np.ndarray
    box: Box
    sign: int
    score: float


def place(view: View, window: Box, guess: Guess, waves: Waves) -> Pose:
    """The best shift of a window on the chips, with or without a half turn of the guess."""
    matrix = guess.matrix
    across, down = (2 * np.pi / PERIOD * waves.cycles @ matrix).astype(np.float32).T
    y, x = (np.arange(side, dtype=np.float32) for side in (window.height, window.width))
    rows = view.detail[window.slices] @ _phasors(np.outer(x, across)).view(np.float32)
    found = (rows.view(np.complex64) * _phasors(np.outer(y, down))).sum(axis=0)
    # Waves too fine for these pixels would only read aliases.
    found *= np.maximum(np.abs(across), np.abs(down)) < np.pi
    # Halfway to phases alone, which keeps a peak of the picture's own from deciding.
    found /= np.sqrt(np.abs(found) + 1e-9)
    poses = []
    for turn, values in [(1, found.conj()), (-1, found)][: 1 if guess.upright else 2]:
        spectrum = waves.spectrum(values * np.exp(1j * waves.phases), _SHIFTS)
        match = fft.irfft2(spectrum, norm="forward")
        least, most, at_least, at_most = cv2.minMaxLoc(match)
        peak, shift = (most, at_most) if most > -least else (least, at_least)
        affine = translation(*np.multiply(shift, PERIOD / _SHIFTS))
        affine[:2, :2] = turn * matrix
        homography = affine @ translation(-window.left, -window.top) @ view.homography
        box = Box.around(mapped(affine, Box(0, 0, *window[2:]).corners), multiple=CELL)
        poses.append(
            Pose(
                homography,
                box,
                1 if peak > 0 else -1,
                abs(peak) / (2**0.5 * float(np.linalg.norm(found)) + 1e-9),
            )
        )
    return max(poses, key=lambda pose: pose.score)


def _phasors(angles: np.ndarray) -> np.ndarray:
    return cv2.merge(cv2.polarToCart(np.ones_like(angles), -angles)).view(np.complex64)[..., 0]


@lru_cache(maxsize=4)
def _templates(key: MarkKey) -> np.ndarray:
    """One period of the waves, and of its slopes across and down."""
    waves = key.sync
    factors = [1, *(2j * np.pi / PERIOD * waves.cycles.T)]
    planes = np.stack(
        [fft.irfft2(waves.spectrum(factor * np.exp(1j * waves.phases), PERIOD)) for factor in factors]
    )
    return planes / planes[0].std()


def cell_sums(plane: np.ndarray) -> np.ndarray:
    """A plane's sum over each whole cell."""
    rows, columns = plane.shape[0] // CELL, plane.shape[1] // CELL
    return CELL**2 * cv2.resize(
        plane[: rows * CELL, : columns * CELL], (columns, rows), interpolation=cv2.INTER_AREA
    )


class Agreement:
    """How well each cell of a box of chips agrees with the sync waves."""

    def __init__(self, detail: np.ndarray, box: Box, key: MarkKey, sign: int | None = None) -> None:
        self.box, self._detail, self._key = box, detail, key
        match, self._energy = cell_sums(detail * self._template(0)), cell_sums(detail * detail)
        self.sign = sign or (1 if match.sum() > 0 else -1)
        # Cells of flat colour say nothing either way.
        self._norm = np.sqrt(self._energy + 1)
        self.telling = self._energy > 1
        self.scores = self.sign * match / self._norm
        self.total = float(self.scores.sum())

    def _template(self, index: int) -> np.ndarray:
        rows, columns = (np.arange(span.start, span.stop) % PERIOD for span in self.box.slices)
        return _templates(self._key)[index].take(rows, axis=0).take(columns, axis=1)

    def score(self, cells: np.ndarray) -> float:
        """The match of these cells together, in standard deviations."""
        return float(self.scores[cells].sum() / math.sqrt((self._energy / self._norm**2)[cells].sum() + 1))

    @cached_property
    def region(self) -> np.ndarray:
        """The cells where the mark seems to be."""
        return marked_region(self.scores)

    def points(self, cells: np.ndarray) -> np.ndarray:
        """The centres of these cells, in chips."""
        return np.argwhere(cells)[:, ::-1] * CELL + (CELL - 1) / 2 + self.box[:2]

    def correction(self, upright: bool) -> tuple[np.ndarray, float]:
        """A Gauss–Newton step: a homography of the chips that fits the region better, and its length.

        An upright pose stays so unless the waves clearly say otherwise: faint ones cannot fix 8 numbers.
        """
        cells = self.region
        points = self.points(cells)
        centre, unit = points.mean(axis=0), 100.0
        x, y = ((points - centre) / unit).T
        one, zero = np.ones_like(x), np.zeros_like(x)
        moves = np.array(
            [[x, y, one, zero, zero, zero, -x * x, -x * y], [zero, zero, zero, x, y, one, -x * y, -y * y]]
        )
        strength = np.maximum(
            cv2.GaussianBlur(self.scores, (0, 0), 2.0, borderType=cv2.BORDER_REFLECT)[cells], 0.05
        )
        slopes = np.array(
            [
                self.sign * (cell_sums(self._detail * self._template(axis)) / self._norm)[cells]
                for axis in (1, 2)
            ]
        )
        steepness = np.square(2 * np.pi / PERIOD * self._key.sync.cycles).mean()
        curvature = steepness * np.einsum("aic,ajc->ij", moves * strength**2, moves) + 0.3 * np.eye(8)
        slope = np.einsum("aic,ac->i", moves, slopes * strength)
        step = np.linalg.solve(curvature, slope)
        if upright:
            plain = np.zeros(8)
            plain[_UPRIGHT] = np.linalg.solve(curvature[np.ix_(_UPRIGHT, _UPRIGHT)], slope[_UPRIGHT])
            step = step if (step - plain) @ slope > _SLANT_EVIDENCE else plain
        length = float(np.sqrt(np.square(step @ moves).sum(axis=0).mean()))
        step *= min(1, _LONGEST_STEP / (length + 1e-9)) / unit
        to_unit = np.diag([1 / unit, 1 / unit, 1]) @ translation(*-centre)
        return np.linalg.inv(to_unit) @ (np.eye(3) + np.append(step, 0).reshape(3, 3)) @ to_unit, length


def marked_region(scores: np.ndarray) -> np.ndarray:
    """The connected cells with the most evidence, given scores that are standard normal where unmarked.

    The weaker the mark, the wider the neighbourhood that each cell is judged by.
    """
    for sigma in (1.2, 1.7, 2.4, 3.4, 4.8):
        local = cv2.GaussianBlur(np.minimum(scores, 2.5), (0, 0), sigma, borderType=cv2.BORDER_CONSTANT) * (
            math.sqrt(4 * math.pi) * sigma
        )
        count, labels = cv2.connectedComponents((local > 1.8).view(np.uint8))
        if count > 1:
            evidence = np.bincount(labels.ravel(), (local - 1.8).ravel())[1:]
            region = np.isin(labels, 1 + np.flatnonzero(evidence > 0.2 * evidence.max()))
            if local[region].mean() > 4:
                break
    return region if count > 1 else labels > 0


def refine(view: View, pose: Pose, key: MarkKey) -> tuple[Pose, Agreement] | None:
    """Fit the homography where the waves agree, widen that region, and repeat. None if they do not agree."""
    homography, box = pose.homography, pose.box
    centre = box.corners.mean(axis=0, keepdims=True)
    to_view, best = np.linalg.inv(view.homography), None
    for turn in range(_ROUNDS):
        luma, valid = warped(view.luma, homography @ to_view, box)
        agreement = Agreement(fine_detail(luma) * valid, box, key, pose.sign)
        score = agreement.score(agreement.region)
        if not agreement.region.any() or (turn >= 3 and score < REFINED_Z):
            break
        if best is None or score > best[0].score:
            best = Pose(homography, box, pose.sign, score), agreement
        elif turn >= 3:
            break
        correction, length = agreement.correction(
            upright=np.count_nonzero(np.abs(homography[:, :2]) > 1e-9) == 2
        )
        matched = agreement.points(agreement.region)
        wider = Box.around(matched, max(24, 0.25 * np.ptp(matched, axis=0).max()), CELL)
        frame = np.clip(
            mapped(homography @ to_view, Box.of(view.luma).corners),
            centre - MOST_CHIPS,
            centre + MOST_CHIPS,
        )
        wider = wider.within(Box.around(frame, multiple=CELL))
        if (length < _SETTLED and wider.within(box) == wider) or min(wider[2:]) < 2 * CELL:
            break
        homography, box = correction @ homography, wider
    return best if best and best[0].score >= REFINED_Z else None
