"""From a file's bytes to upright pixels, and back."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL.Image import DecompressionBombError

from stitchmark import credentials
from stitchmark.errors import InputError
from stitchmark.imagefile import xmp
from stitchmark.imagefile.avif import Avif
from stitchmark.imagefile.cleaning import Cleaning
from stitchmark.imagefile.codec import Codec
from stitchmark.imagefile.heif import Heif
from stitchmark.imagefile.jpeg import Jpeg
from stitchmark.imagefile.plain import Bmp, Gif
from stitchmark.imagefile.png import Png
from stitchmark.imagefile.removed import Removed, in_order
from stitchmark.imagefile.tiff import Tiff
from stitchmark.imagefile.webp import Webp
from stitchmark.pixels import check_size

_SUFFIXES: dict[type[Codec], set[str]] = {
    Jpeg: {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo"},
    Png: {".png", ".apng"},
    Webp: {".webp"},
    Tiff: {".tif", ".tiff"},
    Heif: {".heic", ".heif", ".hif"},
    Avif: {".avif"},
    Bmp: {".bmp"},
    Gif: {".gif"},
}
IMAGE_SUFFIXES = frozenset[str]().union(*_SUFFIXES.values())
MAX_FILE_BYTES = 2 * 10**9

# EXIF orientation -> (mirror first, then this many quarter turns anticlockwise).
_TURNS = {2: (True, 0), 3: (False, 2), 4: (True, 2), 5: (True, 1), 6: (False, 3), 7: (True, 3), 8: (False, 1)}
_UNDO = {6: 8, 8: 6}


@dataclass(frozen=True, eq=False)
class SavedFile:
    """A file's bytes, and what the original had that they do not."""

    content: bytes = field(repr=False)
    removed: tuple[Removed, ...]


