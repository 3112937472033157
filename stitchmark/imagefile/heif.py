"""HEIC. libheif turns the image upright as it decodes, so it is written back upright."""

import io
from typing import Any

import numpy as np
import pillow_heif

from stitchmark.errors import InputError
from stitchmark.imagefile import exif, isobmff, photoshop
from stitchmark.imagefile.cleaning import Cleaning
from stitchmark.imagefile.codec import Codec
from stitchmark.imagefile.quality import boosted, matching_quality
from stitchmark.imagefile.removed import Removed
from stitchmark.pixels import Samples

_FLOORS = (60, 70, 85)
# Thumbnails, depth maps and gain maps are left out by not being named here.
_COPIED = (
    *("icc_profile", "icc_profile_type", "nclx_profile", "pixel_aspect_ratio", "content_light_level"),
    *("mastering_display_colour_volume", "ambient_viewing_environment", "nominal_diffuse_white_luminance"),
)
# In tiles, as phones write it, x265 needs little memory and every phone can decode the result.
_TILE, _MAX_UNTILED_PIXELS = 1024, 4_000_000


class Heif(Codec):
    format = "HEIF"
    lossy = True

    def __init__(self, content: bytes) -> None:
        self._content = content
        self.refuse_animation(pillow_heif.get_file_mimetype(content).endswith("sequence"))
        file = self._open()
        if len(file) > 1:
            raise InputError(
                f"This HEIF file holds {len(file)} images, but only one is handled. Export each alone."
            )
        self.size, self._mode, self._info = file.size, file.mode, dict(file.info)
        self._info["xmp"] = self._info.get("xmp") or b""
        pillow_heif.set_orientation(self._info)
        self.xmp = self._info["xmp"]
        self._extras = isobmff.extras(content)
        self.has_credentials = Removed.CREDENTIALS in self._extras

    def _open(self) -> pillow_heif.HeifFile:
        return pillow_heif.open_heif(io.BytesIO(self._content), convert_hdr_to_8bit=False, hdr_to_16bit=False)

    def read(self) -> Samples:
        file = self._open()
        return Samples.of(np.array(file), 2 ** self._info["bit_depth"] - 1, file.premultiplied_alpha)

    def icc_profile(self) -> bytes:
        return self._info.get("icc_profile") or b""

    def write(self, samples: Samples, packet: bytes, boost: int, cleaning: Cleaning) -> bytes:
        tags = self._info.get("exif") or b""
        metadata = len(tags) + len(self.xmp) + len(self._info.get("icc_profile", b""))
        quality = matching_quality(samples, len(self._content) - metadata, self._encode)
        tags = exif.cleaned(tags, cleaning)
        cleaning.removed |= self._extras
        iptc = [item for item in self._info["metadata"] if item["type"] == "iptc"]
        if len(iptc) < len(self._info["metadata"]):
            cleaning.drops(Removed.OTHER)
        nclx = self._info.get("nclx_profile", {})
        return self._encode(
            samples,
            boosted(quality, boost, _FLOORS),
            exif=exif.PREFIX + tags if tags else None,
            xmp=packet or None,
            metadata=[item | {"data": photoshop.clean_iptc(item["data"], cleaning)} for item in iptc],
            tile_size=_TILE if self.size[0] * self.size[1] > _MAX_UNTILED_PIXELS else 0,
            **{key: self._info[key] for key in _COPIED if key in self._info},
            **{key: nclx[key] for key in ("color_primaries", "transfer_characteristics") if key in nclx},
        )

    def _encode(self, samples: Samples, quality: int, **options: Any) -> bytes:
        height, width = samples.values.shape[:2]
        file = io.BytesIO()
        pillow_heif.encode(
            self._mode,
            (width, height),
            samples.values.tobytes(),
            file,
            quality=quality,
            chroma=self._info.get("chroma"),
            enc_params={"preset": "superfast"},
            **options,
        )
        return file.getvalue()
