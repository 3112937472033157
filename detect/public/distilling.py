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
from detect.public import stored
from detect.public.calibration import MIN_IMAGES, Calibration
from detect.public.detector import PublicDetector, Scorer
from detect.public.lessons import Lessons, throwaway_mark
from detect.public.student import Schooling, train_student
from ganmark.keyed import mark_key
from ganmark.read import Gridded
from stitchmark import edits
from stitchmark.data import Source, singles
from stitchmark.errors import InputError
from stitchmark.pixels import flatten
from stitchmark.secret import Secret, require_secret

_MOST_HOSTS, _MOST_MEASURED = 400, 50
# Of every 8 images, until those limits are reached. The rest calibrate.
_HOSTS, _MEASURED = (0, 1), (2,)
_KEPT_SIDE = 640
_MARKED_Z = 9.0
CARD_EDITS = ("none", "jpeg 50", "half size", "crop 50%", "mirror", "greyscale")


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


def _share_out(source: Source, secret: Secret) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """(grey images to train on, images to measure on), by digest."""
    hosts: dict[str, np.ndarray] = {}
    measured: dict[str, np.ndarray] = {}
    key, others = mark_key(secret.current), 0
    for index, (digest, pixels) in enumerate(_distinct(source)):
        if Gridded(pixels).reading(key).z > _MARKED_Z:
            raise InputError("The data holds images with this secret's mark. Give unmarked images only.")
        if index % 8 in _HOSTS and len(hosts) < _MOST_HOSTS:
            hosts[digest] = edits.greyscale(_kept(pixels))[..., 0].copy()
        elif index % 8 in _MEASURED and len(measured) < _MOST_MEASURED:
            measured[digest] = _kept(pixels)
        else:
            others += 1
    if others < MIN_IMAGES:
        raise InputError(
            f"Distilling needs at least 35 distinct images of 200×200 px or more, but the data has "
            f"{len(hosts) + len(measured) + others}. A few thousand photos make the best detector."
        )
    return hosts, measured


def _calibrate(
    scorer: Scorer, source: Source, leave_out: Iterable[str], rng: np.random.Generator, verbose: int | str
) -> Calibration:
    """An image counts with or without a stranger's mark, whichever scores higher, to cover both."""
    logits = [
        max(scorer(pixels), scorer(throwaway_mark(pixels, rng).pixels()))
        for _, pixels in tqdm(
            _distinct(source, leave_out), "Calibrating", unit=" images", disable=not verbose
        )
    ]
    return Calibration.of(np.array(logits))


def _measure(detector: PublicDetector, images: Iterable[np.ndarray], secret: Secret) -> stored.Facts:
    rows, stranger = [], Secret.create()
    for pixels in images:
        with suppress(InputError):  # too noisy to hold a mark
            marked = np.asarray(ganmark.mark(pixels, secret))
            copies = {f"marked, {name}": edits.COMMON[name](marked) for name in CARD_EDITS}
            copies |= {
                "unmarked": pixels,
                "another secret's mark": np.asarray(ganmark.mark(pixels, stranger, refine=False)),
            }
            rows.append({name: detector.find(copy).found for name, copy in copies.items()})
    found = (
        {name.replace("none", "unedited"): float(np.mean([row[name] for row in rows])) for name in rows[0]}
        if rows
        else {}
    )
    measured = {
        "measured_on": len(rows),
        "measured_at": detector.calibration.default_threshold,
        "found": found,
    }
    return detector.facts.model_copy(update=measured)


def distil(
    secret: Secret,
    source: Source,
    schooling: Schooling | None = None,
    *,
    checkpoint_dir: str | os.PathLike[str] | None = None,
    seed: int | None = None,
    verbose: int | str = "auto",
) -> PublicDetector:
    """Train a detector for the secret's current key, on unmarked images from any source of the loader.

    A quarter of the images (at most 400) train it, an eighth (at most 50) measure it, and the rest calibrate
    it. With `checkpoint_dir`, a stopped run resumes.
    """
    key, schooling = mark_key(require_secret(secret).current), schooling or Schooling()
    hosts, measured = _share_out(source, secret)
    if checkpoint_dir is not None:
        # Another key, schedule or set of images must not resume this run.
        run = hashlib.sha256(repr((key.fingerprint, schooling, list(hosts))).encode()).hexdigest()[:16]
        checkpoint_dir = Path(checkpoint_dir, run)
    teaching, calibrating = np.random.default_rng(seed).spawn(2)
    lessons = Lessons(list(hosts.values()), key, schooling.distil, teaching)
    scorer = Scorer(stored.weight_arrays(train_student(lessons, schooling, checkpoint_dir, verbose)))
    calibration = _calibrate(scorer, source, [*hosts, *measured], calibrating, verbose)
    detector = PublicDetector(
        scorer, calibration, stored.Facts(key=key.fingerprint, trained_on=tuple(sorted(hosts)))
    )
    return PublicDetector(scorer, calibration, _measure(detector, measured.values(), secret))


def recalibrate(detector: PublicDetector, source: Source, *, verbose: int | str = "auto") -> PublicDetector:
    """The same detector with p-values from your own unmarked images, which are streamed. Needs no secret."""
    calibration = _calibrate(
        detector.scorer, source, detector.facts.trained_on, np.random.default_rng(), verbose
    )
    return PublicDetector(detector.scorer, calibration, detector.facts)
