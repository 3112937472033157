"""Photoshop's resource blocks and the IPTC records inside them, without their previews."""

import struct

from stitchmark.imagefile.cleaning import Cleaning
from stitchmark.imagefile.removed import Removed

_IPTC = 0x0404
# Resolution, caption, copyright flag, URL, ICC profile, IPTC digest, and the (clipping) paths.
_KEPT = {0x03ED, 0x03F0, _IPTC, 0x040A, 0x040B, 0x040F, 0x0425, *range(0x07D0, 0x0BB8)}
# Thumbnails, and second copies of EXIF and XMP. The others are Photoshop's own settings.
_NAMED = {0x0409: Removed.PREVIEWS, 0x040C: Removed.PREVIEWS, 0x0422: Removed.OTHER, 0x0424: Removed.OTHER}
_IPTC_PREVIEW = (b"\x02\xc8", b"\x02\xc9", b"\x02\xca")


def clean_resources(block: bytes, cleaning: Cleaning) -> bytes:
    kept, start = [], 0
    while block.startswith(b"8BIM", start) and start + 12 <= len(block):
        code, name_length = struct.unpack_from(">HB", block, start + 4)
        size_at = start + 6 + (name_length + 2) // 2 * 2
        size = int.from_bytes(block[size_at : size_at + 4])
        data = block[size_at + 4 : size_at + 4 + size]
        if code in _KEPT:
            data = clean_iptc(data, cleaning) if code == _IPTC else data
            kept += [block[start:size_at], len(data).to_bytes(4), data, bytes(len(data) % 2)]
        cleaning.drops(_NAMED.get(code))
        start = size_at + 4 + size + size % 2
    return b"".join(kept)


def clean_iptc(records: bytes, cleaning: Cleaning) -> bytes:
    if records.startswith(b"8BIM"):  # Some programs wrap the records.
        return clean_resources(records, cleaning)
    kept, start = [], 0
    while records.startswith(b"\x1c", start):
        size, end = int.from_bytes(records[start + 3 : start + 5]), start + 5
        if size & 0x8000:  # A long record gives the length of its length.
            end += size & 0x7FFF
            size = int.from_bytes(records[start + 5 : end])
        if records[start + 1 : start + 3] in _IPTC_PREVIEW:
            cleaning.drops(Removed.PREVIEWS)
        else:
            kept.append(records[start : end + size])
        start = end + size
    return b"".join(kept)
