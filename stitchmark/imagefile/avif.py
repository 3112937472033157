"""AVIF. Pillow codes 8-bit files; OpenCV codes 10- and 12-bit ones, which Pillow would cut to 8."""

import io
import re

import cv2
import numpy as np
from PIL.AvifImagePlugin import AvifImageFile
from PIL.Image import Exif

from stitchmark.imagefile import exif, isobmff
from stitchmark.imagefile.cleaning import Cleaning
from stitchmark.imagefile.codec import Codec
from stitchmark.imagefile.quality import boosted, matching_quality
from stitchmark.imagefile.removed import Removed
from stitchmark.pixels import Samples

_FLOORS = (75, 88, 96)
_SPEED = 8
# Neither library reports or sets these, so they are read from their two fixed-size boxes.
_PRIMARIES_AND_TRANSFER = re.compile(rb"(?<=\0\0\0\x13colrnclx).{4}", re.DOTALL)
_CODING_FLAGS = re.compile(rb"av1C\x81.(.)", re.DOTALL)
_HIGH_DEPTH, _TWELVE_BIT, _HALF_WIDTH, _HALF_HEIGHT = 0x40, 0x20, 0x08, 0x04


class Avif(Codec):
    format = "AVIF"
    lossy = True

    def __init__(self, content: bytes) -> None:
        self._content = content
        header = AvifImageFile(io.BytesIO(content))
        self.refuse_animation(header.is_animated)
        self.size, self._info = header.size, header.info
        # Pillow reports the container's rotation as EXIF, and libavif turns it back when writing.
        self.orientation = exif.orientation(self._info.get("exif", b""))
        self.xmp = self._info.get("xmp", b"")
        self._extras = isobmff.extras(content)
        self.has_credentials = Removed.CREDENTIALS in self._extras
        flags = _CODING_FLAGS.findall(content)[0][0]
        self._depth = 12 if flags & _TWELVE_BIT else 10 if flags & _HIGH_DEPTH else 8
        self._subsampling = "4:2:0" if flags & _HALF_HEIGHT else "4:2:2" if flags & _HALF_WIDTH else "4:4:4"

    def read(self) -> Samples:
        if self._depth == 8:
            return Samples.from_pil(AvifImageFile(io.BytesIO(self._content)))
        values = cv2.imdecode(np.frombuffer(self._content, np.uint8), cv2.IMREAD_UNCHANGED)
        if values is None:
            raise EOFError("its samples cannot be decoded")
        return Samples.of(_swap_red_and_blue(np.atleast_3d(values)), 2**self._depth - 1)

    def icc_profile(self) -> bytes:
        return self._info.get("icc_profile", b"")

    def write(self, samples: Samples, packet: bytes, boost: int, cleaning: Cleaning) -> bytes:
        tags, profile = self._stored_exif(), self._info.get("icc_profile", b"")
        coded_bytes = len(self._content) - len(tags) - len(profile) - len(self.xmp)
        quality = boosted(matching_quality(samples, coded_bytes, self._encode), boost, _FLOORS)
        cleaning.removed |= self._extras
        content = self._encode(
            samples, quality, exif.cleaned(tags, cleaning, self.orientation), packet, profile
        )
        colours = _PRIMARIES_AND_TRANSFER.search(self._content)
        return _PRIMARIES_AND_TRANSFER.sub(lambda _: colours[0], content, count=1) if colours else content

    def _stored_exif(self) -> bytes:
        """Pillow's copy will not do: to add the rotation, it rewrites the text as ASCII."""
        if "exif" not in self._info:
            return b""
        _, kinds, blocks = cv2.imdecodeWithMetadata(
            np.frombuffer(self._content, np.uint8), cv2.IMREAD_UNCHANGED
        )
        found = dict(zip(np.ravel(kinds), blocks, strict=True)).get(cv2.IMAGE_METADATA_EXIF)
        return b"" if found is None else found.tobytes()

    def _encode(
        self, samples: Samples, quality: int, tags: bytes = b"", xmp: bytes = b"", profile: bytes = b""
    ) -> bytes:
        if self._depth == 8:
            file = io.BytesIO()
            samples.to_pil().save(
                file,
                "AVIF",
                quality=quality,
                speed=_SPEED,
                subsampling="4:0:0" if samples.colours == 1 else self._subsampling,
                exif=_Verbatim(tags),
                xmp=xmp,
                icc_profile=profile,
            )
            return file.getvalue()
        blocks = {
            cv2.IMAGE_METADATA_EXIF: tags,
            cv2.IMAGE_METADATA_XMP: xmp,
            cv2.IMAGE_METADATA_ICCP: profile,
        }
        present = {kind: np.frombuffer(block, np.uint8) for kind, block in blocks.items() if block}
        settings = [cv2.IMWRITE_AVIF_DEPTH, self._depth, cv2.IMWRITE_AVIF_QUALITY, quality]
        settings += [cv2.IMWRITE_AVIF_SPEED, _SPEED]
        values = _swap_red_and_blue(samples.values)
        return cv2.imencodeWithMetadata(".avif", values, [*present], [*present.values()], settings)[
            1
        ].tobytes()


class _Verbatim(Exif):
    """Pillow takes the orientation from this, and would otherwise write the rest anew as ASCII."""

    def __init__(self, tags: bytes) -> None:
        super().__init__()
        self.load(tags)
        self._tags = tags

    def tobytes(self, offset: int = 8) -> bytes:
        return self._tags


def _swap_red_and_blue(values: np.ndarray) -> np.ndarray:
    channels = values.shape[2]
    return values if channels == 1 else np.ascontiguousarray(values[..., [2, 1, 0, 3][:channels]])
