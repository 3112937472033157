"""Photoshop's resource blocks and the IPTC records inside them, without their previews."""

import struct

_IPTC = 0x0404
# Resolution, caption, copyright flag, URL, ICC profile, IPTC digest, and the (clipping) paths.
_KEPT = {0x03ED, 0x03F0, _IPTC, 0x040A, 0x040B, 0x040F, 0x0425, *range(0x07D0, 0x0BB8)}
_IPTC_PREVIEW = (b"\x02\xc8", b"\x02\xc9", b"\x02\xca")


def clean_resources(block: bytes) -> bytes:
    kept, start = [], 0
    while block.startswith(b"8BIM", start) and start + 12 <= len(block):
        code, name_length = struct.unpack_from(">HB", block, start + 4)
        size_at = start + 6 + (name_length + 2) // 2 * 2
        size = int.from_bytes(block[size_at : size_at + 4])
        data = block[size_at + 4 : size_at + 4 + size]
        if code in _KEPT:
            data = clean_iptc(data) if code == _IPTC else data
            kept += [block[start:size_at], len(data).to_bytes(4), data, bytes(len(data) % 2)]
        start = size_at + 4 + size + size % 2
    return b"".join(kept)


def clean_iptc(records: bytes) -> bytes:
    if records.startswith(b"8BIM"):  # Some programs wrap the records.
        return clean_resources(records)
    kept, start = [], 0
    while records.startswith(b"\x1c", start):
        size, end = int.from_bytes(records[start + 3 : start + 5]), start + 5
        if size & 0x8000:  # A long record gives the length of its length.
            end += size & 0x7FFF
            size = int.from_bytes(records[start + 5 : end])
        if records[start + 1 : start + 3] not in _IPTC_PREVIEW:
            kept.append(records[start : end + size])
        start = end + size
    return b"".join(kept)
