"""`find_mark`: the owner's verdict on one image."""

import math
from dataclasses import replace

import numpy as np

from detect.damage import is_damaged
from detect.finding import THRESHOLD, Finding, Mark, Polygon, is_too_small
from detect.outlines import area, share_inside
from detect.poses import LARGEST_SIDE
from detect.readings import marks_of, results
from detect.search import Placement, Search
from ganmark import grid
from ganmark.keyed import mark_key
from ganmark.sync.view import Box
from stitchmark.errors import InputError
from stitchmark.pixels import Image, as_array, flatten
from stitchmark.secret import Secret, require_secret

_SEARCHED_SIDE = 32
# A weaker reading may be a misaligned one, which a later try would improve enough to give the message.
_CONCLUSIVE_Z = 14.0
# Marks that cover this share of the image leave no room for another.
_COVERED = 0.93


def find_mark(image: Image, secret: Secret, threshold: float = THRESHOLD) -> Finding:
    """Look for the marks of all of `secret`'s keys, anywhere in an image.

    The picture may be cropped, scaled, turned, mirrored, cut out, shown in a page or photographed from the
    side. The p-value holds for every image that was made without the secret, and allows for every key and
    alignment that is tried.

    Args:
        image: A uint8 array (H×W, H×W×3 or H×W×4) or a PIL image.
        secret: The secret that may have marked it.
        threshold: The accepted chance of a false hit.

    Returns:
        The verdict, with each mark's message and outline. It is true if a mark was found.

    Raises:
        InputError: `image` is not an image, `secret` is not a secret, or `threshold` is not a probability.

    Examples:
        >>> import PIL.Image
        >>> secret = stitchmark.Secret.create()
        >>> marked = ganmark.mark(PIL.Image.open("photo.jpg"), secret, message=42, refine=False)
        >>> page = PIL.Image.new("RGB", (900, 600), "white")
        >>> page.paste(marked, (200, 100))
        >>> finding = detect.find_mark(page, secret)
        >>> finding.found, finding.message, finding.marks[0].corners[0]
        (True, 42, (200.0, 100.0))
    """
    if not 0 < threshold < 1:
        raise InputError(f"`threshold` is a probability between 0 and 1. Received: {threshold}.")
    pixels = as_array(image)
    keys = [mark_key(key) for key in reversed(require_secret(secret).keys)]
    if min(pixels.shape[:2]) < _SEARCHED_SIDE:
        return Finding(False, 1.0, too_small=True, threshold=threshold)
    searched = _searched(pixels)
    search, tally = Search(searched, keys), _Tally(Box.of(searched).corners, threshold)
    for placement in search:
        if tally.add(placement) and tally.is_complete():
            break
    scale = pixels.shape[1] / searched.shape[1], pixels.shape[0] / searched.shape[0]
    marks, transplants = (
        tuple(_scaled(mark, scale) for mark in kind) for kind in (tally.marks(), tally.transplants())
    )
    if marks:
        messages, first = {mark.message for mark in marks} - {None}, marks[0]
        message, bound = (
            messages.pop() if len(messages) == 1 else None,
            any(mark.version > 1 for mark in marks),
        )
        return Finding(
            True,
            first.p_value,
            message,
            key=first.key,
            score=first.score,
            bound=bound,
            marks=marks,
            transplants=transplants,
            threshold=threshold,
        )
    missed = Finding(False, tally.least_p_value, score=tally.best_score, threshold=threshold)
    if transplants:
        return replace(missed, p_value=1.0, transplanted=True, transplants=transplants)
    if is_too_small(pixels):
        return replace(missed, too_small=True)
    return replace(missed, too_damaged=search.saw_waves or is_damaged(search.grey))


def _searched(pixels: np.ndarray) -> np.ndarray:
    """Grey or RGB, and no larger than the search can use. Transparency shows mid-grey."""
    pixels = pixels if pixels.ndim == 2 else flatten(pixels, 128)
    # By a whole factor, which is quick, and leaves the mark's finest chips at least a pixel wide.
    factor = math.ceil(math.sqrt(pixels.shape[0] * pixels.shape[1]) / LARGEST_SIDE)
    height, width = (max(_SEARCHED_SIDE, side // factor) for side in pixels.shape[:2])
    return pixels if factor == 1 else grid.resampled(pixels, (height, width))


class _Tally:
    """The marks so far. Several tries may meet one mark, and the best of them stands for it."""

    def __init__(self, frame: np.ndarray, threshold: float) -> None:
        self._frame, self._threshold = frame, threshold
        self._marks: list[Mark] = []
        self._transplants: list[Mark] = []
        self._misfits: list[Mark] = []
        self.least_p_value, self.best_score = 1.0, 0.0

    def add(self, placement: Placement) -> bool:
        """Read a placement. Returns whether it holds a mark."""
        moved = None
        for result in results(placement):
            self.least_p_value = min(self.least_p_value, result.p_value)
            self.best_score = max(self.best_score, result.reading.z)
            if result.p_value < self._threshold:
                for mark in marks_of(result, self._frame, self._threshold):
                    self._keep(mark)
                return True
            if result.transplanted:
                moved = result
            elif result.p_value < THRESHOLD:  # The waves are those of a version 1 mark.
                moved = None
        if moved:
            mark = moved.mark(placement.outline())
            self._transplants.append(mark)
            self._misfits += [] if moved.fits else [mark]
        return False

    def _keep(self, mark: Mark) -> None:
        same = [
            other
            for other in self._marks
            if other.key == mark.key
            and _overlap(mark, other)
            and (mark.message == other.message or None in (mark.message, other.message))
        ]
        # Earlier tries have the better outlines, so a later one must do clearly better.
        best = max(
            [*same, mark], key=lambda one: (one.message is not None, one.score / (1.2 if one is mark else 1))
        )
        self._marks = [other for other in self._marks if other not in same] + [best]

    def marks(self) -> list[Mark]:
        """Strongest first. None that lies in a misfit, of which a small part may be too faint to show it."""
        clear = [
            mark
            for mark in self._marks
            if not any(other.key == mark.key and _share_inside(mark, other) > 0.5 for other in self._misfits)
        ]
        return sorted(clear, key=lambda mark: (mark.p_value, -mark.score))

    def transplants(self) -> list[Mark]:
        """One for each place, and none where a mark was found."""
        distinct: list[Mark] = []
        marks = self.marks()
        for mark in self._transplants:
            if not any(_overlap(mark, other) for other in marks + distinct):
                distinct.append(mark)
        return distinct

    def is_complete(self) -> bool:
        settled = [
            m for m in self._marks if (m.message is not None or m.score > _CONCLUSIVE_Z) and not m.replaced
        ]
        return sum(area(np.array(mark.outline)) for mark in settled) > _COVERED * area(self._frame)


def _share_inside(mark: Mark, other: Mark) -> float:
    return share_inside(np.array(mark.outline), np.array(other.outline))


def _overlap(mark: Mark, other: Mark) -> bool:
    return max(_share_inside(mark, other), _share_inside(other, mark)) > 0.5


def _scaled(mark: Mark, scale: tuple[float, float]) -> Mark:
    def scaled(polygon: Polygon) -> Polygon:
        return tuple((round(x * scale[0], 1), round(y * scale[1], 1)) for x, y in polygon)

    return replace(
        mark,
        corners=scaled(mark.corners),
        outline=scaled(mark.outline),
        replaced=tuple(map(scaled, mark.replaced)),
    )
