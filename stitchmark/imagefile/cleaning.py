"""What a published copy must not carry, and the record of what was taken out."""

import re
from dataclasses import dataclass, field

from stitchmark.imagefile.removed import Removed

# How a JPEG, PNG, GIF or WebP file starts in base64.
BASE64_PICTURE = re.compile(rb"/9j/[4279][\w+/]{16}|iVBORw0KGgo|R0lGOD[dl]h|UklGR[\w+/]{6}XRUJQ")
# Makers of cameras, drones and editors each have fields of their own, so these go by the words in a name.
_FIELD_NAMES = {
    Removed.LOCATION: re.compile(r"gps|l(at|ongt?)itude|altitude|coordinates$|targetl(at|on)$", re.I),
    Removed.SERIAL_NUMBERS: re.compile(r"serial[ _]?(number|num|no)?$|(camera|drone|lens)_?sn$", re.I),
    Removed.MAKER_NOTES: re.compile(r"makernote", re.I),
    Removed.PREVIEWS: re.compile(r"^c2pa\.thumbnail|^exif:thumbnail:"),
    Removed.DEPTH_MAP: re.compile(r"^c2pa\.depthmap"),
    Removed.CREDENTIALS: re.compile(r"^dcterms:provenance$"),
}


def private_kind(name: str) -> Removed | None:
    """What a field of XMP, PNG text or a C2PA assertion gives away, going by its name."""
    return next((kind for kind, pattern in _FIELD_NAMES.items() if pattern.search(name)), None)


@dataclass
class Cleaning:
    """Goes along while one copy is written, and collects what is left out of it."""

    keep_location: bool = False
    removed: set[Removed] = field(default_factory=set)

    def drops(self, kind: Removed | None) -> bool:
        """Whether a part of this kind is left out, which is then recorded. None is a harmless part."""
        if kind is None or (kind is Removed.LOCATION and self.keep_location):
            return False
        self.removed.add(kind)
        return True
