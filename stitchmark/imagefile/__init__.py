"""The one image reader and writer: change a file's pixels and keep the rest of it."""

from stitchmark.imagefile.file import (
    IMAGE_SUFFIXES,
    ImageFile,
    pixel_count,
    read_content,
    read_pixels,
    read_tags,
    stored_size,
)

__all__ = [
    "IMAGE_SUFFIXES",
    "ImageFile",
    "pixel_count",
    "read_content",
    "read_pixels",
    "read_tags",
    "stored_size",
]
