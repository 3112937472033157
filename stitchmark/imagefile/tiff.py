"""Single-page TIFF. tifffile codes the samples; the tags are copied as EXIF's are."""

import io
from typing import Any

import numpy as np
import tifffile
from PIL import TiffTags
from PIL.ExifTags import Base
from PIL.TiffImagePlugin import ImageFileDirectory_v2 as Directory
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from stitchmark.errors import InputError
from stitchmark.imagefile import exif
from stitchmark.imagefile.cleaning import Cleaning
from stitchmark.imagefile.codec import Codec
from stitchmark.imagefile.quality import boosted, matching_quality
from stitchmark.imagefile.removed import Removed
from stitchmark.pixels import Samples

_COLOURS = {
    **dict.fromkeys([PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.PALETTE], 1),
    **dict.fromkeys([PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR], 3),
    PHOTOMETRIC.SEPARATED: 4,
}
_KEPT_COMPRESSIONS = (COMPRESSION.NONE, COMPRESSION.LZW, COMPRESSION.PACKBITS, COMPRESSION.JPEG)
# Tags that say how the samples are laid out, which come from the new samples and not from the original.
_LAYOUT = {*range(254, 260), 262, 266, 273, *range(277, 282), 284, 288, 289, 292, 293, 317, 320}
_LAYOUT |= {*range(322, 326), *range(338, 342), 347, *range(512, 522), *range(529, 533)}
_FLOORS = (90, 95, 99)
_MAX_CHANNELS = 8


class Tiff(Codec):
    format = "TIFF"

    def __init__(self, content: bytes) -> None:
        self._content = content
        file = tifffile.TiffFile(io.BytesIO(content))
        self._page = page = file.pages.first
        if page.is_reduced or page.is_dng or content[8:10] == b"CR":
            raise InputError(
                "This is a camera's raw file, or starts with a preview. Export it as a plain TIFF."
            )
        directories = [other.aspage() for other in file.pages]
        # A C2PA manifest may have a directory to itself, which is no page.
        reduced = [other.is_reduced for other in directories if Base.ImageWidth in other.tags]
        self._has_previews = any(reduced)
        self.has_credentials = any(exif.C2PA in other.tags for other in directories)
        if (pages := reduced.count(False)) > 1:
            raise InputError(
                f"This TIFF is a document of {pages} pages, and only single images are handled. "
                "Export each page alone."
            )
        self._check_samples()
        spans = zip(page.dataoffsets, page.databytecounts, strict=True)
        if max(start + length for start, length in spans) > len(content):
            raise EOFError("it ends before its samples do")
        self.size = (int(page.imagewidth), int(page.imagelength))
        self.lossy = page.compression == COMPRESSION.JPEG
        self.orientation = exif.orientation(content)
        packet = page.tags.valueof(Base.XMLPacket, b"")
        self.xmp = packet.encode() if isinstance(packet, str) else bytes(packet)

    def _check_samples(self) -> None:
        page = self._page
        colours = _COLOURS.get(PHOTOMETRIC(page.photometric))
        if page.dtype not in (np.bool_, np.uint8, np.uint16) or not isinstance(page.bitspersample, int):
            problem = f"{page.dtype} samples"
        elif colours is None or (
            page.photometric == PHOTOMETRIC.YCBCR and page.compression != COMPRESSION.JPEG
        ):
            problem = f"{PHOTOMETRIC(page.photometric).name} colours"
        elif not colours <= page.samplesperpixel <= _MAX_CHANNELS or page.imagedepth > 1:
            problem = f"the shape {page.shape}"
        else:
            return
        raise InputError(
            f"A TIFF must be grey, RGB or CMYK with up to 16 bits a sample, but this one has {problem}. "
            "Export it as 8- or 16-bit RGB."
        )

    def read(self) -> Samples:
        page = self._page
        planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
        values = planes[0] if len(planes) == 1 else np.dstack(list(planes))
        if page.photometric == PHOTOMETRIC.PALETTE:
            palette = np.asarray(page.colormap).T
            palette = palette >> 8 if palette.max() > 255 else palette
            values = np.dstack([palette.astype(np.uint8)[values[..., 0].astype(np.uint16)], values[..., 1:]])
        elif page.bitspersample not in (8, 16):
            dtype = np.uint8 if page.bitspersample < 8 else np.uint16
            values = np.rint(values * np.float32(np.iinfo(dtype).max / (2**page.bitspersample - 1))).astype(
                dtype
            )
        top = np.iinfo(values.dtype).max
        if page.photometric == PHOTOMETRIC.MINISWHITE:
            values[..., 0] = top - values[..., 0]
        colours = 3 if page.photometric == PHOTOMETRIC.PALETTE else _COLOURS[PHOTOMETRIC(page.photometric)]
        extra = page.extrasamples[0] if page.extrasamples else EXTRASAMPLE.UNSPECIFIED
        return Samples(
            values, colours, extra != EXTRASAMPLE.UNSPECIFIED, top, extra == EXTRASAMPLE.ASSOCALPHA
        )

    def icc_profile(self) -> bytes:
        return bytes(self._page.tags.valueof(Base.InterColorProfile, b""))

    def write(self, samples: Samples, packet: bytes, boost: int, cleaning: Cleaning) -> bytes:
        quality = 0
        if self.lossy:
            coded_bytes = sum(self._page.databytecounts)
            quality = boosted(matching_quality(samples, coded_bytes, self._encode), boost, _FLOORS)
        plain = self._encode(samples, quality)
        # tifffile cannot write EXIF directories, so its strips get a new directory in front of them.
        layout, tags = exif.load(plain), Directory(prefix=plain[:2])
        for tag in _LAYOUT.intersection(layout):
            tags.tagtype[tag] = layout.tagtype[tag]
            tags[tag] = layout[tag]
        tags[Base.NewSubfileType] = 0  # Or readers may take a JPEG strip for a preview.
        offsets = layout[Base.StripOffsets]
        tags[Base.StripOffsets] = tuple(
            offset - offsets[0] for offset in offsets
        )  # From the directory's end.
        if packet:
            tags.tagtype[Base.XMLPacket] = TiffTags.BYTE
            tags[Base.XMLPacket] = packet
        if self._has_previews:
            cleaning.drops(Removed.PREVIEWS)
        head = exif.rebuild(self._content, tags, cleaning, skip=_LAYOUT | {Base.XMLPacket})
        return b"".join([head, memoryview(plain)[offsets[0] :]])

    def _encode(self, samples: Samples, quality: int) -> bytes:
        page, channels = self._page, samples.values.shape[2]
        compression = (
            page.compression if page.compression in _KEPT_COMPRESSIONS else COMPRESSION.ADOBE_DEFLATE
        )
        options: dict[str, Any] = {"predictor": compression in (COMPRESSION.LZW, COMPRESSION.ADOBE_DEFLATE)}
        if self.lossy:
            options = {"compressionargs": {"level": quality}}
        file = io.BytesIO()
        tifffile.imwrite(
            file,
            samples.squeezed(),
            byteorder=page.parent.byteorder,
            photometric={1: "minisblack", 3: "rgb", 4: "separated"}[samples.colours],
            planarconfig="contig" if channels > 1 else None,
            extrasamples=(*page.extrasamples, *[0] * channels)[: channels - samples.colours],
            compression=compression,
            metadata=None,
            maxworkers=1,
            **options,
        )
        return file.getvalue()
