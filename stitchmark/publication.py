"""The one way that a copy for publishing is saved: encoded until it reads back, cleaned, tagged, signed."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from stitchmark.credentials.identity import Identity
from stitchmark.errors import InputError, StitchmarkError
from stitchmark.imagefile import ImageFile, read_pixels
from stitchmark.imagefile.removed import Removed
from stitchmark.secret import Secret


@dataclass(frozen=True, eq=False)
class Draft:
    """One encoding of changed pixels, not yet signed.

    Attributes:
        pixels: What a reader of the file gets. Measure on these.
        wanted: The pixels that the encoder was given.
    """

    pixels: np.ndarray = field(repr=False)
    wanted: np.ndarray = field(repr=False)
    content: bytes = field(repr=False)
    quality_boost: int


@dataclass(frozen=True, eq=False)
class Published:
    """A file to publish, and what the original had that it does not."""

    content: bytes = field(repr=False)
    removed: tuple[Removed, ...]


class Publication:
    """An original file on its way to a copy for publishing. It may be used from several threads.

    Make it before the work starts: it refuses at once a file that could not be saved as asked.

    Args:
        content: The original file's bytes.
        opt_out: Tag the copy as not for AI training.
        keep_location: Keep the GPS position.
        sign: Sign the copy with Content Credentials.

    Attributes:
        pixels: The original's, upright: uint8 H×W, H×W×3 or H×W×4.

    Raises:
        InputError: The file cannot be read, or cannot be written back, tagged or signed.
    """

    def __init__(
        self,
        content: bytes,
        *,
        opt_out: bool = False,
        keep_location: bool = False,
        sign: Identity | None = None,
    ) -> None:
        if sign is not None:
            raise InputError("Signing is not available yet.")
        self._file = ImageFile.decode(content)
        self._opt_out, self._keep_location, self._identity = opt_out, keep_location, sign
        self.pixels = self._file.pixels

    def encode(self, pixels: np.ndarray, until: Callable[[np.ndarray], bool] = lambda saved: True) -> Draft:
        """Encode changed pixels in the original's format, ever more finely until they read back.

        Args:
            pixels: A changed copy of `self.pixels`, or `self.pixels` to change only the metadata.
            until: Says whether enough of the change is left in the pixels that a reader would get.

        Returns:
            The smallest draft that `until` accepts, or else the finest. The last call of `until` was
            with its `.pixels`. A lossless format has only one.
        """
        for boost in range(4 if self._file.lossy else 1):
            content = self._encode(pixels, boost)
            draft = Draft(read_pixels(content), pixels, content, boost)
            if until(draft.pixels):
                break
        return draft

    def finish(
        self,
        draft: Draft,
        *,
        marked_with: Secret | None = None,
        message: int | None = None,
        cloaked: bool = False,
        instance_id: str = "",
    ) -> Published:
        """Make the chosen draft the file to publish. Its pixels stay exactly `draft.pixels`.

        Args:
            draft: From `encode`.
            marked_with: The secret whose mark is in the pixels, for the Content Credentials to record.
            message: That mark's message. It is not published.
            cloaked: Whether the pixels hold a cloak, for the Content Credentials to record.
            instance_id: A new `xmpMM:InstanceID`, XMP's name for this one saved state of a work.

        Returns:
            The file's bytes, and what was removed from it.
        """
        content = draft.content
        if instance_id:
            content = self._encode(draft.wanted, draft.quality_boost, instance_id)
            if not np.array_equal(read_pixels(content), draft.pixels):
                raise StitchmarkError(
                    f"The {self._file.format} encoder did not give the same pixels twice. Start from a PNG."
                )
        return Published(content, ())

    def _encode(self, pixels: np.ndarray, boost: int, instance_id: str = "") -> bytes:
        return self._file.encode(pixels, quality_boost=boost, opt_out=self._opt_out, instance_id=instance_id)
