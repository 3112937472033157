"""`mark` and `mark_file`. Neither returns until it has read the mark back from its result."""

import itertools
import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ganmark import grid, reading, version1
from ganmark.backend import Array, Backend
from ganmark.bands import Patch
from ganmark.embedding import PLAIN, REFINED, Embedding
from ganmark.generator import Generator
from ganmark.keyed import MarkKey, mark_key
from ganmark.message import checked_message
from ganmark.reading import Reading
from ganmark.significance import log_tail
from ganmark.sync import aligned
from stitchmark import edits
from stitchmark.credentials import Identity
from stitchmark.errors import InputError
from stitchmark.imagefile.removed import Removed
from stitchmark.metrics import psnr
from stitchmark.pixels import Image, as_array, flatten, like
from stitchmark.publication import Draft, Publication
from stitchmark.secret import Secret, require_secret

if TYPE_CHECKING:
    import keras

MIN_SIDE, MIN_PIXELS = 48, 96 * 96
TOO_SMALL = f"too small to hold a mark. It needs {MIN_SIDE} px on each side, and the area of 96×96."
UNREADABLE = (
    "The mark cannot be read back from this image: it is blank, too small, or almost all transparent. "
    "A mark is bound to the shapes in a picture, so it needs some."
)
WEAK = "This picture has too little detail to keep its mark through a typical upload."
EARLIER_MARK_CHANCE = 1e-9
# Clear of the score that a secret with 1,000 keys needs for p < 1e-6.
READABLE_Z = 9.0
# No upload has been seen to hurt a mark whose lattice scores this, on a picture with this share of detail and
# this many pixels. Compression does more harm to smaller chips.
_AMPLE_LATTICE, _AMPLE_VISIBLE, _AMPLE_PIXELS = 18.0, 0.5, 720 * 480
# A lossy format gets finer quantisation until the saved mark scores this, or keeps this share of its score.
_ROBUST_Z, _KEPT_SHARE = 20.0, 0.85
# A typical upload: the longest side, or for a strip the width, and WebP's quality.
_UPLOAD_SIDE, _UPLOAD_QUALITY = 1080, 75
_WEBP_SIDE = 16383


class AlreadyMarkedError(InputError):
    """The image carries this secret's mark with another message. Two marks would name two customers.

    Args:
        found: The message that it has, or None if that cannot be read.
    """

    def __init__(self, found: int | None) -> None:
        carried = "no readable message" if found is None else f"message {found}"
        super().__init__(f"This image already has your mark, with {carried}. Mark the original instead.")


class WeakMarkWarning(UserWarning):
    """`mark` returned a mark that reads back, but that a typical upload would lose even at full strength."""


@dataclass(frozen=True)
class MarkedFile:
    """What `mark_file` returns.

    Attributes:
        content: The marked file's bytes.
        score: How clearly the mark reads from them, in standard deviations.
        psnr: In decibels, between the saved file and the input. None if that already had this very mark.
        weak: Even at full strength, the mark or its message did not survive a typical upload.
        removed: What the input held and the copy does not, such as its location.
    """

    content: bytes
    score: float
    psnr: float | None
    weak: bool = False
    removed: tuple[Removed, ...] = ()


def upload_sides(sides: Array, xp: Backend = np) -> Array:
    """At most 1,080 px on the short side, and a little more than that on average."""
    factor = xp.minimum(
        _UPLOAD_SIDE / xp.minimum(sides[0], sides[1]), 1.25 * _UPLOAD_SIDE / xp.sqrt(sides[0] * sides[1])
    )
    return xp.minimum(xp.round(sides * xp.minimum(factor, 1)), _WEBP_SIDE)


def uploaded(pixels: np.ndarray) -> np.ndarray:
    """As a site would show it: on white, shrunk to fit a screen, as WebP of quality 75."""
    shown = pixels if pixels.ndim == 2 else flatten(pixels)
    return edits.webp(grid.resampled(shown, grid.shape_by(upload_sides, shown.shape[:2])), _UPLOAD_QUALITY)


