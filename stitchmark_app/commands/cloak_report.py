"""`stitchmark cloak --report`: the page is made from the files as they lie on disk."""

import contextlib
import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tqdm import tqdm

import cloak
from stitchmark.atomic import refuse_existing, write_file
from stitchmark.errors import InputError
from stitchmark.imagefile import read_pixels
from stitchmark_app import storage
from stitchmark_app.batch.destination import Destination
from stitchmark_app.batch.plan import Plan
from stitchmark_app.batch.report import printable
from stitchmark_app.batch.sources import Source, read
from stitchmark_app.output import tell
from stitchmark_app.storage import Place


def check_place(report: Path, out: Place) -> None:
    if storage.is_inside(report, out):
        raise InputError(
            f"The report holds your originals, so it must stay out of {out}, but got {report}. "
            "Choose a place that you do not publish."
        )
    refuse_existing(report)


def write(
    report: Path,
    sources: Plan,
    out: Place,
    measured: Mapping[bytes, cloak.Evidence],
    style: cloak.Style,
    settings: Mapping[str, Any],
) -> None:
    """`measured` has this run's evidence by the digest of input and output. Other files are measured anew."""

    def entry(source: Source) -> cloak.ReportEntry | None:
        places = (folder / source.name for folder in Destination(out).folders)
        content, outputs = read(source), [storage.read(place) for place in places if storage.exists(place)]
        if not outputs:
            return None
        name, original = printable(str(source.name)), read_pixels(content)
        for output in outputs:
            if (evidence := measured.get(hashlib.sha256(content + output).digest())) is not None:
                return cloak.ReportEntry(name, original, read_pixels(output), evidence)
        cloaked = read_pixels(outputs[0])
        return cloak.ReportEntry(name, original, cloaked, cloak.measure(original, cloaked, style, **settings))

    def entries() -> Iterator[cloak.ReportEntry]:
        for source in tqdm(sources, "report", unit="file", leave=False, disable=None):
            with contextlib.suppress(InputError, OSError):  # The batch has reported it.
                if found := entry(source):
                    yield found

    write_file(report, cloak.report_page(entries()).encode(), private=True)
    tell(printable(f"Wrote {report}. It holds your originals: do not publish it."))
