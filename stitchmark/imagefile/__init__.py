"""The one image reader and writer: change a file's pixels and keep the rest of it."""

from stitchmark.imagefile.file import (
    IMAGE_SUFFIXES,
    MAX_FILE_BYTES,
    ImageFile,
    pixel_count,
    read_content,
    read_pixels,
    read_rgb_profile,
    read_tags,
    stored_size,
    suffixes_of,
)
from stitchmark.imagefile.removed import Removed

__all__ = [
    "IMAGE_SUFFIXES",
    "MAX_FILE_BYTES",
    "ImageFile",
    "Removed",
    "pixel_count",
    "read_content",
    "read_pixels",
    "read_rgb_profile",
    "read_tags",
    "stored_size",
    "suffixes_of",
]