class Marking:
    """One picture on its way to a mark that reads back.

    Attributes:
        earlier: The reading of this very mark, if the picture has it already.

    Raises:
        AlreadyMarkedError: It has this secret's mark with another message.
    """

    def __init__(self, pixels: np.ndarray, secret: Secret, message: int | None) -> None:
        height, width = pixels.shape[:2]
        if min(height, width) < MIN_SIDE or height * width < MIN_PIXELS:
            raise InputError(f"A {width}×{height} image is {TOO_SMALL}")
        self._pixels, self._message = pixels, checked_message(message)
        self._keys = [mark_key(key) for key in reversed(require_secret(secret).keys)]
        self._key, self._patch = self._keys[0], Patch.whole(pixels)
        self._unmarked = Reading.of(self._key, self._patch)
        self.earlier = self._earlier()

    def _readings(self, key: MarkKey) -> Iterator[tuple[Reading | version1.Reading, bool]]:
        """Each with whether it reads the whole picture."""
        patches = [(self._patch, True)]
        # A small image may be a shrunken copy, whose mark lies on the grid of the full-size one.
        if (full := grid.scaled_shape(self._pixels.shape[:2])) != self._patch.colours.shape[:2]:
            patches.append((Patch.whole(self._pixels, full), True))
        # Only a message names a customer, so only then is a crop worth the search.
        parts = aligned(self._pixels, key) if self._message is not None else ()
        for patch, whole in itertools.chain(patches, ((Patch(*part), False) for part in parts)):
            found = self._unmarked if (key, patch) == (self._key, self._patch) else Reading.of(key, patch)
            yield found, whole
            detail = found.correlation.pyramid.unpadded(found.correlation.residuals[0])
            yield version1.Reading.of(key, grid.fold(detail, patch.origin)), whole

    def _earlier(self) -> Reading | version1.Reading | None:
        for found, whole in (each for key in self._keys for each in self._readings(key)):
            tries = reading.TRIES if isinstance(found, Reading) else version1.TRIES
            if log_tail(found.z, tries) < math.log(EARLIER_MARK_CHANCE) and getattr(found, "fits", True):
                if (carried := found.message()) != self._message:
                    raise AlreadyMarkedError(carried)
                if whole and found.z >= READABLE_Z:
                    return found
        return None

    def read(self, pixels: np.ndarray) -> Reading:
        """The reading of a whole copy, at any size."""
        return Reading.of(self._key, Patch.whole(pixels, self._patch.colours.shape[:2]))

    def holds(self, found: Reading) -> bool:
        return (
            found.z >= READABLE_Z
            and found.fits
            and (self._message is None or found.message() == self._message)
        )

    def is_ample(self, found: Reading) -> bool:
        large = math.prod(self._pixels.shape[:2]) >= _AMPLE_PIXELS
        return large and found.bands[-1] > _AMPLE_LATTICE and found.visible.mean() > _AMPLE_VISIBLE

    def attempts(
        self, refine: bool, model: keras.Model | None, generator: Generator | None
    ) -> Iterator[np.ndarray]:
        """Marked pixels, the least changed first."""
        classifier = None
        if refine:
            from ganmark.classifier import classifier_of
            from stitchmark.networks.precision import fastest_dtype

            classifier = classifier_of(model, fastest_dtype())
        budget = REFINED if refine else PLAIN
        embedding = Embedding(
            self._pixels, self._key, self._message, generator, budget, self._unmarked.correlation
        )
        for strength, spare in embedding.plan():
            yield embedding.pixels(strength, spare, classifier)


def _first_strong[T](results: Iterator[tuple[T, Callable[[], bool]]]) -> tuple[T, bool]:
    """The first result that is strong, else the last, with whether it is weak."""
    last = None
    for last, is_strong in results:
        if is_strong():
            return last, False
    if last is None:
        raise InputError(UNREADABLE)
    return last, True


def marked_pixels(
    pixels: np.ndarray,
    secret: Secret,
    message: int | None,
    refine: bool,
    classifier: keras.Model | None = None,
    generator: Generator | None = None,
) -> tuple[np.ndarray, bool]:
    """As `mark`, with whether the result is weak in place of a warning."""
    marking = Marking(pixels, secret, message)
    if marking.earlier:
        return pixels.copy(), False

    def is_strong(marked: np.ndarray, found: Reading) -> bool:
        return marking.is_ample(found) or marking.holds(marking.read(uploaded(marked)))

    readable = (
        (marked, partial(is_strong, marked, found))
        for marked in marking.attempts(refine, classifier, generator)
        if marking.holds(found := marking.read(marked))
    )
    return _first_strong(readable)


