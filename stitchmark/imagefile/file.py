"""From a file's bytes to upright pixels, and back."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL.Image import DecompressionBombError

from stitchmark.errors import InputError
from stitchmark.imagefile import xmp
from stitchmark.imagefile.avif import Avif
from stitchmark.imagefile.codec import Codec
from stitchmark.imagefile.heif import Heif
from stitchmark.imagefile.jpeg import Jpeg
from stitchmark.imagefile.plain import Bmp, Gif
from stitchmark.imagefile.png import Png
from stitchmark.imagefile.tiff import Tiff
from stitchmark.imagefile.webp import Webp
from stitchmark.pixels import Samples, check_size

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".webp", ".tif", ".tiff"}
    | {".heic", ".heif", ".hif", ".avif", ".bmp", ".gif"}
)
MAX_FILE_BYTES = 2 * 10**9

# EXIF orientation -> (mirror first, then this many quarter turns anticlockwise).
_TURNS = {2: (True, 0), 3: (False, 2), 4: (True, 2), 5: (True, 1), 6: (False, 3), 7: (True, 3), 8: (False, 1)}
_UNDO = {6: 8, 8: 6}


class ImageFile:
    """A still image file whose pixels can be changed. One object may be used from several threads.

    >>> file = ImageFile.open("photo.jpg")  # doctest: +SKIP
    >>> content = file.encode(255 - file.pixels)  # doctest: +SKIP

    Attributes:
        pixels: uint8 H×W, H×W×3 or H×W×4, upright, in the file's own colour space.
        format: JPEG, PNG, WEBP, TIFF, HEIF, AVIF or BMP, going by the content and not the name.
        lossy: Whether `encode` only approximates the pixels that it is given.
    """

    def __init__(self, codec: Codec, samples: Samples) -> None:
        self._codec, self._samples = codec, samples
        self.format, self.lossy = codec.format, codec.lossy
        self.pixels = np.ascontiguousarray(_turn(samples.pixels(), codec.orientation))

    @classmethod
    def decode(cls, content: bytes) -> ImageFile:
        """Raises `InputError`, naming the cause, for a file that cannot be read or written back."""
        codec = _open(content)
        if codec.unwritable:
            raise InputError(codec.unwritable)
        with _reading(codec.format):
            return cls(codec, codec.read())

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> ImageFile:
        with _naming(path):
            return cls.decode(read_content(path))

    @property
    def data_mining(self) -> str | None:
        """The file's XMP `plus:DataMining` value, such as "DMI-PROHIBITED-AIMLTRAINING"."""
        return xmp.tags(self._codec.xmp).data_mining

    def encode(
        self, pixels: np.ndarray, *, quality_boost: int = 0, opt_out: bool = False, instance_id: str = ""
    ) -> bytes:
        """The same file with other pixels, and without embedded previews.

        Args:
            pixels: A changed copy of `self.pixels`.
            quality_boost: 0 keeps the file about as large as it was. 1, 2 and 3 quantise a lossy
                format ever more finely, for a faint change that did not survive.
            opt_out: Tag the file as not for AI training, unless it has a stricter tag.
            instance_id: A new `xmpMM:InstanceID`, XMP's name for this one saved state of a work.
        """
        if quality_boost not in range(4):
            raise InputError(f"quality_boost is 0, 1, 2 or 3, but got {quality_boost!r}.")
        if pixels.shape != self.pixels.shape:
            raise InputError(
                f"Changed pixels must keep the shape {self.pixels.shape}, but got {pixels.shape}."
            )
        orientation = self._codec.orientation
        samples = self._samples.changed_to(_turn(pixels, _UNDO.get(orientation, orientation)))
        packet = xmp.without_previews(self._codec.xmp)
        if instance_id:
            packet = xmp.with_instance_id(packet, instance_id)
        return self._codec.write(samples, xmp.with_opt_out(packet) if opt_out else packet, quality_boost)


def read_pixels(source: bytes | str | os.PathLike[str]) -> np.ndarray:
    """The `pixels` of a file, given by path or content. Formats that cannot be written are read too."""
    if not isinstance(source, bytes):
        with _naming(source):
            return read_pixels(read_content(source))
    codec = _open(source)
    with _reading(codec.format):
        return np.ascontiguousarray(_turn(codec.read().pixels(), codec.orientation))


def stored_size(content: bytes) -> tuple[int, int]:
    """Width and height before the image is turned upright, from the headers alone."""
    return _open(content).size


def pixel_count(content: bytes) -> int:
    return math.prod(stored_size(content))


def read_tags(content: bytes) -> xmp.Tags:
    """What the file's XMP says, from the headers alone."""
    return xmp.tags(_open(content).xmp)


def read_content(path: str | os.PathLike[str]) -> bytes:
    """A file's bytes, unless it is far too large to be an image."""
    if (size := Path(path).stat().st_size) > MAX_FILE_BYTES:
        raise InputError(f"An image file may have up to 2 GB, but this one has {size / 1e9:.1f} GB.")
    return Path(path).read_bytes()


def _open(content: bytes) -> Codec:
    kind = _recognise(content)
    with _reading(kind.format):
        codec = kind(content)
    check_size(*codec.size)
    return codec


def _recognise(content: bytes) -> type[Codec]:
    signatures: dict[bytes | tuple[bytes, ...], type[Codec]] = {
        b"\xff\xd8\xff": Jpeg,
        b"\x89PNG": Png,
        (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"): Tiff,
        b"GIF8": Gif,
        b"BM": Bmp,
    }
    for signature, kind in signatures.items():
        if content.startswith(signature):
            return kind
    if content[:4] == b"RIFF" and content[8:12] == b"WEBP":
        return Webp
    if content[4:8] == b"ftyp":
        brands = content[8 : int.from_bytes(content[:4])]
        if b"avif" in brands or b"avis" in brands:
            return Avif
        if any(brand in brands for brand in (b"heic", b"heix", b"mif1", b"msf1")):
            return Heif
    if not content:
        raise InputError("The file is empty.")
    raise InputError("This is not a JPEG, PNG, WebP, TIFF, HEIC, AVIF, BMP or GIF image. Export it as one.")


def _turn(pixels: np.ndarray, orientation: int) -> np.ndarray:
    mirrored, quarters = _TURNS.get(orientation, (False, 0))
    return np.rot90(pixels[:, ::-1] if mirrored else pixels, quarters)


@contextmanager
def _reading(format: str) -> Iterator[None]:
    try:
        yield
    except InputError, MemoryError:
        raise
    except DecompressionBombError as error:  # Pillow's limit is its user's to set, so it is left as it is.
        raise InputError(f"This {format} image is too large. {error} Scale it down first.") from error
    except Exception as error:  # Decoders raise a dozen unrelated types for a bad file.
        cause = " ".join(str(error).split()) or type(error).__name__
        raise InputError(
            f"This {format} file is damaged or cut short ({cause}). Copy or export it again."
        ) from error


@contextmanager
def _naming(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
