"""PNG. libpng codes the samples, since Pillow drops 16-bit colour; metadata chunks are copied."""

import io
import logging
import struct
import zlib
from collections.abc import Iterator
from typing import Any

import imagecodecs
import numpy as np
from PIL.PngImagePlugin import ChunkStream, putchunk

from stitchmark.errors import InputError
from stitchmark.imagefile import exif, photoshop
from stitchmark.imagefile.codec import Codec
from stitchmark.imagefile.xmp import BASE64_PICTURE
from stitchmark.pixels import Samples

Chunk = tuple[bytes, bytes]

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_HEADER_END = 33
_COLOUR_TYPE, _PALETTE = 25, 3
_COPIED = (b"iCCP", b"sRGB", b"gAMA", b"cHRM", b"cICP", b"mDCV", b"cLLI", b"pHYs", b"oFFs", b"tIME")
_TEXT = (b"tEXt", b"zTXt", b"iTXt")
_SAMPLES = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND")
_XMP = b"XML:com.adobe.xmp"
# ImageMagick and GIMP store other formats' metadata as hexadecimal text under these keywords.
_RAW = b"Raw profile type "
_RAW_EXIF = (_RAW + b"exif", _RAW + b"APP1")
_RAW_CLEANERS = {
    **dict.fromkeys(_RAW_EXIF, lambda block: exif.PREFIX + exif.without_previews(block)),
    _RAW + b"iptc": photoshop.clean_iptc,
    _RAW + b"8bim": photoshop.clean_resources,
    _RAW + b"icc": bytes,
    _RAW + b"icm": bytes,
}
_MAX_TEXT_BYTES = 64 << 20

# libpng says this of every interlaced file, and then decodes it correctly.
logging.getLogger("imagecodecs").addFilter(lambda record: "Interlace handling" not in record.getMessage())


class Png(Codec):
    format = "PNG"

    def __init__(self, content: bytes) -> None:
        self._content = memoryview(content)
        self.size = struct.unpack_from(">II", content, 16)
        self._metadata: list[Chunk] = []
        self._sample_spans: list[slice] = []
        for kind, start, end in _spans(content):
            self.refuse_animation(kind == b"acTL")
            if kind in _SAMPLES:
                self._sample_spans.append(slice(start - 8, end + 4))
            elif kind in (*_COPIED, *_TEXT, b"eXIf"):
                self._metadata.append((kind, content[start:end]))
        for kind, data in self._metadata:
            if kind == b"eXIf":
                self.orientation = exif.orientation(data)
            elif kind in _TEXT and _keyword(data) == _XMP:
                self.xmp = _text(kind, data)
            elif kind in _TEXT and _keyword(data) == _RAW + b"xmp":
                self.xmp = self.xmp or _from_hex(_text(kind, data))

    def read(self) -> Samples:
        # Without the metadata, libpng has nothing to warn about. It expands palettes and colour keys.
        values = imagecodecs.png_decode(
            b"".join([_SIGNATURE, *(self._content[s] for s in self._sample_spans)])
        )
        return Samples.of(values, np.iinfo(values.dtype).max)

    def write(self, samples: Samples, xmp: bytes, boost: int) -> bytes:
        ways: list[dict[str, Any]] = [{"level": 4}]
        if self._content[_COLOUR_TYPE] == _PALETTE:  # Its few colours still repeat, which filters would hide.
            ways += [{"level": 6, "filter": imagecodecs.PNG.FILTER.NONE}]
        coded = memoryview(min((imagecodecs.png_encode(samples.squeezed(), **way) for way in ways), key=len))
        file = io.BytesIO()
        file.write(coded[:_HEADER_END])
        for chunk in self._metadata:
            if kept := _without_previews(*chunk):
                putchunk(file, *kept)
        if xmp:
            putchunk(file, b"iTXt", _XMP + bytes(5) + xmp)
        file.write(coded[_HEADER_END:])
        return file.getvalue()


def _spans(content: bytes) -> Iterator[tuple[bytes, int, int]]:
    file = io.BytesIO(content)
    file.seek(len(_SIGNATURE))
    stream, kind = ChunkStream(file), b""
    while kind != b"IEND":
        kind, start, length = stream.read()
        if file.seek(start + length + 4) + (0 if kind == b"IEND" else 12) > len(content):
            raise EOFError("it ends before its last chunk")
        yield kind, start, start + length


def _without_previews(kind: bytes, data: bytes) -> Chunk | None:
    if kind == b"eXIf":
        tags = exif.without_previews(data)
        return (kind, tags) if tags else None
    if kind not in _TEXT:
        return kind, data
    keyword = _keyword(data)
    if keyword in _RAW_CLEANERS:
        block = _RAW_CLEANERS[keyword](_from_hex(_text(kind, data)))
        text = b"\n%b\n%8d\n%b\n" % (keyword.removeprefix(_RAW), len(block), block.hex("\n", -36).encode())
        return b"zTXt", keyword + b"\0\0" + zlib.compress(text)
    if keyword == _XMP or keyword.startswith(_RAW) or BASE64_PICTURE.search(_text(kind, data)):
        return None
    return kind, data


def _keyword(data: bytes) -> bytes:
    return data[:80].partition(b"\0")[0]


def _text(kind: bytes, data: bytes) -> bytes:
    rest = data.partition(b"\0")[2]
    if kind == b"tEXt":
        return rest
    text = rest[1:] if kind == b"zTXt" else rest[2:].split(b"\0", 2)[-1]
    if kind == b"iTXt" and rest.startswith(b"\0"):
        return text
    inflater = zlib.decompressobj()
    try:
        text = inflater.decompress(text, _MAX_TEXT_BYTES)
    except zlib.error:  # Viewers skip a damaged comment too.
        return b""
    if inflater.unconsumed_tail:
        raise InputError("A PNG text field may have up to 64 MB, but one here has more. Export it without.")
    return text


def _from_hex(text: bytes) -> bytes:
    try:
        return bytes.fromhex(b"".join(text.split(b"\n")[3:]).decode())
    except ValueError:
        return b""
