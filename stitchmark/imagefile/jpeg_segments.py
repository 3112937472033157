"""A JPEG stream taken apart: its metadata segments, its coded picture, and whatever follows them."""

import hashlib
import re
import struct
from dataclasses import dataclass
from typing import NamedTuple

import imagecodecs
import numpy as np

START, END = b"\xff\xd8", b"\xff\xd9"
APP0, APP1, APP2, APP11, APP12, APP13, COMMENT = 0xE0, 0xE1, 0xE2, 0xEB, 0xEC, 0xED, 0xFE
MAX_SEGMENT = 65533
_SCAN = 0xDA
_FRAMES = {*range(0xC0, 0xD0)} - {0xC4, 0xC8, 0xCC}
_PROGRESSIVE = (0xC2, 0xC6, 0xCA, 0xCE)
# Not a stuffed zero, a restart marker or padding.
_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd7\xff]")
# Coded data for a decoder that runs off the end, whichever restart marker it waits for.
_FILLER = b"".join(
    hashlib.sha512(bytes([n])).digest().replace(b"\xff", b"") + bytes([0xFF, 0xD0 + n % 8]) for n in range(9)
)
# A download that stopped early may end in zeros, and those decode as picture too.
_ZERO_PADDING = bytes(16)


class Segment(NamedTuple):
    marker: int
    data: bytes

    def encoded(self) -> bytes:
        return bytes([0xFF, self.marker]) + (len(self.data) + 2).to_bytes(2) + self.data


@dataclass(frozen=True)
class JpegStream:
    """One picture.

    Attributes:
        metadata: The application segments and comments, except Adobe's, which says how colours are coded.
        header: The other segments up to the first scan's coded data.
        coded: Those and all scans, with no marker for the start or the end.
        end: Where the picture ends in the file.
        terminated: Whether it has its end marker.
    """

    metadata: list[Segment]
    header: list[Segment]
    coded: bytes
    end: int
    terminated: bool

    @classmethod
    def parse(cls, content: bytes, start: int = 0) -> JpegStream:
        """Raises `EOFError` if a scan is missing."""
        metadata: list[Segment] = []
        header: list[Segment] = []
        coded: list[memoryview] = []
        view, place = memoryview(content), start + 2
        missing: set[tuple[int, int]] | None = None  # Coefficients of each channel that no scan has finished.
        progressive = scanned = False
        while found := _MARKER.search(content, place):
            if found[0] == END:
                if not scanned:
                    break
                return cls(metadata, header, b"".join(coded), found.end(), True)
            place = found.end() + max(2, int.from_bytes(content[found.end() : found.end() + 2]))
            segment = marker, data = Segment(found[0][1], content[found.end() + 2 : place])
            if place > len(content):
                break
            if (marker == COMMENT or marker & 0xF0 == APP0) and not data.startswith(b"Adobe\0"):
                metadata.append(segment)
                continue
            if not scanned:
                header.append(segment)
            if marker in _FRAMES:
                missing = {(channel, index) for channel in data[6::3] for index in range(64)}
                progressive = marker in _PROGRESSIVE
            elif marker == _SCAN and missing is not None:
                first, last, bits = data[-3:] if progressive else (0, 63, 0)
                if not bits & 0x0F:
                    missing -= {(c, index) for c in data[1:-3:2] for index in range(first, last + 1)}
                after = _MARKER.search(content, place)
                scanned, place = True, after.start() if after else len(content)
            coded.append(view[found.start() : place])
            if scanned and not missing and not content.startswith(END, place):
                return cls(metadata, header, b"".join(coded), place, False)
        raise EOFError("it ends before its picture does")

    @property
    def frame(self) -> Segment:
        return next(segment for segment in self.header if segment.marker in _FRAMES)

    @property
    def size(self) -> tuple[int, int]:
        height, width = struct.unpack_from(">HH", self.frame.data, 1)
        return width, height

    def payloads(self, marker: int, prefix: bytes) -> list[bytes]:
        """The rest of each metadata segment of this kind."""
        return [data[len(prefix) :] for m, data in self.metadata if m == marker and data.startswith(prefix)]

    def decode(self) -> np.ndarray:
        """Grey, RGB, or CMYK as Adobe stores it. Raises `EOFError` if the last scan is cut short."""
        space = {1: "GRAY", 3: "RGB", 4: "CMYK"}[self.frame.data[5]]
        # JFIF's presence tells a decoder that three channels are not plain RGB.
        head = START + b"".join(
            Segment(APP0, b"JFIF\0" + d).encoded() for d in self.payloads(APP0, b"JFIF\0")
        )
        values = imagecodecs.jpeg8_decode(head + self.coded + END, outcolorspace=space)
        if not self.terminated:
            # A decoder makes up what is missing without a word. With nothing missing, it reads no filler.
            coded = self.coded.rstrip(b"\0") if self.coded.endswith(_ZERO_PADDING) else self.coded
            coded += b"\0" if coded.endswith(b"\xff") else b""  # Or the filler would make it a marker.
            if not np.array_equal(
                values, imagecodecs.jpeg8_decode(head + coded + _FILLER + END, outcolorspace=space)
            ):
                raise EOFError("it ends before its picture does")
        return values
