"""JPEG, written back with its own quantisation tables and subsampling. Of an MPO, the first frame."""

import hashlib
import io
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import PIL.Image
from PIL.JpegImagePlugin import JpegImageFile, get_sampling

from stitchmark.errors import InputError
from stitchmark.imagefile import exif, photoshop, xmp
from stitchmark.imagefile.cleaning import Cleaning
from stitchmark.imagefile.codec import Codec
from stitchmark.imagefile.jpeg_segments import (
    APP0,
    APP1,
    APP2,
    APP11,
    APP12,
    APP13,
    COMMENT,
    END,
    MAX_SEGMENT,
    START,
    JpegStream,
    Segment,
)
from stitchmark.imagefile.jpeg_trailer import INDEX, ISO_GAIN_MAP, gain_map_of
from stitchmark.imagefile.removed import Removed
from stitchmark.pixels import Samples

_EXTENDED_XMP = b"http://ns.adobe.com/xmp/extension/\0"
# Before each part of it: the digest of the whole, the whole's length, and the part's place.
_EXTENDED_HEADER = 32 + 4 + 4
_PHOTOSHOP = b"Photoshop 3.0\0"
# For each boost: what the quantisation steps are divided by, and the largest step.
_BOOSTS = ((1, 255), (2, 16), (4, 6), (8, 2))
# Optimised and progressive coding save a few percent, but hold every coefficient in memory.
_MAX_OPTIMISED_PIXELS = 30_000_000


