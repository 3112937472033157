"""The owner's verdict on one image, and each mark behind it."""

from dataclasses import dataclass

import numpy as np

THRESHOLD = 1e-6
# Below this, many marked copies are missed, so a miss says nothing.
TELLING_SIDE = 200

# (x, y) in the suspect's pixels, from its top left corner.
type Point = tuple[float, float]
type Polygon = tuple[Point, ...]


@dataclass(frozen=True)
class Mark:
    """One mark in an image. Points are (x, y) in the image's pixels, from its top left corner.

    Attributes:
        message: The number that it carries, or None if there is none or it is not certain.
        p_value: At most this share of secrets would score so high on an image that they did not mark.
        corners: Four points around the marked part, clockwise.
        outline: The marked part's edge. For a rectangle these are the corners; for a cut-out, more points.
        key: The fingerprint of the key that made it.
        score: The match, in standard deviations.
        version: The mark's format. Version 1 is not bound to its picture, so it may have been copied there.
        replaced: The outline of each part where the picture is no longer the one that was marked.
    """

    message: int | None
    p_value: float
    corners: Polygon
    outline: Polygon
    key: str
    score: float
    version: int
    replaced: tuple[Polygon, ...] = ()


@dataclass(frozen=True)
class Finding:
    """What `find_mark` saw in one image. It is true when a mark was found.

    Attributes:
        found: The image holds a picture, or a part of one, that the secret marked.
        p_value: At most this share of secrets would score so high on an image that they did not mark.
        message: The number that the marks carry. None if there is none, if it is not certain, or if two marks
            carry different ones: `marks` then has each.
        too_small: Not found, but the image is too small to tell whether it was marked.
        key: The fingerprint of the key that made the strongest mark.
        score: The best match, in standard deviations.
        transplanted: Not found: the mark is there, but it was made for another picture.
        too_damaged: Not found, but the image is too blurred, noisy or compressed to tell.
        bound: Found by a mark that fits the picture where it lies. False if all marks are of version 1,
            which cannot show whose picture it is.
        marks: Every mark that was found, strongest first.
        transplants: Every mark that was made for another picture. These are no evidence against the image.
        threshold: The p-value that a mark had to be under.
    """

    found: bool
    p_value: float
    message: int | None = None
    too_small: bool = False
    key: str | None = None
    score: float = 0.0
    transplanted: bool = False
    too_damaged: bool = False
    bound: bool = False
    marks: tuple[Mark, ...] = ()
    transplants: tuple[Mark, ...] = ()
    threshold: float = THRESHOLD

    def __bool__(self) -> bool:
        return self.found


def is_too_small(pixels: np.ndarray) -> bool:
    return pixels.shape[0] * pixels.shape[1] < TELLING_SIDE**2
