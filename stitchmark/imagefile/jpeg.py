"""JPEG, written back with its own quantisation tables and subsampling. Of an MPO, the first frame."""

import io
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import PIL.Image
from PIL.JpegImagePlugin import JpegImageFile, get_sampling

from stitchmark.errors import InputError
from stitchmark.imagefile import exif, photoshop
from stitchmark.imagefile.codec import Codec
from stitchmark.pixels import Samples

_XMP = b"http://ns.adobe.com/xap/1.0/\0"
_PHOTOSHOP = b"Photoshop 3.0\0"
_MAX_SEGMENT = 65533
# For each boost: what the quantisation steps are divided by, and the largest step.
_BOOSTS = ((1, 255), (2, 16), (4, 6), (8, 2))
# Optimised and progressive coding save a few percent, but hold every coefficient in memory.
_MAX_OPTIMISED_PIXELS = 30_000_000


class Jpeg(Codec):
    format = "JPEG"
    lossy = True

    def __init__(self, content: bytes) -> None:
        self._content = content
        self._header = header = JpegImageFile(io.BytesIO(content))
        self.size = header.size
        self.orientation = exif.orientation(header.info.get("exif", b""))
        self.xmp = header.info.get("xmp", b"")

    def read(self) -> Samples:
        return Samples.from_pil(JpegImageFile(io.BytesIO(self._content)))

    def write(self, samples: Samples, xmp: bytes, boost: int) -> bytes:
        header = self._header
        tables = np.array([header.quantization[layer[3]] for layer in header.layer])
        if header.mode == "CMYK":
            tables[:] = tables[0]  # The others may be meant for chroma, but we write plain inks.
        divisor, largest = _BOOSTS[boost]
        tables = np.clip(-(-tables // divisor), 1, largest)
        same_resolution = len({layer[1:3] for layer in header.layer}) == 1
        subsampling = 0 if same_resolution else get_sampling(header)
        encode = partial(_encode, samples.to_pil(), qtables=tables.tolist(), subsampling=subsampling)
        optimise = header.width * header.height <= _MAX_OPTIMISED_PIXELS
        try:
            coded = encode(optimize=optimise, progressive=optimise and "progressive" in header.info)
        except OSError:  # Pillow's buffer for these modes has 2 bytes a pixel, which fine noise overflows.
            coded = encode()
        if coded[:2] == b"\xff\xe0":  # Pillow's JFIF header gives way to the original's.
            coded = coded[2 + int.from_bytes(coded[2:4]) :]
        return b"".join([b"\xff\xd8", *self._metadata(xmp), coded])

    def _metadata(self, xmp: bytes) -> Iterator[bytes]:
        """Only segments of known kinds: makers' own ones hold previews."""
        segments = self._header.applist
        for name, data in segments:
            if name == "APP0" and data.startswith(b"JFIF\0") and len(data) >= 12:
                yield _segment(0xE0, data[:12] + b"\0\0")  # A thumbnail of 0×0.
        if tags := exif.without_previews(self._header.info.get("exif", b"")):
            yield _segment(0xE1, exif.PREFIX + tags)
        if xmp:
            yield _segment(0xE1, _XMP + xmp)
        for name, data in segments:
            if name == "COM":
                yield _segment(0xFE, data)
            elif name == "APP2" and data.startswith(b"ICC_PROFILE\0"):
                yield _segment(0xE2, data)
            elif name == "APP12" and data.startswith(b"Ducky"):  # Save for Web's copyright field.
                yield _segment(0xEC, data)
        parts = [data.removeprefix(_PHOTOSHOP) for _, data in segments if data.startswith(_PHOTOSHOP)]
        resources, room = photoshop.clean_resources(b"".join(parts)), _MAX_SEGMENT - len(_PHOTOSHOP)
        for start in range(0, len(resources), room):
            yield _segment(0xED, _PHOTOSHOP + resources[start : start + room])


def _encode(image: PIL.Image.Image, **options: Any) -> memoryview:
    """A JPEG file without its first marker."""
    file = io.BytesIO()
    image.save(file, "JPEG", **options)
    return file.getbuffer()[2:]


def _segment(marker: int, data: bytes) -> bytes:
    if len(data) > _MAX_SEGMENT:
        raise InputError(
            f"A JPEG holds up to {_MAX_SEGMENT} bytes each of EXIF and XMP, but this one would need "
            f"{len(data)}. Export it with less metadata."
        )
    return bytes([0xFF, marker]) + (len(data) + 2).to_bytes(2) + data
