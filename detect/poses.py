"""Find every pose in which a key's sync waves lie in an image: at any place, scale, angle and perspective."""

import itertools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import NamedTuple

import cv2
import numpy as np

from ganmark.keyed import MarkKey
from ganmark.sync.alignment import CELL, PLACED_Z, Agreement, Pose, place, refine
from ganmark.sync.spectrum import CLOSE_SCALE, SCALES, Guess, Spectra, constellation
from ganmark.sync.view import WHOLE, Box, View, between, mapped, warped

# A 4K screenshot at its own size. A photo with more pixels is searched at this size, and a page at twice it.
_FINEST = 2900
LARGEST_SIDE = 2 * _FINEST
_FLAT_WINDOW, _WINDOW, _WHOLE_WINDOW = 96, 128, 512
# A view with more windows than this gets windows that overlap less.
_MANY_WINDOWS = 160
_WINDOWS_AT_ONCE, _LEADS_AT_ONCE = 24, 8
# A window with under this share of a mark's scale cannot meet that mark.
_FINER = 0.9
# Every guess above this is followed up, after the best few of each stage, up to a limit on the time.
_SURPRISING, _MOST_GUESSES = 6.0, 300
# A pose with this score is no chance match, so the region that it covers needs no more guesses.
CERTAIN_Z = 14.0

type Searches = Sequence[Callable[[Spectra, np.ndarray], Iterator[Guess]]]


class _Lead(NamedTuple):
    surprise: float
    key: MarkKey
    view: View
    window: Box
    guess: Guess


type _Scan = Callable[[], list[_Lead]]


