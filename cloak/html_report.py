"""A page on which an artist can see what the cloak did. It holds the originals, so it is private."""

import base64
import io
from collections.abc import Callable, Iterable
from typing import NamedTuple

import jinja2
import numpy as np
import PIL.Image
from keras import ops

from cloak import evaluate
from cloak.encoders import checkpoint, resolve
from cloak.evaluate import Evidence
from cloak.families import NOT_MEASURED
from cloak.networks import autodiff, autoencoder
from cloak.preprocess import long_axis, panels, to_uint8, to_unit, trainer_view
from stitchmark import metrics
from stitchmark.networks.once import once
from stitchmark.pixels import Image, as_array

DIFFERENCE_GAIN = 4


class ReportEntry(NamedTuple):
    """One work on the page: its `name`, the `original` and `cloaked` images, and the `evidence`."""

    name: str
    original: Image
    cloaked: Image
    evidence: Evidence


@once
def _decoder(name: str) -> Callable:
    model = autoencoder.decoder(checkpoint(name))
    return autodiff.traced(lambda latent: model(latent))


def round_trip(name: str, view: np.ndarray) -> np.ndarray:
    """What an autoencoder makes of uint8 RGB `view`, whose sides are multiples of 8."""
    return to_uint8(ops.convert_to_numpy(_decoder(name)(resolve(name).encode(to_unit(view))))[0])


def _copied(view: np.ndarray) -> np.ndarray:
    copies = [round_trip("sd", evaluate.whole_cells(panel)) for (panel,) in panels(view)]
    return np.concatenate(copies, long_axis(view))


def _address(picture: np.ndarray) -> str:
    file = io.BytesIO()
    # Lossless, because compression would hide or add the very artefacts that the artist looks for.
    PIL.Image.fromarray(picture).save(file, "PNG")
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()


def _section(entry: ReportEntry) -> dict[str, object]:
    side = min(entry.evidence.target.shape[:2])
    before, after = (trainer_view(as_array(image), side) for image in (entry.original, entry.cloaked))
    trips = _copied(before), _copied(after)
    difference = 128 + DIFFERENCE_GAIN * (after.astype(np.int16) - before)
    pictures = {
        "Original": before,
        "Cloaked": after,
        f"Difference, {DIFFERENCE_GAIN} times as strong": difference.clip(0, 255).astype(np.uint8),
        "Stable Diffusion's copy of the original": trips[0],
        "Stable Diffusion's copy of the cloaked work": trips[1],
        "Target": entry.evidence.target,
    }
    return {
        "name": entry.name,
        "evidence": entry.evidence,
        "between_trips": metrics.lpips(*trips),
        "pictures": {caption: _address(picture) for caption, picture in pictures.items()},
    }


def report_page(entries: Iterable[ReportEntry]) -> str:
    """Show each work beside its cloak, their difference, the target and Stable Diffusion's copies.

    Args:
        entries: The works. They are read one at a time, so this may be a generator.

    Returns:
        One self-contained HTML page. It holds the originals, so do not publish it.
    """
    pages = jinja2.Environment(loader=jinja2.PackageLoader("cloak"), autoescape=True)
    return pages.get_template("report.html").render(
        sections=map(_section, entries),
        multiple=evaluate.REQUIRED_MULTIPLE,
        floor=evaluate.NOISE_FLOOR,
        not_measured=NOT_MEASURED,
    )
