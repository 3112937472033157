"""What follows a JPEG's main picture. An HDR gain map is written back, and the rest is named."""

import struct
from contextlib import suppress
from dataclasses import dataclass

from PIL.TiffImagePlugin import ImageFileDirectory_v2 as Directory

from stitchmark.imagefile import exif, xmp
from stitchmark.imagefile.cleaning import Cleaning
from stitchmark.imagefile.jpeg_segments import APP0, APP1, APP2, END, START, JpegStream, Segment
from stitchmark.imagefile.removed import Removed

ISO_GAIN_MAP = b"urn:iso:std:iso:ts:21496:-1\0"
# The index of a file's pictures (CIPA DC-007). An entry is a picture's type, size and place.
INDEX = b"MPF\0"
_VERSION, _COUNT, _ENTRIES = 0xB000, 0xB001, 0xB002
_PRIMARY, _THUMBNAIL = 0x03, 0x01
_MAX_FRAMES = 1000


@dataclass(frozen=True)
class GainMap:
    """A second JPEG that says how much brighter each part of the picture is on an HDR screen."""

    content: bytes
    in_xmp: bool

    def index(self, before: int, after: int) -> Segment:
        """The segment that leads to this map, with so many bytes of the main picture around it."""
        length = len(self._index(0, 0).encoded())
        # Places count from the index's own TIFF header.
        return self._index(before + length + after, length - 4 - len(INDEX) + after)

    def _index(self, main_bytes: int, place: int) -> Segment:
        tags = Directory(prefix=b"MM")
        tags[_VERSION], tags[_COUNT] = b"0100", 2
        tags[_ENTRIES] = struct.pack(">8L", _PRIMARY << 16, main_bytes, 0, 0, 0, len(self.content), place, 0)
        return Segment(APP2, INDEX + b"MM\0*\0\0\0\x08" + tags.tobytes(8))


def gain_map_of(content: bytes, main: JpegStream, cleaning: Cleaning) -> GainMap | None:
    """The gain map to write back, if any. `cleaning` is told of all else that follows `main`."""
    kept, place, types = None, main.end, _types(main)
    for number in range(1, _MAX_FRAMES):
        start = content.find(START + b"\xff", place, place + 4096)
        if start < 0 or content[place:start].strip(b"\0\xff"):
            break
        try:
            frame = JpegStream.parse(content, start)
        except EOFError, ValueError:
            break
        place, packet = frame.end, b"".join(frame.payloads(APP1, xmp.JPEG_PREFIX))
        # Older iPhones keep the map's scale in their maker notes, without which it cannot be shown.
        usable = frame.payloads(APP2, ISO_GAIN_MAP) or b"GainMapMax" in packet or b"GainMapHeadroom" in packet
        if usable and kept is None:
            kept = GainMap(_cleaned(frame, cleaning), xmp.GAIN_MAP.encode() in packet)
        elif b"gainmap" in packet.lower() or (number == 1 and _announces(main, xmp.GAIN_MAP.encode())):
            cleaning.drops(Removed.GAIN_MAP)
        elif b"depth" in packet.lower() or _announces(main, b'Semantic="Depth"'):
            cleaning.drops(Removed.DEPTH_MAP)
        else:
            cleaning.drops(Removed.PREVIEWS if types.get(number) == _THUMBNAIL else Removed.FURTHER_FRAMES)
    rest = content[place:].strip(b"\0\xff \r\n")
    found = {
        kind
        for sign, kind in ((b"ftyp", Removed.MOTION_VIDEO), (b"DepthMap", Removed.DEPTH_MAP))
        if sign in rest
    }
    cleaning.removed |= found or ({Removed.OTHER} if rest else set())
    return kept


def _announces(main: JpegStream, words: bytes) -> bool:
    return any(words in packet for packet in main.payloads(APP1, xmp.JPEG_PREFIX))


def _types(main: JpegStream) -> dict[int, int]:
    for block in main.payloads(APP2, INDEX):
        with suppress(SyntaxError, struct.error, KeyError, TypeError):
            entries = struct.iter_unpack(
                ("<" if block[:2] == b"II" else ">") + "4L", exif.load(block)[_ENTRIES]
            )
            return {number: entry[0] >> 16 & 0xFF for number, entry in enumerate(entries)}
    return {}


def _cleaned(frame: JpegStream, cleaning: Cleaning) -> bytes:
    """The map's own coded data, with only the segments that say how to apply it."""
    kept = []
    for marker, data in frame.metadata:
        if marker == APP1 and data.startswith(xmp.JPEG_PREFIX):
            packet = xmp.cleaned(data.removeprefix(xmp.JPEG_PREFIX), cleaning, of_gain_map=True)
            kept.append(Segment(marker, xmp.JPEG_PREFIX + packet))
        elif marker == APP0 and data.startswith(b"JFIF\0"):
            kept.append(Segment(marker, data[:12] + b"\0\0"))
        elif marker == APP2 and data.startswith((ISO_GAIN_MAP, b"ICC_PROFILE\0")):
            kept.append(Segment(marker, data))
    return b"".join([START, *(segment.encoded() for segment in kept), frame.coded, END])
