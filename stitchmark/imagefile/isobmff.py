"""What a HEIC or AVIF file holds besides its picture. The libraries that write them keep none of it."""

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


def _boxes(content: bytes) -> Iterator[tuple[bytes, memoryview]]:
    start = 0
    while start + 8 <= len(content):
        size, header = int.from_bytes(content[start : start + 4]), 8
        if size == 1:
            size, header = int.from_bytes(content[start + 8 : start + 16]), 16
        end = start + max(size, header) if size else len(content)
        yield content[start + 4 : start + 8], memoryview(content)[start + header : end]
        start = end
