"""The ways of laying an image on the mark's grid that are worth a try, cheapest first.

Nothing here looks at the signs that a verdict rests on, nor learns how a try scored. So the tries are
independent of those signs, and the p-value only has to allow for their number: each says how many it
counts as, and the reciprocals of those counts add up to at most 1. That sum includes every neighbour of every
pose, so a reader may pick among those by their scores.
"""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import cv2
import numpy as np

from detect.outlines import area, outline_of, seam_of
from detect.poses import CERTAIN_Z, Aligned, PoseSearch
from detect.regions import quadrilaterals, rectangles
from ganmark import grid
from ganmark.bands import Patch
from ganmark.keyed import MarkKey
from ganmark.sync.alignment import CELL, MOST_CHIPS, Agreement
from ganmark.sync.view import Box, between, filled, fine_detail, mapped, translation, warped

# Half of the chance of a false hit goes to the whole image, and a quarter each to rectangles and to poses.
_QUARTER = 4
# The whole image has up to two upright tries, four mirrored or turned ones, and two on a neighbouring grid.
_UPRIGHT_TRIES, _TURNED_TRIES, _ROUNDED_TRIES = 12, 16, 24
# Windows find a picture that is larger than this by its sync waves, without its edges.
_THUMBNAIL_SIDE = 2 * grid.SIDE
_QUADRILATERALS = 3
# An outline with this share of the image's area, or of a whole picture's, stands for all of it.
_FILLS = 0.8
# Faint waves leave a pose a fifth of a chip off, which costs the proof a quarter of its score. So each
# pose has neighbours. These are the steps along one axis, with their shares of its chance of a false hit.
NUDGES = {-2: 0.05, -1: 0.2, 0: 0.5, 1: 0.2, 2: 0.05}
# In chips: how far one step shifts the patch, and how far one moves its edges.
_SHIFT, _STRETCH = 0.12, 0.22

type Nudge = tuple[int, ...]


@dataclass(frozen=True)
class Placement:
    """One try.

    Attributes:
        homography: From the image's pixels to chips.
        outline: Gives the edge of the part where the sync waves are.
        whole: The corners of the picture, if this try takes the patch for the whole of one.
        nudged: Gives a neighbouring try, for one of `NUDGES` in each of shift and scale, across and down.
    """

    key: MarkKey
    patch: Patch
    homography: np.ndarray
    tries: float
    outline: Callable[[], np.ndarray]
    whole: np.ndarray | None = None
    nudged: Callable[[Nudge], Placement] | None = None


