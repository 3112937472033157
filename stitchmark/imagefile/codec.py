"""What each file format has to provide."""

from abc import ABC, abstractmethod

from stitchmark.errors import InputError
from stitchmark.imagefile.cleaning import Cleaning
from stitchmark.pixels import Samples


class Codec(ABC):
    """One file. Constructing it reads headers only, so that the size is known before memory is spent.

    Attributes:
        size: Stored width and height.
        orientation: The EXIF orientation (1 to 8) that turns the samples upright.
        xmp: The main XMP packet.
        has_credentials: Whether a C2PA manifest is embedded.
        unwritable: Why changed pixels cannot be written back, if they cannot.
    """

    format: str
    size: tuple[int, int]
    lossy = False
    orientation = 1
    xmp = b""
    has_credentials = False
    holds_xmp = True
    unwritable = ""

    @abstractmethod
    def __init__(self, content: bytes) -> None: ...

    @abstractmethod
    def read(self) -> Samples: ...

    @abstractmethod
    def write(self, samples: Samples, packet: bytes, boost: int, cleaning: Cleaning) -> bytes:
        """A file like the original, with these samples and this XMP, and the rest of it cleaned."""

    def rewrap(self, packet: bytes, cleaning: Cleaning) -> bytes:
        """As `write`, around the original's own coded picture. Empty if the format's library cannot."""
        return b""

    def icc_profile(self) -> bytes:
        return b""

    def whole_xmp(self, cleaning: Cleaning) -> bytes:
        """`xmp`, joined by any further packets."""
        return self.xmp

    def refuse_animation(self, animated: bool) -> None:
        if animated:
            raise InputError(
                f"This {self.format} file is an animation, and only still images are handled. "
                "Export its frames as separate images."
            )
