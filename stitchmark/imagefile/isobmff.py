"""The boxes of a HEIC or AVIF file."""

import struct
from collections.abc import Iterator

from stitchmark.imagefile.removed import Removed

_C2PA = bytes.fromhex("d8fec3d61b0e483c92975828877ec481")
_PLAIN = (b"ftyp", b"meta", b"mdat", b"free", b"skip")
# How the `meta` box names the items and the auxiliary pictures.
_SIGNS = {
    Removed.PREVIEWS: (b"thmb",),
    Removed.GAIN_MAP: (b"tmap", b"hdrgainmap"),
    Removed.DEPTH_MAP: (b"urn:mpeg:hevc:2015:auxid:2", b"auxiliary:depth"),
    Removed.OTHER: (b"matte\0", b"uri "),
}


def extras(content: bytes) -> set[Removed]:
    """What the file holds besides its picture. The libraries that write it keep none of this."""
    found = set()
    for name, data in _boxes(content):
        if name == b"meta":
            found |= {kind for kind, signs in _SIGNS.items() if any(sign in bytes(data) for sign in signs)}
        elif name == b"uuid" and data[:16] == _C2PA:
            found.add(Removed.CREDENTIALS)
        elif name in (b"mpvd", b"moov") or (name == b"sefd" and b"MotionPhoto" in bytes(data)):
            found.add(Removed.MOTION_VIDEO)
        elif name not in _PLAIN:
            found.add(Removed.OTHER)
    return found


def without_base_offsets(content: bytes) -> bytes:
    """The same file, with each item's place given as one number.

    libheif gives a tiled picture's places as a base and an offset, which the C2PA library cannot move.
    """
    start = 0
    for name, meta in _boxes(content):
        end = start + 8 + len(meta)
        if name == b"meta":
            children = [(child, bytes(data)) for child, data in _boxes(bytes(meta[4:]))]
            body = b"".join(
                _box(child, _summed(data) if child == b"iloc" else data) for child, data in children
            )
            shorter = _box(name, bytes(meta[:4]) + body)
            # Padding keeps all later bytes where they were.
            if (spare := end - start - len(shorter)) >= 8:
                return content[:start] + shorter + _box(b"free", bytes(spare - 8)) + content[end:]
        start = end
    return content


def _summed(places: bytes) -> bytes:
    """An `iloc` box of version 1 with 4-byte numbers and one extent an item. Any other stays as it is."""
    item = struct.Struct(">6sLHLL")
    if places[:6] != b"\1\0\0\0\x44\x40" or len(places) != 8 + item.size * int.from_bytes(places[6:8]):
        return places
    items = (
        struct.pack(">6sHLL", head, extents, base + offset, length)
        for head, base, extents, offset, length in item.iter_unpack(places[8:])
    )
    return places[:5] + b"\0" + places[6:8] + b"".join(items)


def _box(name: bytes, data: bytes) -> bytes:
    return (8 + len(data)).to_bytes(4) + name + data


def _boxes(content: bytes) -> Iterator[tuple[bytes, memoryview]]:
    start = 0
    while start + 8 <= len(content):
        size, header = int.from_bytes(content[start : start + 4]), 8
        if size == 1:
            size, header = int.from_bytes(content[start + 8 : start + 16]), 16
        end = start + max(size, header) if size else len(content)
        yield content[start + 4 : start + 8], memoryview(content)[start + header : end]
        start = end
