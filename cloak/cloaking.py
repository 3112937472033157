"""`apply`, `apply_file` and `measure`. All are safe to call from several threads."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypedDict, Unpack

import numpy as np

from cloak.budget import exact_lpips
from cloak.encoders import Encoder, resolve
from cloak.evaluate import Evidence
from cloak.networks.features import feature_network
from cloak.pipeline import Pipeline, Progress
from cloak.preprocess import trainer_view
from cloak.settings import Effort, Settings
from cloak.styles import StyleSource
from stitchmark import metrics
from stitchmark.credentials import Identity
from stitchmark.errors import InputError
from stitchmark.imagefile.removed import Removed
from stitchmark.networks import lpips
from stitchmark.pixels import Image, as_array, like
from stitchmark.publication import Draft, Publication

type Finish = Callable[[np.ndarray], np.ndarray]

# A lossy format gets finer quantisation until its error lies this far below the cloak.
_CLEAR_DECIBELS = 15


class Options(TypedDict, total=False):
    """The fields of `Settings`, as keyword arguments."""

    effort: str | Effort
    budget: float
    encoders: Sequence[str | Encoder]
    judge: str | Encoder | None
    vgg19: str | os.PathLike[str] | None
    side: int


@dataclass(frozen=True, eq=False)
class Cloaked(Evidence):
    """The `Evidence`, and the `image` that it was measured on. Save that losslessly."""

    image: Image = field(repr=False)


@dataclass(frozen=True, eq=False)
class CloakedFile(Evidence):
    """The `Evidence`, the `content` of the file that it was measured on, and what was `removed` from it."""

    content: bytes = field(repr=False)
    removed: tuple[Removed, ...] = ()


class _Pixels(NamedTuple):
    pixels: np.ndarray


def load_models(**settings: Unpack[Options]) -> None:
    """Download and build now what a cloak needs. Otherwise the first call does; it happens once.

    Args:
        **settings: The fields of `Settings`.

    Returns:
        Nothing. The networks are kept for the process.

    Raises:
        InputError: A setting is wrong, or weights cannot be had.
    """
    chosen = Settings(**settings)
    for encoder in (*chosen.encoders, *chosen.judges):
        resolve(encoder, chosen.vgg19)
    feature_network(chosen.vgg19)
    lpips.backbone()


def _finished(pixels: np.ndarray, finish: Finish | None) -> np.ndarray:
    return pixels if finish is None else as_array(like(pixels, as_array(finish(pixels))))


def apply(
    image: Image,
    style: StyleSource | None = None,
    *,
    finish: Finish | None = None,
    progress: Progress | None = None,
    **settings: Unpack[Options],
) -> Cloaked:
    """Cloak an image, so that image generators' encoders see it nearer to another style.

    Args:
        image: A uint8 array (H×W, H×W×3 or H×W×4) or a PIL image, at least 64 px a side.
        style: An image, a name from `STYLES`, or a `Style`. By default the bundled one furthest from `image`.
        finish: From uint8 pixels to others of that shape, such as a watermark. It runs after the cloak and
            before the budget and the effect are measured, several times.
        progress: Gets the share of the work done and the stage's name. What it raises ends the call.
        **settings: The fields of `Settings`, such as `effort="fast"` or `budget=0.03`.

    Returns:
        The evidence, and an `.image` of the same kind and size. Publish it only if `.took`.

    Raises:
        InputError: The image is too small, too long or too large; a setting is wrong; weights cannot be
            had; or `finish` alone is over the budget.

    Example:
        >>> import PIL.Image
        >>> result = cloak.apply(PIL.Image.open("photo.jpg"), "starry-night")  # doctest: +SKIP
        >>> result.took, result.measured  # doctest: +SKIP
        (True, ['Stable Diffusion 1 and 2', 'SDXL'])
    """
    pipeline = Pipeline(as_array(image), style, Settings(**settings), progress)
    # A PIL image of inks or of 16 bits does not hold exactly the pixels that it is given.
    saved, evidence = pipeline.cloak(lambda pixels: _Pixels(as_array(like(image, _finished(pixels, finish)))))
    return Cloaked(**vars(evidence), image=like(image, saved.pixels))


def draft_file(
    publication: Publication,
    style: StyleSource | None = None,
    *,
    finish: Finish | None = None,
    until: Callable[[np.ndarray], bool] | None = None,
    progress: Progress | None = None,
    **settings: Unpack[Options],
) -> tuple[Evidence, Draft]:
    """The part of `apply_file` that `protect` shares: all but the last step of publishing.

    Args:
        publication: The original file.
        style: As for `apply`.
        finish: As for `apply`.
        until: Another test that the saved pixels must pass, such as that a mark reads back. A lossy format
            is encoded more finely until they do.
        progress: As for `apply`.
        **settings: The fields of `Settings`.

    Returns:
        The evidence, and the encoding that it was measured on.

    Raises:
        InputError: As for `apply`.
    """
    pipeline = Pipeline(publication.pixels, style, Settings(**settings), progress)
    side = pipeline.canvas.file_side

    def save(pixels: np.ndarray) -> Draft:
        pixels = _finished(pixels, finish)
        wanted = trainer_view(pixels, side)
        enough = metrics.psnr(wanted, pipeline.canvas.view(side)) + _CLEAR_DECIBELS

        def clear(saved: np.ndarray) -> bool:
            return metrics.psnr(wanted, trainer_view(saved, side)) >= enough and (not until or until(saved))

        return publication.encode(pixels, until=clear)

    draft, evidence = pipeline.cloak(save)
    return evidence, draft


def apply_file(
    content: bytes,
    style: StyleSource | None = None,
    *,
    finish: Finish | None = None,
    progress: Progress | None = None,
    opt_out: bool = False,
    keep_location: bool = False,
    sign: Identity | None = None,
    **settings: Unpack[Options],
) -> CloakedFile:
    """Cloak an image file, and measure everything on the bytes that are returned.

    Args:
        content: The file's bytes.
        style: As for `apply`.
        finish: As for `apply`.
        progress: As for `apply`.
        opt_out: Also tag the file as not for AI training.
        keep_location: Keep the GPS position, which is otherwise removed.
        sign: Sign the file with Content Credentials.
        **settings: The fields of `Settings`.

    Returns:
        The evidence, `.content` in the same format, and what was `.removed`. Publish it only if `.took`.

    Raises:
        InputError: As for `apply`, or the file cannot be read, written back, tagged or signed.
    """
    publication = Publication(content, opt_out=opt_out, keep_location=keep_location, sign=sign)
    evidence, draft = draft_file(publication, style, finish=finish, progress=progress, **settings)
    published = publication.finish(draft, cloaked=evidence.took)
    return CloakedFile(**vars(evidence), content=published.content, removed=published.removed)


def measure(
    original: Image,
    changed: Image,
    style: StyleSource | None = None,
    *,
    progress: Progress | None = None,
    **settings: Unpack[Options],
) -> Evidence:
    """Measure any changed copy of a work, such as a cloaked one that a website has recompressed.

    Args:
        original: The work.
        changed: The copy, of the same size.
        style: The style that it was cloaked towards.
        progress: As for `apply`.
        **settings: The fields of `Settings`.

    Returns:
        The same evidence that `apply` gives.

    Raises:
        InputError: The sizes differ, or as for `apply`.
    """
    before, after = as_array(original), as_array(changed)
    if before.shape[:2] != after.shape[:2]:
        sizes = " and ".join(f"{image.shape[1]}×{image.shape[0]}" for image in (before, after))
        raise InputError(f"A cloak is measured on two images of one size, but got {sizes}. Resize one.")
    pipeline = Pipeline(before, style, Settings(**settings), progress)
    evidence = pipeline.weigh(after, *exact_lpips(before, after, pipeline.settings.side))
    return pipeline.with_edits(evidence, after)
