"""EXIF and TIFF tags, copied without the position, serial numbers and the places where previews hide.

Pillow's own `Exif` class is not used for writing: it guesses tags' types, and turns "©" into "??".
"""

import io
import struct
from collections.abc import Callable, Container

from PIL import TiffTags
from PIL.ExifTags import GPS, IFD, Base
from PIL.TiffImagePlugin import ImageFileDirectory_v2 as Directory

from stitchmark.imagefile import photoshop, xmp
from stitchmark.imagefile.cleaning import BASE64_PICTURE, Cleaning
from stitchmark.imagefile.removed import Removed

PREFIX = b"Exif\0\0"
_POINTERS = (IFD.Exif, IFD.GPSInfo, IFD.Interop)
_SUBDIRECTORIES = {None: (IFD.Exif, IFD.GPSInfo), IFD.Exif.value: (IFD.Interop,)}
C2PA = 52545
_STRIPS = (Base.StripOffsets, Base.StripByteCounts, Base.TileOffsets, Base.TileByteCounts)
_DROPPED: dict[int, Removed] = {
    **dict.fromkeys([*_STRIPS, Base.SubIFDs, Base.JpegIFOffset, Base.JpegIFByteCount], Removed.PREVIEWS),
    **dict.fromkeys([Base.MakerNote, Base.DNGPrivateData], Removed.MAKER_NOTES),
    # The last is Adobe Camera Raw's.
    **dict.fromkeys(
        [Base.BodySerialNumber, Base.LensSerialNumber, Base.CameraSerialNumber, 65001], Removed.SERIAL_NUMBERS
    ),
    # GeoTIFF's, which place a drone's picture on the map.
    **dict.fromkeys([33550, 33920, 33922, 34264, 34735, 34736, 34737, 50844], Removed.LOCATION),
    37724: Removed.LAYERS,
    C2PA: Removed.CREDENTIALS,
}
# Many cameras write a GPS directory without any of these.
_POSITION = {GPS.GPSLatitude, GPS.GPSLongitude, GPS.GPSAltitude, GPS.GPSDestLatitude, GPS.GPSAreaInformation}
_CLEANERS: dict[int, Callable[[bytes, Cleaning], bytes]] = {
    Base.XMLPacket: xmp.cleaned,
    Base.IPTCNAA: photoshop.clean_iptc,
    Base.ImageResources: photoshop.clean_resources,
}
_PADDING = 0xEA1C  # Room that Windows leaves for later edits.
_LONG_BUT_HARMLESS = {Base.InterColorProfile, Base.UserComment, *range(Base.XPTitle, Base.XPSubject + 1)}
_MAX_UNKNOWN_BYTES = 512
# The bytes of one value, by TIFF type.
_UNITS = {**dict(enumerate((1, 1, 2, 4, 8, 1, 1, 2, 4, 8, 4, 8, 4), 1)), 16: 8, 17: 8, 18: 8}


def orientation(block: bytes) -> int:
    tags = _first_directory(block.removeprefix(PREFIX))
    value = tags.get(Base.Orientation) if tags else None
    return value if isinstance(value, int) and 1 <= value <= 8 else 1


def cleaned(block: bytes, cleaning: Cleaning, orientation: int | None = None) -> bytes:
    """An EXIF block's first directory, without the prefix. The second directory is the thumbnail."""
    block = block.removeprefix(PREFIX)
    first = _first_directory(block)
    readable = bool(first)
    if first and first.next:
        cleaning.drops(Removed.PREVIEWS)
    tags = Directory(prefix=block[:2] if readable else b"II")
    if orientation is not None and (readable or orientation != 1):
        tags[Base.Orientation] = orientation
    return rebuild(block, tags, cleaning, skip=set(tags)) if readable or tags else b""


def rebuild(source: bytes, tags: Directory, cleaning: Cleaning, skip: Container[int] = ()) -> bytes:
    """A TIFF header and `tags`, joined by the tags of the TIFF structure `source`."""
    order = "<" if tags.prefix == b"II" else ">"
    out = bytearray(8)
    first = _copy(source, _first_directory(source) or Directory(), tags, out, cleaning, skip)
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


def _copy(
    source: bytes, old: Directory, new: Directory, out: bytearray, cleaning: Cleaning, skip: Container[int]
) -> int:
    """Append `new`, filled from `old`, to `out`, and return its offset."""
    # Text and records are taken as stored: IPTC, for one, is often declared as an array of numbers.
    for tag, stored in _as_stored(source, old).items():
        kind = old.tagtype[tag]
        value: object
        if tag in skip or tag == _PADDING or cleaning.drops(_DROPPED.get(tag)):
            continue
        if tag in _SUBDIRECTORIES.get(old.group, ()) and isinstance(old[tag], int):
            child = load(source, max(old[tag], 0), tag)
            if tag == IFD.GPSInfo and not cleaning.keep_location:
                cleaning.drops(Removed.LOCATION if _POSITION.intersection(child) else None)
                continue
            value = _copy(source, child, Directory(prefix=new.prefix, group=tag), out, cleaning, ())
            kind = TiffTags.LONG
        elif tag in _CLEANERS:
            value, kind = _CLEANERS[tag](stored, cleaning), TiffTags.UNDEFINED
        elif kind == TiffTags.IFD or tag in _POINTERS or _may_be_picture(tag, kind, stored):
            cleaning.drops(Removed.OTHER)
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
    return (opaque and len(stored) > _MAX_UNKNOWN_BYTES) or bool(BASE64_PICTURE.search(stored))
