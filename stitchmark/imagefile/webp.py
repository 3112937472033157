"""WebP, lossy or lossless as the original was."""

import io
from typing import Any

from PIL.WebPImagePlugin import WebPImageFile

from stitchmark.imagefile import exif
from stitchmark.imagefile.codec import Codec
from stitchmark.imagefile.quality import boosted, matching_quality
from stitchmark.pixels import Samples

_FLOORS = (85, 93, 99)


class Webp(Codec):
    format = "WEBP"

    def __init__(self, content: bytes) -> None:
        self._content = content
        header = WebPImageFile(io.BytesIO(content))
        self.refuse_animation(header.is_animated)
        self.size, self._info = header.size, header.info
        self._chunks = _chunk_sizes(content)
        self.lossy = b"VP8 " in self._chunks
        self.orientation = exif.orientation(self._info.get("exif", b""))
        self.xmp = self._info.get("xmp", b"")

    def read(self) -> Samples:
        return Samples.from_pil(WebPImageFile(io.BytesIO(self._content)))

    def write(self, samples: Samples, xmp: bytes, boost: int) -> bytes:
        quality = 50  # For lossless coding, this is the effort.
        if self.lossy:
            colours = Samples.of(samples.values[..., :3])  # Alpha is coded apart, without loss.
            quality = boosted(matching_quality(colours, self._chunks[b"VP8 "], _encode), boost, _FLOORS)
        return _encode(
            samples,
            quality,
            lossless=not self.lossy,
            exact=not self.lossy,
            icc_profile=self._info.get("icc_profile"),
            exif=exif.without_previews(self._info.get("exif", b"")),
            xmp=xmp,
        )


def _encode(samples: Samples, quality: int, **options: Any) -> bytes:
    file = io.BytesIO()
    samples.to_pil().save(file, "WEBP", quality=quality, **options)
    return file.getvalue()


def _chunk_sizes(content: bytes) -> dict[bytes, int]:
    """Pillow does not tell whether a file is lossless, which only its chunks' names show."""
    sizes, start = {}, 12
    while start + 8 <= min(len(content), 8 + int.from_bytes(content[4:8], "little")):
        size = sizes[content[start : start + 4]] = int.from_bytes(content[start + 4 : start + 8], "little")
        start += 8 + size + size % 2
    return sizes