class ImageFile:
    """A still image file whose pixels can be changed. One object may be used from several threads.

    Args:
        content: The file's bytes.

    Attributes:
        pixels: uint8 H×W, H×W×3 or H×W×4, upright, in the file's own colour space.
        format: JPEG, PNG, WEBP, TIFF, HEIF, AVIF or BMP, going by the content and not the name.
        lossy: Whether `encode` only approximates the pixels that it is given.
        has_credentials: Whether the file has Content Credentials inside it.

    Raises:
        InputError: The file cannot be read or written back. The message names the cause.

    Example:
        >>> from stitchmark.imagefile import ImageFile, read_pixels
        >>> file = ImageFile.open("photo.jpg")
        >>> read_pixels(file.encode(255 - file.pixels)).shape == file.pixels.shape
        True
    """

    def __init__(self, content: bytes) -> None:
        self._content = content
        self._codec = codec = _open(content)
        if codec.unwritable:
            raise InputError(codec.unwritable)
        with _reading(codec.format):
            self._samples = codec.read()
        self.format, self.lossy, self.has_credentials = codec.format, codec.lossy, codec.has_credentials
        self.pixels = np.ascontiguousarray(_turn(self._samples.pixels(), codec.orientation))
        # Content Credentials do not outlive a change, but what they forbid must.
        self._signed_wish = credentials.signed_data_mining(content) if codec.has_credentials else None

    @classmethod
    def decode(cls, content: bytes) -> ImageFile:
        """Read a file from its bytes.

        Args:
            content: The file's bytes.

        Returns:
            The file, with its pixels decoded.

        Raises:
            InputError: The file cannot be read or written back.
        """
        return cls(content)

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> ImageFile:
        """Read a file from disk.

        Args:
            path: The file.

        Returns:
            The file, with its pixels decoded.

        Raises:
            InputError: The file cannot be read or written back.
        """
        with _naming(path):
            return cls(read_content(path))

    @property
    def data_mining(self) -> str | None:
        """The file's XMP `plus:DataMining` value, such as "DMI-PROHIBITED-AIMLTRAINING"."""
        return xmp.tags(self._codec.xmp).data_mining

    def encode(
        self,
        pixels: np.ndarray,
        *,
        quality_boost: int = 0,
        opt_out: bool = False,
        keep_location: bool = False,
        instance_id: str = "",
    ) -> bytes:
        """The same file with other pixels, and without previews, serial numbers or its position.

        Args:
            pixels: A changed copy of `self.pixels`.
            quality_boost: 0 keeps the file about as large as it was. 1, 2 and 3 quantise a lossy
                format ever more finely, for a faint change that did not survive.
            opt_out: Tag the file as not for AI training, unless it has a stricter tag.
            keep_location: Keep the GPS position.
            instance_id: A new `xmpMM:InstanceID`, XMP's name for this one saved state of a work.

        Returns:
            The new file's bytes.

        Raises:
            InputError: The pixels have another shape, or the XMP has to be edited and cannot be.
        """
        return self.save(pixels, quality_boost, opt_out, keep_location, instance_id).content

    def save(
        self, pixels: np.ndarray | None, boost: int, opt_out: bool, keep_location: bool, instance_id: str
    ) -> SavedFile:
        """As `encode`, and with what was removed. It serves `stitchmark.publication`.

        With no `pixels`, only the metadata changes, and the picture is not compressed again if that can be
        avoided.
        """
        if boost not in range(4):
            raise InputError(f"quality_boost is 0, 1, 2 or 3, but got {boost!r}.")
        if pixels is not None and pixels.shape != self.pixels.shape:
            raise InputError(
                f"Changed pixels must keep the shape {self.pixels.shape}, but got {pixels.shape}."
            )
        codec, cleaning = self._codec, Cleaning(keep_location)
        packet = self._packet(cleaning, opt_out, instance_id)
        if pixels is not None:
            samples = self._samples.changed_to(_turn(pixels, _UNDO.get(codec.orientation, codec.orientation)))
            content = codec.write(samples, packet, boost, cleaning)
        elif not (content := codec.rewrap(packet, cleaning)):
            content = codec.write(self._samples, packet, boost, cleaning)
            if not cleaning.removed and packet == codec.xmp:
                content = self._content
        return SavedFile(content, in_order(cleaning.removed))

    def check_saving(self, *, opt_out: bool, keep_location: bool, instance_id: str = "") -> None:
        """Raise now the `InputError` about metadata that `encode` would raise with these options."""
        self._packet(Cleaning(keep_location), opt_out, instance_id)

    def _packet(self, cleaning: Cleaning, opt_out: bool, instance_id: str) -> bytes:
        if (opt_out or instance_id) and not self._codec.holds_xmp:
            raise InputError(f"A {self.format} file has no place for a tag. Export it as PNG.")
        cleaning.drops(Removed.CREDENTIALS if self.has_credentials else None)
        packet = xmp.cleaned(self._codec.whole_xmp(cleaning), cleaning)
        if instance_id:
            packet = xmp.with_instance_id(packet, instance_id)
        if self._signed_wish:
            packet = xmp.with_data_mining(packet, self._signed_wish)
        return xmp.with_data_mining(packet, xmp.OPT_OUT) if opt_out else packet


def read_pixels(source: bytes | str | os.PathLike[str]) -> np.ndarray:
    """Decode an image file. Formats that cannot be written back are read too.

    Args:
        source: The file's path, or its bytes.

    Returns:
        uint8 H×W, H×W×3 or H×W×4, upright.

    Raises:
        InputError: The file is damaged, too large, or not a still image.
    """
    if not isinstance(source, bytes):
        with _naming(source):
            return read_pixels(read_content(source))
    codec = _open(source)
    with _reading(codec.format):
        return np.ascontiguousarray(_turn(codec.read().pixels(), codec.orientation))


def suffixes_of(content: bytes) -> frozenset[str]:
    """Those of `IMAGE_SUFFIXES` that fit a file, from its first bytes. Raises `InputError` for no image."""
    return frozenset(_SUFFIXES[_recognise(content)])


def read_rgb_profile(content: bytes) -> bytes | None:
    """The ICC profile that gives RGB pixels their colours, from the headers alone. None means sRGB."""
    profile = _open(content).icc_profile()
    return profile if profile[16:20] == b"RGB " else None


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
