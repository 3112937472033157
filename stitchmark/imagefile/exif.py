"""EXIF and TIFF tags, copied without the places where previews hide.

Pillow's own `Exif` class is not used for writing: it guesses tags' types, and turns "©" into "??".
"""

import io
import struct
from collections.abc import Callable, Container

from PIL import TiffTags
from PIL.ExifTags import IFD, Base
from PIL.TiffImagePlugin import ImageFileDirectory_v2 as Directory

from stitchmark.imagefile import photoshop, xmp

PREFIX = b"Exif\0\0"
_POINTERS = (IFD.Exif, IFD.GPSInfo, IFD.Interop)
_SUBDIRECTORIES = {None: (IFD.Exif, IFD.GPSInfo), IFD.Exif.value: (IFD.Interop,)}
_PICTURES = {
    *(Base.StripOffsets, Base.StripByteCounts, Base.TileOffsets, Base.TileByteCounts, Base.SubIFDs),
    *(Base.JpegIFOffset, Base.JpegIFByteCount, Base.MakerNote, Base.DNGPrivateData),
    37724,  # Photoshop's layers.
}
_CLEANERS: dict[int, Callable[[bytes], bytes]] = {
    Base.XMLPacket: xmp.without_previews,
    Base.IPTCNAA: photoshop.clean_iptc,
    Base.ImageResources: photoshop.clean_resources,
}
_LONG_BUT_HARMLESS = {Base.InterColorProfile, Base.UserComment, *range(Base.XPTitle, Base.XPSubject + 1)}
_MAX_UNKNOWN_BYTES = 512
# The bytes of one value, by TIFF type.
_UNITS = {**dict(enumerate((1, 1, 2, 4, 8, 1, 1, 2, 4, 8, 4, 8, 4), 1)), 16: 8, 17: 8, 18: 8}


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
    except SyntaxError, struct.error:  # No EXIF, or none that any viewer could read.
        return None


def _copy(source: bytes, old: Directory, new: Directory, out: bytearray, skip: Container[int]) -> int:
    """Append `new`, filled from `old`, to `out`, and return its offset."""
    # Text and records are taken as stored: IPTC, for one, is often declared as an array of numbers.
    for tag, stored in _as_stored(source, old).items():
        kind = old.tagtype[tag]
        value: object
        if tag in _PICTURES or tag in skip:
            continue
        if tag in _SUBDIRECTORIES.get(old.group, ()) and isinstance(old[tag], int):
            child = Directory(prefix=new.prefix, group=tag)
            value, kind = _copy(source, load(source, max(old[tag], 0), tag), child, out, ()), TiffTags.LONG
        elif tag in _CLEANERS:
            value, kind = _CLEANERS[tag](stored), TiffTags.UNDEFINED
        elif kind == TiffTags.IFD or tag in _POINTERS or _may_be_picture(tag, kind, stored):
            continue
        else:
            value = stored.removesuffix(b"\0") if kind == TiffTags.ASCII else old[tag]
        if value != b"":
            new.tagtype[tag] = kind
            new[tag] = value
    offset = len(out)
    out += new.tobytes(offset)
    return offset


def _as_stored(source: bytes, tags: Directory) -> dict[int, bytes]:
    """Each tag's own bytes, which Pillow has no public way to give."""
    if not tags:
        return {}
    order = "<" if tags.prefix == b"II" else ">"
    count, word = ("Q", "Q") if b"+" in source[2:4] else ("H", "L")
    entry = struct.Struct(f"{order}HH{word}{struct.calcsize(order + word)}s")
    start = (tags.offset or 0) + struct.calcsize(order + count)
    entries = min(
        struct.unpack_from(order + count, source, tags.offset or 0)[0], (len(source) - start) // entry.size
    )
    found: dict[int, bytes] = {}
    for tag, kind, length, field in entry.iter_unpack(source[start : start + entries * entry.size]):
        size, [place] = length * _UNITS.get(kind, 0), struct.unpack(order + word, field)
        stored = field[:size] if size <= len(field) else source[place : place + size]
        if tag in tags and tags.tagtype[tag] == kind and len(stored) == size:
            found.setdefault(tag, stored)
    return found


def _may_be_picture(tag: int, kind: int, stored: bytes) -> bool:
    opaque = kind in (TiffTags.BYTE, TiffTags.UNDEFINED) and tag not in _LONG_BUT_HARMLESS
    return (opaque and len(stored) > _MAX_UNKNOWN_BYTES) or bool(xmp.BASE64_PICTURE.search(stored))
