"""BMP and GIF, which have no metadata to keep."""

import io

from PIL.BmpImagePlugin import BmpImageFile
from PIL.GifImagePlugin import GifImageFile
from PIL.ImageFile import ImageFile

from stitchmark.errors import InputError
from stitchmark.imagefile.cleaning import Cleaning
from stitchmark.imagefile.codec import Codec
from stitchmark.pixels import Samples, check_size


class Bmp(Codec):
    format = "BMP"
    holds_xmp = False

    def __init__(self, content: bytes) -> None:
        self._image: ImageFile = BmpImageFile(io.BytesIO(content))
        self.size, self._dpi = self._image.size, self._image.info.get("dpi", (0, 0))
        has_profile = int.from_bytes(content[14:18], "little") >= 124 and content[70:74] == b"DEBM"
        if self._image.has_transparency_data or has_profile:
            self.unwritable = "This BMP's transparency or colour profile would be lost. Export it as PNG."

    def read(self) -> Samples:
        with self._image as image:
            return Samples.from_pil(image)

    def write(self, samples: Samples, packet: bytes, boost: int, cleaning: Cleaning) -> bytes:
        file = io.BytesIO()
        samples.to_pil().save(file, "BMP", dpi=self._dpi)
        return file.getvalue()


class Gif(Codec):
    format = "GIF"
    unwritable = "A GIF's 256 colours cannot hold a faint change. Export it as PNG."

    def __init__(self, content: bytes) -> None:
        check_size(int.from_bytes(content[6:8], "little"), int.from_bytes(content[8:10], "little"))
        self._image = GifImageFile(io.BytesIO(content))
        self.refuse_animation(self._image.is_animated)
        self.size = self._image.size

    def read(self) -> Samples:
        return Samples.from_pil(self._image)

    def write(self, samples: Samples, packet: bytes, boost: int, cleaning: Cleaning) -> bytes:
        raise InputError(self.unwritable)
