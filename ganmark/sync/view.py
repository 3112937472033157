"""An image's brightness at another size or from another side, with the way back to its pixels.

Points are (x, y) with each pixel's or chip's centre on whole numbers, as in OpenCV. A homography is 3×3.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from ganmark import grid

# A view's size is the geometric mean of its sides. At this one, a whole picture has 0.94 chips a pixel.
WHOLE = 340
# Cubic interpolation between pixels of this many chips loses nothing of the mark, and folds little onto it.
_FINEST_CHIPS = 0.7
_CURVATURE = np.array([[1, -2, 1]], np.float32)
# In squared grey levels of curvature: below this, the picture's own detail is not turned down.
_QUIET = 4.5


class Box(NamedTuple):
    """A rectangle of pixels or of chips."""

    left: int
    top: int
    width: int
    height: int

    @classmethod
    def around(cls, points: np.ndarray, margin: float = 0, multiple: int = 1) -> Box:
        """The least box with sides on multiples of `multiple` that holds the points and a margin."""
        left, top = np.floor((points.min(axis=0) + 0.501 - margin) / multiple).astype(int) * multiple
        right, bottom = np.ceil((points.max(axis=0) + 0.499 + margin) / multiple).astype(int) * multiple
        return cls(int(left), int(top), int(right - left), int(bottom - top))

    @classmethod
    def of(cls, image: np.ndarray) -> Box:
        return cls(0, 0, image.shape[1], image.shape[0])

    @property
    def corners(self) -> np.ndarray:
        """Clockwise from the top left, on the outer edge of its pixels."""
        return np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * self[2:] + self[:2] - 0.5

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.top + self.height), slice(self.left, self.left + self.width)

    def within(self, other: Box) -> Box:
        left, top = max(self.left, other.left), max(self.top, other.top)
        right = min(self.left + self.width, other.left + other.width)
        bottom = min(self.top + self.height, other.top + other.height)
        return Box(left, top, max(right - left, 0), max(bottom - top, 0))


def translation(x: float, y: float) -> np.ndarray:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], float)


def between(corners: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The homography that takes four corners to four others."""
    return cv2.getPerspectiveTransform(corners.astype(np.float32), others.astype(np.float32))


def mapped(homography: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Points beyond the homography's horizon land far away on their own side."""
    lifted = points @ homography[:, :2].T + homography[:, 2]
    return lifted[:, :2] / np.maximum(lifted[:, 2:], 1e-3 * np.abs(lifted[:, 2]).max())


def warped(image: np.ndarray, homography: np.ndarray, box: Box) -> tuple[np.ndarray, np.ndarray]:
    """The image as float32 on the box's chips, and 1 on each of those that lies inside it."""
    homography = translation(-box.left, -box.top) @ homography
    source = Box.around(mapped(np.linalg.inv(homography), Box(0, 0, *box[2:]).corners), 3).within(
        Box.of(image)
    )
    if 0 in source[2:]:
        return np.zeros((box.height, box.width, *image.shape[2:]), np.float32), np.zeros(
            box[:1:-1], np.float32
        )
    part = image[source.slices].astype(np.float32, copy=False)
    homography = homography @ translation(source.left, source.top)
    chips = np.sqrt(cv2.contourArea(mapped(homography, Box.of(part).corners).astype(np.float32)))
    if (factor := chips / np.sqrt(source.width * source.height) / _FINEST_CHIPS) < 0.7:
        smaller = grid.resampled(
            part, (max(1, round(source.height * factor)), max(1, round(source.width * factor)))
        )
        part, homography = smaller, homography @ between(Box.of(smaller).corners, Box.of(part).corners)
    values = cv2.warpPerspective(
        part, homography, box[2:], flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
    )
    return values, filled(mapped(homography, Box.of(part).corners), values.shape[:2]).astype(np.float32)


def filled(polygon: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """True inside a polygon."""
    points = np.rint(16 * np.clip(polygon, -1e6, 1e6)).astype(np.int32)
    return cv2.fillPoly(np.zeros(shape, np.uint8), [points], 1, shift=4).view(bool)


def fine_detail(luma: np.ndarray) -> np.ndarray:
    """What shows the sync waves best. Each axis is damped apart, since an edge leaves one of them quiet."""
    detail, luma = np.zeros_like(luma), cv2.GaussianBlur(luma, (3, 3), 0.55)
    for kernel in (_CURVATURE, _CURVATURE.T):
        curvature = cv2.filter2D(luma, -1, kernel)
        detail += cv2.filter2D(
            curvature / (cv2.blur(curvature * curvature, (3, 3)) + _QUIET), -1, 1.5 * kernel
        )
    # This leaves the waves' band with the mean power, so that chance matches have a variance of 1.
    return cv2.GaussianBlur(detail, (3, 3), 0.5)


@dataclass(frozen=True)
class View:
    """`homography` takes the image's pixels to those of `luma`."""

    luma: np.ndarray
    homography: np.ndarray

    @classmethod
    def scaled(cls, pixels: np.ndarray, side: float) -> View:
        """The whole image, with `side` as the geometric mean of its sides."""
        factor = side / np.sqrt(pixels.shape[0] * pixels.shape[1])
        height, width = (max(1, round(length * factor)) for length in pixels.shape[:2])
        luma = grid.luma(pixels, (height, width))
        return cls(luma, between(Box.of(pixels).corners, Box.of(luma).corners))

    @cached_property
    def detail(self) -> np.ndarray:
        return fine_detail(self.luma)
