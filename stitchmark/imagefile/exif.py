"""EXIF and TIFF tags, copied without the places where previews hide.

Pillow's own `Exif` class is not used for writing: it guesses tags' types, and turns "©" into "??".
"""

import io
import struct
from collections.abc import Container
from typing import Any

from PIL import TiffTags
from PIL.ExifTags import IFD, Base
from PIL.TiffImagePlugin import ImageFileDirectory_v2 as Directory

from stitchmark.imagefile import photoshop, xmp

PREFIX = b"Exif\0\0"
_SUBDIRECTORIES = (IFD.Exif, IFD.GPSInfo, IFD.Interop)
_PICTURES = {
    *(Base.StripOffsets, Base.StripByteCounts, Base.TileOffsets, Base.TileByteCounts, Base.SubIFDs),
    *(Base.JpegIFOffset, Base.JpegIFByteCount, Base.MakerNote, Base.DNGPrivateData),
    37724,  # Photoshop's layers.
}
_CLEANERS = {
    Base.XMLPacket: xmp.without_previews,
    Base.IPTCNAA: photoshop.clean_iptc,
    Base.ImageResources: photoshop.clean_resources,
}
_LONG_BUT_HARMLESS = {Base.InterColorProfile, Base.UserComment, *range(Base.XPTitle, Base.XPSubject + 1)}
_MAX_UNKNOWN_BYTES = 512


def orientation(block: bytes) -> int:
    tags = _first_directory(block.removeprefix(PREFIX))
    value = tags.get(Base.Orientation) if tags else None
    return value if isinstance(value, int) and 1 <= value <= 8 else 1


def without_previews(block: bytes, orientation: int | None = None) -> bytes:
    """An EXIF block's first directory, without the prefix. The second directory is the thumbnail."""
    block = block.removeprefix(PREFIX)
    readable = bool(_first_directory(block))
    tags = Directory(prefix=block[:2] if readable else b"II")
    if orientation is not None and (readable or orientation != 1):
        tags[Base.Orientation] = orientation
    return rebuild(block, tags, skip=set(tags)) if readable or tags else b""


def rebuild(source: bytes, tags: Directory, skip: Container[int] = ()) -> bytes:
    """A TIFF header and `tags`, joined by the tags of the TIFF structure `source`."""
    order = "<" if tags.prefix == b"II" else ">"
    out = bytearray(8)
    first = _copy(source, _first_directory(source) or Directory(), tags, out, skip)
    out[:8] = tags.prefix + struct.pack(order + "HL", 42, first)
    return bytes(out)


def load(source: bytes, offset: int | None = None, group: int | None = None) -> Directory:
    """One directory of a TIFF structure, by default the first."""
    tags = Directory(source[: 16 if b"+" in source[2:4] else 8], group=group)
    file = io.BytesIO(source)
    file.seek(tags.next if offset is None else offset)
    tags.load(file)
    return tags


def _first_directory(source: bytes) -> Directory | None:
    try:
        return load(source)
    except (SyntaxError, struct.error):  # No EXIF, or none that any viewer could read.
        return None


def _copy(source: bytes, old: Directory, new: Directory, out: bytearray, skip: Container[int]) -> int:
    """Append `new`, filled from `old`, to `out`, and return its offset."""
    for tag in old:
        if tag in _PICTURES or tag in skip:
            continue
        value, kind = old[tag], old.tagtype[tag]
        if tag in _SUBDIRECTORIES:
            if not isinstance(value, int) or old.group in (tag, IFD.GPSInfo, IFD.Interop):
                continue
            child = Directory(prefix=new.prefix, group=tag)
            value, kind = _copy(source, load(source, value, tag), child, out, ()), TiffTags.LONG
        elif tag in _CLEANERS:
            value, kind = _CLEANERS[Base(tag)](_as_bytes(value, old.prefix)), TiffTags.UNDEFINED
        elif kind == TiffTags.ASCII:
            value = _as_bytes(value, old.prefix)
        elif kind == TiffTags.IFD or _may_be_picture(tag, value):
            continue
        new.tagtype[tag] = kind
        new[tag] = value
    offset = len(out)
    out += new.tobytes(offset)
    return offset


def _as_bytes(value: Any, prefix: bytes) -> bytes:
    """A value as it was stored. IPTC records are often declared as an array of 32-bit numbers."""
    return b"".join(
        part.encode("latin-1")
        if isinstance(part, str)
        else part.to_bytes(4, "little" if prefix == b"II" else "big")
        if isinstance(part, int)
        else bytes(part)
        for part in (value if isinstance(value, tuple) else (value,))
    )


def _may_be_picture(tag: int, value: Any) -> bool:
    first = value[0] if isinstance(value, tuple) and value else value
    return isinstance(first, bytes) and len(first) > _MAX_UNKNOWN_BYTES and tag not in _LONG_BUT_HARMLESS
