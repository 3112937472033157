"""What each file format has to provide."""

from abc import ABC, abstractmethod

from stitchmark.errors import InputError
from stitchmark.pixels import Samples


class Codec(ABC):
    """One file. Constructing it reads headers only, so that the size is known before memory is spent.

    Attributes:
        size: Stored width and height.
        orientation: The EXIF orientation (1 to 8) that turns the samples upright.
        unwritable: Why changed pixels cannot be written back, if they cannot.
    """

    format: str
    size: tuple[int, int]
    lossy = False
    orientation = 1
    xmp = b""
    unwritable = ""

    @abstractmethod
    def __init__(self, content: bytes) -> None: ...

    @abstractmethod
    def read(self) -> Samples: ...

    @abstractmethod
    def write(self, samples: Samples, xmp: bytes, boost: int) -> bytes:
        """A file like the original, with these samples and this XMP, and without previews."""

    def refuse_animation(self, animated: bool) -> None:
        if animated:
            raise InputError(
                f"This {self.format} file is an animation, and only still images are handled. "
                "Export its frames as separate images."
            )