def mark(
    image: Image,
    secret: Secret,
    message: int | None = None,
    refine: bool = True,
    *,
    classifier: keras.Model | None = None,
    generator: Generator | None = None,
) -> Image:
    """Put an invisible mark on an image, which `detect.find_mark` finds again in copies.

    The mark is bound to this picture, so that it counts for no other. It is read back before it is returned,
    and made stronger if a typical upload would lose it.

    Args:
        image: A uint8 array (H×W, H×W×3 or H×W×4) or a PIL image.
        secret: Its newest key makes the mark.
        message: A 64-bit number for the mark to carry, such as a customer's.
        refine: Make the mark stronger, and add FGSM steps that mislead `classifier`. This takes the PSNR from
            45 dB to 41 dB. Without it, nothing is downloaded and TensorFlow is not loaded.
        classifier: A Keras model of square RGB images in 0..1. By default ImageNet ResNet-18.
        generator: One from `train_generator`, in place of the shipped one.

    Returns:
        The same kind of image, at the same size. One that has this very mark already is unchanged.

    Raises:
        AlreadyMarkedError: The image, or the one it was cropped from, has this secret's mark with another
            message.
        InputError: The image is too small or blank, or an argument is not of the kind above.

    Warns:
        WeakMarkWarning: Even at full strength, the mark or its message did not survive a typical upload.

    Examples:
        >>> secret = stitchmark.Secret.create()
        >>> photo = stitchmark.imagefile.read_pixels("photo.jpg")
        >>> marked = ganmark.mark(photo, secret, message=42, refine=False)
        >>> detect.find_mark(marked, secret).message
        42
    """
    marked, weak = marked_pixels(as_array(image), secret, message, refine, classifier, generator)
    if weak:
        warnings.warn(WEAK, WeakMarkWarning, stacklevel=2)
    return like(image, marked)


def mark_file(
    content: bytes,
    secret: Secret,
    message: int | None = None,
    refine: bool = True,
    *,
    classifier: keras.Model | None = None,
    generator: Generator | None = None,
    opt_out: bool = False,
    keep_location: bool = False,
    sign: Identity | None = None,
) -> MarkedFile:
    """As `mark`, from a file's bytes to those of a file of the same format. Safe to call from many threads.

    The mark is read back from the saved file, and again after a typical upload.

    Args:
        content: An image file's bytes.
        secret: Its newest key makes the mark.
        message: A 64-bit number for the mark to carry.
        refine: As for `mark`.
        classifier: As for `mark`.
        generator: As for `mark`.
        opt_out: Also tag the file as not for AI training.
        keep_location: Keep the GPS position, which is otherwise removed.
        sign: Sign the file with Content Credentials.

    Returns:
        The file, with its score, whether it is weak, and what was removed from it.

    Raises:
        AlreadyMarkedError: The image has this secret's mark with another message.
        InputError: The file cannot be read or written back, or its image is too small or blank.

    Examples:
        >>> from pathlib import Path
        >>> secret = stitchmark.Secret.create()
        >>> saved = ganmark.mark_file(Path("photo.jpg").read_bytes(), secret, refine=False)
        >>> saved.weak
        False
    """
    file = Publication(content, opt_out=opt_out, keep_location=keep_location, sign=sign)
    marking = Marking(file.pixels, secret, message)

    def saved(marked: np.ndarray) -> Iterator[tuple[tuple[Draft, float], Callable[[], bool]]]:
        readings = [marking.read(marked)]

        def is_robust(pixels: np.ndarray) -> bool:
            readings.append(readings[0] if np.array_equal(pixels, marked) else marking.read(pixels))
            return readings[-1].z >= min(_ROBUST_Z, _KEPT_SHARE * readings[0].z) and marking.holds(
                readings[-1]
            )

        draft = file.encode(marked, is_robust)
        if marking.holds(readings[-1]):
            yield (draft, readings[-1].z), lambda: marking.holds(marking.read(uploaded(draft.pixels)))

    if marking.earlier:
        draft, score, weak = file.encode(file.pixels), marking.earlier.z, False
    else:
        attempts = marking.attempts(refine, classifier, generator)
        (draft, score), weak = _first_strong(result for marked in attempts for result in saved(marked))
    final = file.finish(draft, marked_with=secret, message=message)
    decibels = None if marking.earlier else psnr(file.pixels, draft.pixels)
    return MarkedFile(final.content, score, decibels, weak, final.removed)
