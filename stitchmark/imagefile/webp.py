"""WebP, lossy or lossless as the original was."""

import io
import struct
from typing import Any

import imagecodecs

from stitchmark.imagefile import exif
from stitchmark.imagefile.cleaning import Cleaning
from stitchmark.imagefile.codec import Codec
from stitchmark.imagefile.quality import boosted, matching_quality
from stitchmark.imagefile.removed import Removed
from stitchmark.pixels import Samples

_FLOORS = (85, 93, 99)
_PICTURE = (b"ALPH", b"VP8 ", b"VP8L")
_KNOWN = (*_PICTURE, b"VP8X", b"ICCP", b"EXIF", b"XMP ", b"C2PA")
# How the VP8X chunk announces the others.
_FLAGS = {b"ICCP": 0x20, b"ALPH": 0x10, b"EXIF": 0x08, b"XMP ": 0x04}


class Webp(Codec):
    """Pillow only encodes here: it refuses sizes within our limit, and cannot rewrap a picture."""

    format = "WEBP"

    def __init__(self, content: bytes) -> None:
        self._content = content
        self._chunks = chunks = _chunks(content)
        self.refuse_animation(b"ANMF" in chunks)
        self.lossy = b"VP8L" not in chunks
        if self.lossy:
            width, height = struct.unpack_from("<HH", chunks[b"VP8 "], 6)
            self.size = width & 0x3FFF, height & 0x3FFF
        else:
            bits = int.from_bytes(chunks[b"VP8L"][1:5], "little")
            self.size = (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
        self.orientation = exif.orientation(chunks.get(b"EXIF", b""))
        self.xmp = chunks.get(b"XMP ", b"")
        self.has_credentials = b"C2PA" in chunks

    def read(self) -> Samples:
        return Samples.of(imagecodecs.webp_decode(self._riff(self._chunks, {})))

    def icc_profile(self) -> bytes:
        return self._chunks.get(b"ICCP", b"")

    def write(self, samples: Samples, packet: bytes, boost: int, cleaning: Cleaning) -> bytes:
        quality = 50  # For lossless coding, this is the effort.
        if self.lossy:
            colours = Samples.of(samples.values[..., :3])  # Alpha is coded apart, without loss.
            quality = boosted(matching_quality(colours, len(self._chunks[b"VP8 "]), _encode), boost, _FLOORS)
        coded = _encode(samples, quality, lossless=not self.lossy, exact=not self.lossy)
        return self._riff(_chunks(coded), self._metadata(packet, cleaning))

    def rewrap(self, packet: bytes, cleaning: Cleaning) -> bytes:
        return self._riff(self._chunks, self._metadata(packet, cleaning))

    def _metadata(self, packet: bytes, cleaning: Cleaning) -> dict[bytes, bytes]:
        if set(self._chunks).difference(_KNOWN) or self._content[_end(self._content) :].strip(b"\0"):
            cleaning.drops(Removed.OTHER)
        tags = exif.cleaned(self._chunks.get(b"EXIF", b""), cleaning)
        return {b"ICCP": self._chunks.get(b"ICCP", b""), b"EXIF": tags, b"XMP ": packet}

    def _riff(self, picture: dict[bytes, bytes], metadata: dict[bytes, bytes]) -> bytes:
        given = {name: picture.get(name) for name in _PICTURE} | metadata
        chunks = {name: data for name in (b"ICCP", *_PICTURE, b"EXIF", b"XMP ") if (data := given.get(name))}
        if len(chunks) > 1:
            flags = sum(_FLAGS.get(name, 0) for name in chunks)
            if b"VP8L" in chunks:  # It has its own flag for alpha, at the same bit.
                flags |= chunks[b"VP8L"][4] & _FLAGS[b"ALPH"]
            canvas = b"".join((side - 1).to_bytes(3, "little") for side in self.size)
            chunks = {b"VP8X": flags.to_bytes(4, "little") + canvas} | chunks
        body = b"".join(
            name + len(data).to_bytes(4, "little") + data + bytes(len(data) % 2)
            for name, data in chunks.items()
        )
        return b"RIFF" + (len(body) + 4).to_bytes(4, "little") + b"WEBP" + body


def _encode(samples: Samples, quality: int, **options: Any) -> bytes:
    file = io.BytesIO()
    samples.to_pil().save(file, "WEBP", quality=quality, **options)
    return file.getvalue()


def _end(content: bytes) -> int:
    return 8 + int.from_bytes(content[4:8], "little")


def _chunks(content: bytes) -> dict[bytes, bytes]:
    if _end(content) > len(content):
        raise EOFError("it ends before its last chunk")
    chunks: dict[bytes, bytes] = {}
    start = 12
    while start + 8 <= _end(content):
        size = int.from_bytes(content[start + 4 : start + 8], "little")
        chunks.setdefault(content[start : start + 4], content[start + 8 : start + 8 + size])
        start += 8 + size + size % 2
    return chunks
