"""The one way that a copy for publishing is saved: encoded until it reads back, cleaned, tagged, signed."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from stitchmark import credentials
from stitchmark.errors import InputError, StitchmarkError
from stitchmark.imagefile import ImageFile, isobmff, read_pixels, read_tags
from stitchmark.imagefile.cleaning import Cleaning, private_kind
from stitchmark.imagefile.file import SavedFile
from stitchmark.imagefile.removed import Removed, in_order
from stitchmark.secret import Secret

_SIGNED_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF")


@dataclass(frozen=True, eq=False)
class Draft:
    """One encoding of changed pixels, not yet signed.

    Attributes:
        pixels: What a reader of the file gets. Measure on these.
        wanted: The pixels that the encoder was given. None if they are the original's.
    """

    pixels: np.ndarray = field(repr=False)
    wanted: np.ndarray | None = field(repr=False)
    content: bytes = field(repr=False)
    quality_boost: int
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
        sign: credentials.Identity | None = None,
    ) -> None:
        if sign is not None and not isinstance(sign, credentials.Identity):
            raise InputError(
                f"`sign` must be a stitchmark.Identity, but is a {type(sign).__name__}. "
                "Use Identity.load(path) or Identity.create(name)."
            )
        self._original, self._file = content, ImageFile(content)
        self._opt_out, self._keep_location, self._identity = opt_out, keep_location, sign
        if sign and self._file.format not in _SIGNED_FORMATS:
            raise InputError(f"A {self._file.format} file cannot be signed. Export it as PNG.")
        self._file.check_saving(opt_out=opt_out, keep_location=keep_location)
        self.pixels = self._file.pixels
        self.pixels.flags.writeable = False

    @property
    def holds_instance_id(self) -> bool:
        """Whether the file has XMP that can be edited, or room for some."""
        try:
            self._file.check_saving(opt_out=False, keep_location=self._keep_location, instance_id="any")
        except InputError:
            return False
        return True

    def encode(self, pixels: np.ndarray, until: Callable[[np.ndarray], bool] = lambda saved: True) -> Draft:
        """Encode changed pixels in the original's format, ever more finely until they read back.

        Args:
            pixels: A changed copy of `self.pixels`, or `self.pixels` to change only the metadata.
            until: Says whether enough of the change is left in the pixels that a reader would get.

        Returns:
            The smallest draft that `until` accepts, or else the finest. The last call of `until` was
            with its `.pixels`. A lossless format has only one.
        """
        wanted = None if np.array_equal(pixels, self.pixels) else pixels
        for boost in range(4 if self._file.lossy else 1):
            saved = self._save(wanted, boost)
            draft = Draft(read_pixels(saved.content), wanted, saved.content, boost, saved.removed)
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
    ) -> SavedFile:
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
        saved = SavedFile(draft.content, draft.removed)
        if instance_id:
            saved = self._save(draft.wanted, draft.quality_boost, instance_id)
        if self._identity:
            # Keyed, so that only the owner can tell which mark it stands for.
            purpose = f"credentials/1/soft-binding/{message}"
            binding = marked_with.current.derive(purpose)[:16] if marked_with else None
            changes = credentials.Changes(binding, cloaked, read_tags(saved.content).data_mining)
            saved = self._signed(saved, self._identity, changes)
        if saved.content is not draft.content and not np.array_equal(
            read_pixels(saved.content), draft.pixels
        ):
            raise StitchmarkError(
                f"The {self._file.format} file's pixels changed as it was saved. Start from a PNG."
            )
        return saved

    def _signed(
        self, saved: SavedFile, identity: credentials.Identity, changes: credentials.Changes
    ) -> SavedFile:
        content = saved.content
        cleaning = Cleaning(self._keep_location, set(saved.removed))
        content, kept = credentials.sign(
            isobmff.without_base_offsets(content) if self._file.format in ("HEIF", "AVIF") else content,
            f"image/{self._file.format.lower()}",
            identity,
            changes,
            self._original if self._file.has_credentials else None,
            lambda name: cleaning.drops(private_kind(name)),
        )
        return SavedFile(content, in_order(cleaning.removed - ({Removed.CREDENTIALS} if kept else set())))

    def _save(self, pixels: np.ndarray | None, boost: int, instance_id: str = "") -> SavedFile:
        return self._file.save(pixels, boost, self._opt_out, self._keep_location, instance_id)
