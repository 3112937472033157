"""The names of what a saved copy leaves out."""

from collections.abc import Collection
from enum import StrEnum


class Removed(StrEnum):
    """A part of the original file that its copy does not have. Each value reads as plain words."""

    LOCATION = "location"
    SERIAL_NUMBERS = "serial numbers"
    CREDENTIALS = "Content Credentials"
    DEPTH_MAP = "depth map"
    GAIN_MAP = "HDR gain map"
    MOTION_VIDEO = "motion video"
    FURTHER_FRAMES = "further frames"
    PREVIEWS = "previews"
    MAKER_NOTES = "maker notes"
    LAYERS = "Photoshop layers"
    OTHER = "other embedded data"


def in_order(kinds: Collection[Removed]) -> tuple[Removed, ...]:
    return tuple(kind for kind in Removed if kind in kinds)
