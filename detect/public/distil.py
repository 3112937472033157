"""`distil` and `recalibrate`: share out the images, train, calibrate and measure."""

import hashlib
import math
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
from tqdm import tqdm

import ganmark
from detect.finding import is_too_small
from detect.public import storage
from detect.public.calibration import HIGHEST_DEFAULT, WANTED_THRESHOLD, Calibration, images_needed
from detect.public.detector import PublicDetector, Scorer
from detect.public.examples import Examples, throwaway_mark
from detect.public.train import Schooling, new_student, train_student
from ganmark.bands import Patch
from ganmark.keyed import mark_key
from ganmark.reading import Reading
from stitchmark import edits
from stitchmark.data import Source, singles
from stitchmark.errors import InputError
from stitchmark.pixels import flatten
from stitchmark.secret import Secret, require_secret

# Of every so many images, one measures and two train, up to these limits. The rest calibrate.
_ROUND, _MOST_MEASURED, _MOST_HOSTS = 20, 50, 200
MIN_IMAGES = 353
_KEPT_SIDE = 640
_MARKED_Z = 9.0
CARD_EDITS: dict[str, edits.Edit] = {
    "unedited": np.copy,
    **{name: edits.COMMON[name] for name in ("jpeg 50", "half size", "crop 50%", "mirror", "greyscale")},
    "screenshot": edits.screenshot,
}


def _distinct(source: Source, leave_out: Iterable[str] = ()) -> Iterator[tuple[str, np.ndarray]]:
    """Each image once, with its digest. Thumbnails are left out, as they say nothing about real use."""
    seen = set(leave_out)
    for pixels, *_ in singles(source):
        digest = hashlib.sha256(pixels.tobytes()).hexdigest()[:16]
        if digest not in seen and not is_too_small(pixels):
            seen.add(digest)
            yield digest, pixels


def _kept(pixels: np.ndarray) -> np.ndarray:
    return edits.rescale(flatten(pixels), min(1, _KEPT_SIDE / math.sqrt(math.prod(pixels.shape[:2]))))


def _grey(pixels: np.ndarray) -> np.ndarray:
    return edits.greyscale(_kept(pixels))[..., 0].copy()


def _share_out(source: Source, secret: Secret) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """(grey images to train on, images to measure on), by digest."""
    hosts: dict[str, np.ndarray] = {}
    measured: dict[str, np.ndarray] = {}
    key, others = mark_key(secret.current), 0
    for index, (digest, pixels) in enumerate(_distinct(source)):
        if Reading.of(key, Patch.whole(pixels)).z > _MARKED_Z:
            raise InputError("The data holds images with this secret's mark. Give unmarked images only.")
        if index % _ROUND < 2 and len(hosts) < _MOST_HOSTS:
            hosts[digest] = _grey(pixels)
        elif index % _ROUND == 2 and len(measured) < _MOST_MEASURED:
            measured[digest] = _kept(pixels)
        else:
            others += 1
    if others < images_needed(HIGHEST_DEFAULT):
        raise InputError(
            f"Distilling needs at least {MIN_IMAGES} distinct images of 200×200 px or more, to keep false "
            f"hits below {HIGHEST_DEFAULT:.0%}, but the data has {len(hosts) + len(measured) + others}. "
            f"With {images_needed(WANTED_THRESHOLD) + _MOST_HOSTS + _MOST_MEASURED:,} they stay below "
            f"{WANTED_THRESHOLD:.1%}."
        )
    return hosts, measured


def _calibrate(
    scorer: Scorer, source: Source, leave_out: Iterable[str], rng: np.random.Generator, verbose: int | str
) -> Calibration:
    """An image counts with or without a stranger's mark, whichever scores higher, to cover both."""
    logits = [
        max(scorer(pixels), scorer(throwaway_mark(_grey(pixels), rng)))
        for _, pixels in tqdm(
            _distinct(source, leave_out), "Calibrating", unit=" images", disable=None if verbose else True
        )
    ]
    return Calibration.of(np.array(logits))


def _measure(detector: PublicDetector, images: Iterable[np.ndarray], secret: Secret) -> storage.Card:
    rows, stranger = [], Secret.create()
    for pixels in images:
        with suppress(InputError):  # too noisy to hold a mark
            marked = np.asarray(ganmark.mark(pixels, secret))
            copies = {f"marked, {name}": edit(marked) for name, edit in CARD_EDITS.items()}
            copies |= {
                "unmarked": pixels,
                "another secret's mark": np.asarray(ganmark.mark(pixels, stranger, refine=False)),
            }
            rows.append({name: detector.find(copy).found for name, copy in copies.items()})
    found = {name: float(np.mean([row[name] for row in rows])) for name in rows[0]} if rows else {}
    measured = {
        "measured_on": len(rows),
        "measured_at": detector.calibration.checked(),
        "found": found,
    }
    return detector.card.model_copy(update=measured)


def distil(
    secret: Secret,
    source: Source,
    schooling: Schooling | None = None,
    *,
    checkpoint_dir: str | os.PathLike[str] | None = None,
    seed: int | None = None,
    verbose: int | str = "auto",
) -> PublicDetector:
    """Train a detector to publish, for the secret's current key.

    Args:
        secret: The owner's secret. The detector learns only the public layer of its mark.
        source: At least 353 unrelated, unmarked images, from any source of the loader. A tenth (at most
            200) train the detector, a twentieth (at most 50) measure it, and the rest calibrate it.
        schooling: The training schedule.
        checkpoint_dir: With it, a stopped run resumes.
        seed: Of the training examples. It never seeds a key of yours.
        verbose: As in Keras.

    Returns:
        The detector, with the rates measured on its `card`.

    Raises:
        InputError: There are too few images, or some hold this secret's mark.
    """
    key, schooling = mark_key(require_secret(secret).current), schooling or Schooling()
    hosts, measured = _share_out(source, secret)
    card = storage.Card(key=key.fingerprint, trained_on=tuple(sorted(hosts)))
    if checkpoint_dir is not None:
        # Another key, schedule or set of images must not resume this run.
        run = hashlib.sha256(repr((card, schooling)).encode()).hexdigest()[:16]
        checkpoint_dir = Path(checkpoint_dir, run)
    teaching, calibrating = np.random.default_rng(seed).spawn(2)
    student = new_student(schooling.pretrained)
    train_student(student, Examples(list(hosts.values()), key, teaching), schooling, checkpoint_dir, verbose)
    scorer = Scorer({storage.CYCLES: key.public.cycles, **storage.weight_arrays(student)}, card.version)
    calibration = _calibrate(scorer, source, [*hosts, *measured], calibrating, verbose)
    card = _measure(PublicDetector(scorer, calibration, card), measured.values(), secret)
    return PublicDetector(scorer, calibration, card)


def recalibrate(detector: PublicDetector, source: Source, *, verbose: int | str = "auto") -> PublicDetector:
    """Give a detector its p-values from your own images. It needs no secret.

    Args:
        detector: A detector of any version.
        source: Unrelated images without its mark, which are streamed. 299 support a threshold of 0.01, and
            2,995 one of 0.001. Repeats and the detector's training images are left out.
        verbose: 0 hides the progress bar.

    Returns:
        The same network with the new calibration.

    Raises:
        InputError: There are fewer than 20 such images.
    """
    calibration = _calibrate(
        detector.scorer, source, detector.card.trained_on, np.random.default_rng(), verbose
    )
    return PublicDetector(detector.scorer, calibration, detector.card)