class Aligned(NamedTuple):
    key: MarkKey
    pose: Pose
    agreement: Agreement

    def covers(self, view: View, window: Box) -> bool:
        """Whether a window would only meet this mark again. A large picture has a second, finer one."""
        corners = mapped(self.pose.homography @ np.linalg.inv(view.homography), window.corners)
        if math.dist(corners[0], corners[2]) < _FINER * SCALES[0] * math.hypot(*window[2:]):
            return False
        region = self.agreement.region
        column, row = ((corners.mean(axis=0) - self.pose.box[:2]) // CELL).astype(int)
        return 0 <= row < region.shape[0] and 0 <= column < region.shape[1] and bool(region[row, column])


class PoseSearch:
    """Each stage yields the poses that it finds in `grey`, outside the regions of those before."""

    def __init__(self, grey: np.ndarray, keys: Sequence[MarkKey]) -> None:
        self._grey, self._keys, self._side = grey, keys, math.sqrt(grey.size)
        self._view = cache(lambda side: View.scaled(grey, side))
        self._certain: list[Aligned] = []

    def crops(self) -> Iterator[Aligned]:
        """The image as one window: a part of one picture, scaled, turned or stretched."""
        for side, count in [(WHOLE, 3), (WHOLE // 2, 4), (WHOLE // 4, 1)]:
            yield from self._followed(
                self._scans(self._view(side), _WHOLE_WINDOW, [Spectra.turned, Spectra.stretched]), count
            )

    def thumbnails(self, boxes: Iterable[Box]) -> Iterator[Aligned]:
        """Each box, enlarged: one that is finer than any window, and may be a part of its picture."""
        for box in boxes:
            if box.width * box.height < WHOLE**2:
                view = self._straightened(box.corners, self._view(min(self._side, LARGEST_SIDE)))
                yield from self._followed(self._scans(view, _WHOLE_WINDOW), 0)

    def parts(self, page: bool) -> Iterator[Aligned]:
        """Windows at every scale: cut-outs, and pictures in a page or a collage."""
        finest = min(self._side, LARGEST_SIDE if page else _FINEST)
        scans = self._scans(self._view(2 * WHOLE // 3), _WINDOW)
        for side in (WHOLE * 2 ** (half / 2) for half in itertools.count()):
            scans += self._scans(self._view(min(side, max(finest, WHOLE))), _WINDOW, least_scale=CLOSE_SCALE)
            if side > 0.9 * finest:
                break
        yield from self._followed(scans, 24)

    def slanted(self, quadrilaterals: Iterable[np.ndarray]) -> Iterator[Aligned]:
        """A picture in perspective: straightened by its edges, or in small windows that are nearly flat."""
        for corners in quadrilaterals:
            view = self._straightened(corners, self._view(min(self._side, 4 * WHOLE)))
            yield from self._followed(self._scans(view, _WHOLE_WINDOW, [Spectra.stretched]), 1)
        scans = [
            scan
            for side, stride in [(0.85 * WHOLE, 64), (1.2 * WHOLE, 96)]
            for scan in self._scans(self._view(side), _FLAT_WINDOW, [Spectra.skewed], stride, CLOSE_SCALE)
        ]
        yield from self._followed(scans, 16)

    def _straightened(self, corners: np.ndarray, source: View) -> View:
        top, right, bottom, left = np.linalg.norm(corners - np.roll(corners, -1, axis=0), axis=1)
        aspect = math.sqrt((top + bottom) / (left + right))
        box = Box(0, 0, round(1.1 * WHOLE * aspect), round(1.1 * WHOLE / aspect))
        homography = between(corners, box.corners)
        return View(warped(source.luma, homography @ np.linalg.inv(source.homography), box)[0], homography)

    def _scans(
        self,
        view: View,
        size: int,
        searches: Searches = (Spectra.turned,),
        stride: int | None = None,
        least_scale: float = SCALES[0],
    ) -> list[_Scan]:
        windows = [
            box
            for box in _windows(view, size, stride)
            if view.detail[box.slices].std() > 0.02 and not self._is_covered(view, box)
        ]

        def scan(batch: tuple[Box, ...]) -> list[_Lead]:
            spectra = Spectra([view.detail[box.slices] for box in batch], least_scale)
            return [
                _Lead(guess.surprise - 0.5 * math.log(len(windows)), key, view, batch[guess.window], guess)
                for key, search in itertools.product(self._keys, searches)
                for guess in search(spectra, constellation(key))
            ]

        return [partial(scan, batch) for batch in itertools.batched(windows, _WINDOWS_AT_ONCE, strict=False)]

    def _followed(self, scans: list[_Scan], count: int) -> Iterator[Aligned]:
        """Follow up the surprising leads, and the best `count` for each key."""
        for leads in itertools.batched(self._worth_following(scans, count), _LEADS_AT_ONCE, strict=False):
            poses = _in_parallel(
                [partial(place, one.view, one.window, one.guess, one.key.sync) for one in leads]
            )
            for (_, key, view, window, _), pose in zip(leads, poses, strict=True):
                if pose.score < PLACED_Z or self._is_covered(view, window):
                    continue
                if refined := refine(self._view_for(pose), pose, key):
                    aligned = Aligned(key, *refined)
                    if aligned.pose.score > CERTAIN_Z:
                        self._certain.append(aligned)
                    yield aligned

    def _worth_following(self, scans: list[_Scan], count: int) -> Iterator[_Lead]:
        ranked = sorted(itertools.chain(*_in_parallel(scans)), key=lambda lead: -lead.surprise)
        open_leads = (lead for lead in ranked if not self._is_covered(lead.view, lead.window))
        for tried, lead in enumerate(open_leads):
            if tried >= (_MOST_GUESSES if lead.surprise > _SURPRISING else count * len(self._keys)):
                return
            yield lead

    def _is_covered(self, view: View, window: Box) -> bool:
        return any(aligned.covers(view, window) for aligned in self._certain)

    def _view_for(self, pose: Pose) -> View:
        """The coarsest view that holds all of the mark at this pose."""
        corners = mapped(np.linalg.inv(pose.homography), pose.box.corners)
        chips = math.hypot(*pose.box[2:]) / np.linalg.norm(corners[:2] - corners[2:], axis=1).min()
        side = WHOLE * 2 ** math.ceil(math.log2(chips * self._side / SCALES[1] / WHOLE))
        return self._view(min(side, self._side, LARGEST_SIDE))


def _windows(view: View, size: int, stride: int | None = None) -> list[Box]:
    """Windows of up to `size` a side that cover the view evenly."""
    height, width = (min(size, side) for side in view.luma.shape)
    stride = stride or (size // 2 if view.luma.size < _MANY_WINDOWS * (size / 2) ** 2 else size)
    tops, lefts = (
        np.linspace(0, spare, 1 + math.ceil(spare / stride - 0.25)).round().astype(int).tolist()
        for spare in np.subtract(view.luma.shape, (height, width))
    )
    return [Box(left, top, width, height) for top in tops for left in lefts if min(width, height) >= 3 * CELL]


def _in_parallel[T](jobs: list[Callable[[], T]]) -> list[T]:
    """With as many threads as OpenCV may use. The results do not depend on their number."""
    with ThreadPoolExecutor(cv2.getNumThreads()) as threads:
        return list(threads.map(operator.call, jobs))