class Jpeg(Codec):
    format = "JPEG"
    lossy = True

    def __init__(self, content: bytes) -> None:
        self._content = content
        self._stream = stream = JpegStream.parse(content)
        self._header = _pillow_header(stream)
        self.size = stream.size
        self._exif = b"".join(stream.payloads(APP1, exif.PREFIX))
        self.orientation = exif.orientation(self._exif)
        self._packets = stream.payloads(APP1, xmp.JPEG_PREFIX)
        self.xmp = self._packets[0] if self._packets else b""
        self.has_credentials = any(b"c2pa" in box for box in stream.payloads(APP11, b"JP"))

    def read(self) -> Samples:
        values = self._stream.decode()
        return (
            Samples(np.invert(values, out=values), 4) if self._header.mode == "CMYK" else Samples.of(values)
        )

    def whole_xmp(self, cleaning: Cleaning) -> bytes:
        parts = sorted(set(self._stream.payloads(APP1, _EXTENDED_XMP)))
        extended = b"".join(part[_EXTENDED_HEADER:] for part in parts)
        return xmp.merged(self.xmp, [*self._packets[1:], *filter(None, [extended])], cleaning)

    def icc_profile(self) -> bytes:
        return b"".join(part[2:] for part in sorted(self._stream.payloads(APP2, b"ICC_PROFILE\0")))

    def write(self, samples: Samples, packet: bytes, boost: int, cleaning: Cleaning) -> bytes:
        header = self._header
        tables = np.array([header.quantization[layer[3]] for layer in header.layer])
        if header.mode == "CMYK":
            tables[:] = tables[0]  # The others may be meant for chroma, but we write plain inks.
        divisor, largest = _BOOSTS[boost]
        tables = np.clip(-(-tables // divisor), 1, largest)
        same_resolution = len({layer[1:3] for layer in header.layer}) == 1
        subsampling = 0 if same_resolution else get_sampling(header)
        encode = partial(_encode, samples.to_pil(), qtables=tables.tolist(), subsampling=subsampling)
        optimise = self.size[0] * self.size[1] <= _MAX_OPTIMISED_PIXELS
        try:
            coded = encode(optimize=optimise, progressive=optimise and "progressive" in header.info)
        except OSError:  # Pillow's buffer for these modes has 2 bytes a pixel, which fine noise overflows.
            coded = encode()
        if coded[:2] == b"\xff\xe0":  # Pillow's JFIF header gives way to the original's.
            coded = coded[2 + int.from_bytes(coded[2:4]) :]
        return self._assemble(coded, packet, cleaning)

    def rewrap(self, packet: bytes, cleaning: Cleaning) -> bytes:
        return self._assemble(self._stream.coded + END, packet, cleaning)

    def _assemble(self, coded: bytes | memoryview, packet: bytes, cleaning: Cleaning) -> bytes:
        gain_map = gain_map_of(self._content, self._stream, cleaning)
        if gain_map and gain_map.in_xmp:
            packet = xmp.with_gain_map(packet, len(gain_map.content))
        head = START + b"".join(s.encoded() for s in self._metadata(packet, cleaning, bool(gain_map)))
        if gain_map is None:
            return b"".join([head, coded])
        return b"".join([head, gain_map.index(len(head), len(coded)).encoded(), coded, gain_map.content])

    def _metadata(self, packet: bytes, cleaning: Cleaning, has_gain_map: bool) -> Iterator[Segment]:
        """Only segments of known kinds: makers' own ones hold previews, positions and serial numbers."""
        for data in self._stream.payloads(APP0, b"JFIF\0"):
            if len(data) >= 7:
                cleaning.drops(Removed.PREVIEWS if any(data[7:9]) else None)
                yield Segment(APP0, b"JFIF\0" + data[:7] + b"\0\0")  # A thumbnail of 0×0.
        if tags := exif.cleaned(self._exif, cleaning):
            if len(exif.PREFIX + tags) > MAX_SEGMENT:
                raise InputError(
                    f"A JPEG holds up to {MAX_SEGMENT} bytes of EXIF, but this one would need {len(tags)}. "
                    "Export it with less metadata."
                )
            yield Segment(APP1, exif.PREFIX + tags)
        yield from _xmp_segments(packet)
        rebuilt = (b"JFIF\0", exif.PREFIX, xmp.JPEG_PREFIX, _EXTENDED_XMP, _PHOTOSHOP, INDEX)
        for segment in self._stream.metadata:
            marker, data = segment
            if marker == APP2 and data.startswith(ISO_GAIN_MAP):
                if has_gain_map:
                    yield segment
            # Ducky is Save for Web's copyright field.
            elif marker == COMMENT or (
                marker in (APP2, APP12) and data.startswith((b"ICC_PROFILE\0", b"Ducky"))
            ):
                yield segment
            elif data.startswith((b"JFXX\0", b"FPXR\0")):
                cleaning.drops(Removed.PREVIEWS)
            elif data.strip(b"\0") and not data.startswith(rebuilt):
                cleaning.drops(None if marker == APP11 and self.has_credentials else Removed.OTHER)
        resources = photoshop.clean_resources(b"".join(self._stream.payloads(APP13, _PHOTOSHOP)), cleaning)
        room = MAX_SEGMENT - len(_PHOTOSHOP)
        for start in range(0, len(resources), room):
            yield Segment(APP13, _PHOTOSHOP + resources[start : start + room])


def _pillow_header(stream: JpegStream) -> JpegImageFile:
    """The tables and the sampling. Pillow is shown one pixel, since its limit on size is below ours."""
    frame = stream.frame
    tiny = frame._replace(data=frame.data[:1] + b"\0\1\0\1" + frame.data[5:])
    return JpegImageFile(
        io.BytesIO(START + b"".join((tiny if s is frame else s).encoded() for s in stream.header))
    )


def _xmp_segments(packet: bytes) -> Iterator[Segment]:
    """What does not fit in one segment goes into extended XMP, which is named by its MD5 digest."""
    room = MAX_SEGMENT - len(xmp.JPEG_PREFIX)
    if len(packet) <= room:
        yield from [Segment(APP1, xmp.JPEG_PREFIX + packet)] if packet else []
        return
    standard, extended = xmp.split(packet, room // 2)
    digest = hashlib.md5(extended, usedforsecurity=False).hexdigest().upper()
    yield Segment(APP1, xmp.JPEG_PREFIX + xmp.with_extension(standard, digest))
    room = MAX_SEGMENT - len(_EXTENDED_XMP) - _EXTENDED_HEADER
    for start in range(0, len(extended), room):
        header = _EXTENDED_XMP + digest.encode() + len(extended).to_bytes(4) + start.to_bytes(4)
        yield Segment(APP1, header + extended[start : start + room])


def _encode(image: PIL.Image.Image, **options: Any) -> memoryview:
    """A JPEG file without its first marker."""
    file = io.BytesIO()
    image.save(file, "JPEG", **options)
    return file.getbuffer()[2:]
