"""The page's own copies of what was dropped on it, and pictures of them that any browser can show."""

import hashlib
import io
from pathlib import Path, PureWindowsPath

import numpy as np
import PIL.Image

from cloak.preprocess import check_shape
from stitchmark.atomic import write_file
from stitchmark.errors import InputError
from stitchmark.imagefile import ImageFile, read_rgb_profile
from stitchmark_app.batch.report import printable
from stitchmark_app.ui.state import Work

# One limit for every layer: no less than any of them needs.
MIN_SIDE = 96
_THUMBNAIL_SIDE = 160
_MAX_STEM_BYTES = 180


def as_png(content: bytes, pixels: np.ndarray, side: int | None = None) -> bytes:
    """The `pixels` of a file in that file's own colours, within `side` px."""
    image, png = PIL.Image.fromarray(pixels), io.BytesIO()
    if side:
        image.thumbnail((side, side))
    image.save(png, "PNG", compress_level=1, icc_profile=read_rgb_profile(content))
    return png.getvalue()


def plain_name(sent: str) -> str:
    """A visible file's name, whatever was sent."""
    name = Path(printable(PureWindowsPath(sent).name).replace("\\", "_").lstrip(". ") or "image")
    return name.stem.encode()[:_MAX_STEM_BYTES].decode(errors="ignore") + name.suffix[:8]


class Originals:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def add(self, name: str, content: bytes, to_cloak: bool) -> Work:
        """Refuses now, and not after hours in the queue, a file that cannot be protected."""
        file, name = ImageFile.decode(content), plain_name(name)
        height, width = file.pixels.shape[:2]
        if min(height, width) < MIN_SIDE:
            raise InputError(f"At {width}×{height} it is too small. It needs {MIN_SIDE} px on each side.")
        if to_cloak:
            check_shape(file.pixels)
        digest = hashlib.sha256(name.encode() + b"/" + content).hexdigest()[:32]
        work = Work(id=digest, name=name, size=(width, height))
        write_file(self.thumbnail(work), as_png(content, file.pixels, _THUMBNAIL_SIDE), replace=True)
        write_file(self.path(work), content, replace=True)
        return work

    def path(self, work: Work) -> Path:
        return self._folder / work.id

    def thumbnail(self, work: Work) -> Path:
        return self._folder / f"{work.id}.png"

    def remove(self, work: Work) -> None:
        self.path(work).unlink(missing_ok=True)
        self.thumbnail(work).unlink(missing_ok=True)
