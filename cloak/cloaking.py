"""`apply`, `apply_file` and `measure`. All are safe to call from several threads."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cloak.budget import Saved, full_size_lpips
from cloak.encoders import resolve
from cloak.evidence import Evidence
from cloak.features import feature_network
from cloak.job import Job, Progress
from cloak.preprocess import trainer_view
from cloak.settings import Settings
from cloak.styles import StyleSource
from stitchmark import metrics
from stitchmark.errors import InputError
from stitchmark.imagefile import ImageFile, read_pixels
from stitchmark.pixels import Image, as_array, like

Finish = Callable[[np.ndarray], np.ndarray]

# A lossy format gets finer quantisation until its error lies this far below the cloak.
_CLEAR_DECIBELS = 9


@dataclass(frozen=True, eq=False)
class Cloaked(Evidence):
    image: Image = field(repr=False)


@dataclass(frozen=True, eq=False)
class CloakedFile(Evidence):
    content: bytes = field(repr=False)


def load_models(**settings: Any) -> None:
    """Download and build now what these `Settings` need. Otherwise the first call does; it happens once."""
    chosen = Settings(**settings)
    for encoder in (*chosen.encoders, chosen.judge):
        resolve(encoder, chosen.vgg19)
    feature_network(chosen.vgg19)


def _finished(pixels: np.ndarray, finish: Finish | None) -> np.ndarray:
    return pixels if finish is None else as_array(like(pixels, as_array(finish(pixels))))


def apply(
    image: Image,
    style: StyleSource | None = None,
    *,
    finish: Finish | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> Cloaked:
    """Cloak `image`. The result's `.image` is of the same kind and size; publish it only if `.took`.

    Args:
        style: An image, a name from `STYLES`, or a `Style`. By default the bundled one furthest from `image`.
        finish: From uint8 pixels to others of that shape, such as a watermark. It runs after the cloak and
            before the budget and the effect are measured, perhaps several times.
        progress: Gets the share of the work done and the stage's name. What it raises ends the call.
        **settings: The fields of `Settings`, such as `effort="fast"` or `budget=0.03`.
    """
    job = Job(as_array(image), style, Settings(**settings), progress)
    # A PIL image of inks or of 16 bits does not hold exactly the pixels that it is given.
    saved, evidence = job.cloak(lambda pixels: Saved(as_array(like(image, _finished(pixels, finish)))))
    return Cloaked(**vars(evidence), image=like(image, saved.pixels))


def apply_file(
    content: bytes,
    style: StyleSource | None = None,
    *,
    finish: Finish | None = None,
    progress: Progress | None = None,
    opt_out: bool = False,
    **settings: Any,
) -> CloakedFile:
    """As `apply`, from a file's bytes to `.content` in the same format, on which everything is measured.

    `opt_out` also tags the file as not for AI training.
    """
    chosen, file = Settings(**settings), ImageFile.decode(content)
    job = Job(file.pixels, style, chosen, progress)

    def save(pixels: np.ndarray) -> Saved:
        pixels = _finished(pixels, finish)
        wanted = trainer_view(pixels, chosen.side)
        enough = metrics.psnr(wanted, job.view) + _CLEAR_DECIBELS
        for boost in range(4 if file.lossy else 1):
            encoded = file.encode(pixels, quality_boost=boost, opt_out=opt_out)
            saved = Saved(read_pixels(encoded), encoded)
            if metrics.psnr(wanted, trainer_view(saved.pixels, chosen.side)) >= enough:
                break
        return saved

    saved, evidence = job.cloak(save)
    return CloakedFile(**vars(evidence), content=saved.content)


def measure(
    original: Image,
    changed: Image,
    style: StyleSource | None = None,
    *,
    progress: Progress | None = None,
    **settings: Any,
) -> Evidence:
    """The budget and the effect of any changed copy of `original`. Give the `style` it was cloaked with."""
    before, after = as_array(original), as_array(changed)
    if before.shape[:2] != after.shape[:2]:
        sizes = " and ".join(f"{image.shape[1]}×{image.shape[0]}" for image in (before, after))
        raise InputError(f"A cloak is measured on two images of one size, but got {sizes}. Resize one.")
    job = Job(before, style, Settings(**settings), progress)
    at_scale = metrics.lpips(job.view, trainer_view(after, job.settings.side))
    return job.weigh(after, full_size_lpips(before, after, job.settings.side, at_scale), at_scale)