class Search:
    """Yields the placements of grey or RGB pixels, for each key.

    Attributes:
        saw_waves: Some placement so far had a key's sync waves beyond doubt.
    """

    def __init__(self, pixels: np.ndarray, keys: Sequence[MarkKey]) -> None:
        self._pixels, self._keys, self._frame = pixels, keys, Box.of(pixels)
        self._shapes: list[np.ndarray] = []
        self._poses_tried: Counter[MarkKey] = Counter()
        self.saw_waves = False

    @cached_property
    def grey(self) -> np.ndarray:
        return self._pixels if self._pixels.ndim == 2 else cv2.cvtColor(self._pixels, cv2.COLOR_RGB2GRAY)

    def __iter__(self) -> Iterator[Placement]:
        yield from self._whole()
        boxes, poses = rectangles(self.grey), PoseSearch(self.grey, self._keys)
        self._shapes = [box.corners for box in boxes]
        yield from map(self._straightened, poses.crops())
        yield from self._thumbnails(boxes)
        slanted = quadrilaterals(self._pixels, _QUADRILATERALS)
        self._shapes += slanted
        yield from map(
            self._straightened,
            itertools.chain(poses.thumbnails(boxes), poses.parts(page=bool(boxes)), poses.slanted(slanted)),
        )

    def _patches(self, box: Box) -> Iterator[Patch]:
        """A small picture was marked on its own pixels, or else is a shrunken copy of a larger one."""
        size = box.height, box.width
        for shape in dict.fromkeys([grid.grid_shape(size), grid.scaled_shape(size)]):
            yield Patch.whole(self._pixels[box.slices], shape)

    def _whole(self) -> Iterator[Placement]:
        """The image as a whole picture: upright, mirrored, and in the other way that suits the waves best."""
        patches = []
        for patch in self._patches(self._frame):
            patches.append(patch)
            yield from (self._in_place(key, patch, self._frame.corners, _UPRIGHT_TRIES) for key in self._keys)
        for shape, key in itertools.product(_rounded_otherwise(self._pixels.shape[:2]), self._keys):
            yield self._in_place(key, Patch.whole(self._pixels, shape), self._frame.corners, _ROUNDED_TRIES)
        for patch, key in itertools.product(patches, self._keys):
            detail = fine_detail(patch.luma)
            others = list(itertools.product((False, True), (1, 2, 3)))
            best = max(others, key=lambda way: _agreement(key, _turned(detail, *way)).total)
            for mirror, quarters in [(True, 0), best]:
                colours = _turned(patch.colours, mirror, quarters)
                corners = np.roll(
                    self._frame.corners[[1, 0, 3, 2] if mirror else slice(None)], -quarters, axis=0
                )
                yield self._in_place(key, Patch(colours, _middle(colours)), corners, _TURNED_TRIES)

    def _in_place(self, key: MarkKey, patch: Patch, corners: np.ndarray, tries: int) -> Placement:
        def outline() -> np.ndarray:
            agreement = _agreement(key, fine_detail(patch.luma))
            if agreement.score(agreement.region) < CERTAIN_Z:
                return self._frame.corners
            return outline_of(agreement, homography, self._frame.corners, [])

        homography = _onto(patch, corners)
        return Placement(key, patch, homography, tries * len(self._keys), outline, corners)

    def _thumbnails(self, boxes: list[Box]) -> Iterator[Placement]:
        """Each rectangle as a whole, upright picture. This needs no sync waves, which thumbnails lose."""
        small = [box for box in boxes if box.width * box.height < _THUMBNAIL_SIDE**2]
        tries = _QUARTER * 2 * len(small) * len(self._keys)
        for box in small:
            for patch, key in itertools.product(self._patches(box), self._keys):
                yield Placement(
                    key, patch, _onto(patch, box.corners), tries, partial(np.copy, box.corners), box.corners
                )

    def _straightened(self, aligned: Aligned) -> Placement:
        key, (homography, matched, _, score), agreement = aligned
        self.saw_waves |= score > CERTAIN_Z
        outline = outline_of(agreement, homography, self._frame.corners, self._shapes)
        on_chips = mapped(homography, outline)
        box = Box.around(on_chips, multiple=CELL).within(Box.around(matched.corners, MOST_CHIPS / 2, CELL))
        inside = filled(on_chips - box[:2], (box.height, box.width))
        has_edges = any(outline is shape for shape in self._shapes)
        is_cut_out = area(outline) < _FILLS * area(self._frame.corners) and not (
            has_edges and area(on_chips) > _FILLS * grid.SIDE**2
        )
        seam = seam_of(self._pixels, homography, outline) if is_cut_out else None
        self._poses_tried[key] += 1
        # 1/2 + 1/6 + 1/12 + ... is 1, so the first poses cost little and their number needs no limit.
        tries = _QUARTER * self._poses_tried[key] * (self._poses_tried[key] + 1) * len(self._keys)

        def nudged(steps: Nudge) -> Placement:
            outwards = np.sign(box.corners - box.corners.mean(axis=0))
            moves = _SHIFT * np.array(steps[:2]) + _STRETCH * outwards * steps[2:]
            moved = between(box.corners, box.corners + moves) @ homography
            colours, valid = warped(self._pixels, moved, box)
            patch = Patch(colours, (-box.top, -box.left), valid * inside, seam)
            share = (math.prod(NUDGES[step] for step in steps) + (not any(steps))) / 2
            return Placement(key, patch, moved, tries / share, lambda: outline, nudged=nudged)

        return nudged((0, 0, 0, 0))


def _rounded_otherwise(size: grid.Shape) -> list[grid.Shape]:
    """A thumbnail's sides were rounded to whole pixels, so its picture may have had a neighbouring grid."""
    if size[0] * size[1] > _THUMBNAIL_SIDE**2:
        return []
    short = np.arange(2) == np.argmin(size)
    errors = np.linspace(-0.5, 0.5, 41)
    shapes = Counter(grid.shape_by(grid.scaled_sides, tuple(size + error * short)) for error in errors)
    del shapes[grid.scaled_shape(size)]
    return [shape for shape, _ in shapes.most_common(2)]


def _turned(image: np.ndarray, mirror: bool, quarters: int) -> np.ndarray:
    return np.ascontiguousarray(np.rot90(image[:, ::-1] if mirror else image, quarters))


def _middle(image: np.ndarray) -> tuple[int, int]:
    return image.shape[0] // 2, image.shape[1] // 2


def _onto(patch: Patch, corners: np.ndarray) -> np.ndarray:
    """From the image's pixels to chips, for a patch that has these corners in the image."""
    return translation(-patch.origin[1], -patch.origin[0]) @ between(corners, Box.of(patch.colours).corners)


def _agreement(key: MarkKey, detail: np.ndarray) -> Agreement:
    """For the fine detail of a whole, upright picture."""
    row, column = _middle(detail)
    return Agreement(detail, Box(-column, -row, detail.shape[1], detail.shape[0]), key)
