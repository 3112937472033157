"""PNG. libpng codes the samples, since Pillow drops 16-bit colour; metadata chunks are copied."""

import io
import logging
import struct
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import imagecodecs
import numpy as np
from PIL.PngImagePlugin import ChunkStream, putchunk

from stitchmark.errors import InputError
from stitchmark.imagefile import exif, photoshop, xmp
from stitchmark.imagefile.cleaning import BASE64_PICTURE, Cleaning, private_kind
from stitchmark.imagefile.codec import Codec
from stitchmark.imagefile.removed import Removed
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
_RAW_CLEANERS: dict[bytes, Callable[[bytes, Cleaning], bytes]] = {
    **dict.fromkeys(_RAW_EXIF, lambda block, cleaning: exif.PREFIX + exif.cleaned(block, cleaning)),
    _RAW + b"iptc": photoshop.clean_iptc,
    _RAW + b"8bim": photoshop.clean_resources,
    **dict.fromkeys([_RAW + b"icc", _RAW + b"icm"], lambda block, cleaning: block),
}
# Hints for a decoder, which need not fit the new samples.
_HINTS = (b"bKGD", b"sBIT", b"hIST", b"sPLT", b"iDOT", b"vpAg", b"caNv", b"orNT")
_NAMED = {b"caBX": Removed.CREDENTIALS, b"gmAP": Removed.GAIN_MAP, b"gdAT": Removed.GAIN_MAP}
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
        self._dropped: set[Removed] = set()
        for kind, start, end in _spans(content):
            self.refuse_animation(kind == b"acTL")
            if kind in _SAMPLES:
                self._sample_spans.append(slice(start - 8, end + 4))
            elif kind in (*_COPIED, *_TEXT, b"eXIf"):
                self._metadata.append((kind, content[start:end]))
            elif kind not in _HINTS:
                self._dropped.add(_NAMED.get(kind, Removed.OTHER))
        if content[end + 4 :].strip(b"\0"):
            self._dropped.add(Removed.OTHER)
        self.has_credentials = Removed.CREDENTIALS in self._dropped
        self._packets: list[bytes] = []
        for kind, data in self._metadata:
            if kind == b"eXIf":
                self.orientation = exif.orientation(data)
            elif kind in _TEXT and _keyword(data) == _XMP:
                self._packets.insert(0, _text(kind, data))
            elif kind in _TEXT and _keyword(data) == _RAW + b"xmp":
                self._packets.append(_from_hex(_text(kind, data)))
        self.xmp = self._packets[0] if self._packets else b""

    def read(self) -> Samples:
        # Without the metadata, libpng has nothing to warn about. It expands palettes and colour keys.
        values = imagecodecs.png_decode(self._bare())
        return Samples.of(values, np.iinfo(values.dtype).max)

    def whole_xmp(self, cleaning: Cleaning) -> bytes:
        return xmp.merged(self.xmp, self._packets[1:], cleaning)

    def icc_profile(self) -> bytes:
        return next((_text(b"zTXt", data) for kind, data in self._metadata if kind == b"iCCP"), b"")

    def write(self, samples: Samples, packet: bytes, boost: int, cleaning: Cleaning) -> bytes:
        ways: list[dict[str, Any]] = [{"level": 4}]
        if self._content[_COLOUR_TYPE] == _PALETTE:  # Its few colours still repeat, which filters would hide.
            ways += [{"level": 6, "filter": imagecodecs.PNG.FILTER.NONE}]
        coded = min((imagecodecs.png_encode(samples.squeezed(), **way) for way in ways), key=len)
        return self._assemble(memoryview(coded), packet, cleaning)

    def rewrap(self, packet: bytes, cleaning: Cleaning) -> bytes:
        return self._assemble(memoryview(self._bare()), packet, cleaning)

    def _bare(self) -> bytes:
        return b"".join([_SIGNATURE, *(self._content[span] for span in self._sample_spans)])

    def _assemble(self, coded: memoryview, packet: bytes, cleaning: Cleaning) -> bytes:
        cleaning.removed |= self._dropped
        file = io.BytesIO()
        file.write(coded[:_HEADER_END])
        for chunk in self._metadata:
            if kept := _cleaned(*chunk, cleaning):
                putchunk(file, *kept)
        if packet:
            putchunk(file, b"iTXt", _XMP + bytes(5) + packet)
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


def _cleaned(kind: bytes, data: bytes, cleaning: Cleaning) -> Chunk | None:
    if kind == b"eXIf":
        tags = exif.cleaned(data, cleaning)
        return (kind, tags) if tags else None
    if kind not in _TEXT:
        return kind, data
    keyword = _keyword(data)
    if keyword in _RAW_CLEANERS:
        block = _RAW_CLEANERS[keyword](_from_hex(_text(kind, data)), cleaning)
        text = b"\n%b\n%8d\n%b\n" % (keyword.removeprefix(_RAW), len(block), block.hex("\n", -36).encode())
        return b"zTXt", keyword + b"\0\0" + zlib.compress(text)
    if keyword in (_XMP, _RAW + b"xmp"):
        return None
    # ImageMagick copies each EXIF and XMP field into a text of its own, such as "exif:GPSLatitude".
    part = Removed.OTHER if keyword.startswith(_RAW) else private_kind(keyword.decode("latin-1"))
    if BASE64_PICTURE.search(_text(kind, data)):
        part = Removed.PREVIEWS
    return None if cleaning.drops(part) else (kind, data)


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
