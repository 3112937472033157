"""One target for a whole portfolio. Cloaks that pull in different directions average out in training."""

import hashlib
import json
import os
from collections.abc import Iterable
from pathlib import Path

from absl import logging

from cloak.styles import STYLES, Style, StyleSource, choose_style
from stitchmark import pixels
from stitchmark.atomic import write_file
from stitchmark.errors import InputError

FORMAT, VERSION = "stitchmark-cloak-style", 1


def identity(style: Style) -> str:
    """A bundled style's name, or a digest that does not give a custom one away."""
    return style.name if style.name in STYLES else hashlib.sha256(style.pixels.tobytes()).hexdigest()


def _recorded(record: Path) -> str | None:
    if not record.exists():
        return None
    try:
        stored = json.loads(record.read_bytes())
    except ValueError:
        stored = None
    match stored:
        case {"format": kind, "version": version, "style": str(style)} if (kind, version) == (
            FORMAT,
            VERSION,
        ):
            return style
    raise InputError(
        f"{record} is not a style record of version {VERSION}. Upgrade stitchmark, or delete the file and "
        "name the portfolio's style."
    )


def portfolio_style(
    record: str | os.PathLike[str],
    works: Iterable[pixels.Image],
    style: StyleSource | None = None,
    vgg19: str | os.PathLike[str] | None = None,
) -> Style:
    """Give a portfolio one target style, and keep it from run to run.

    Args:
        record: A small file, which is written if it does not already hold this choice.
        works: Some of the portfolio. They are read only if a style has to be chosen.
        style: A style to use and record, whatever was recorded before.
        vgg19: As in `Settings`.

    Returns:
        `style`, else the one in `record`, else the bundled one that is furthest from `works`.

    Raises:
        InputError: The record is damaged or too new, or stands for an image of your own that was not given.
    """
    earlier = _recorded(Path(record))
    if style is None and earlier not in (None, *STYLES):
        raise InputError(
            f"This portfolio was cloaked towards an image of your own, says {record}. "
            "Name that image as the style again."
        )
    source = earlier if style is None else style
    chosen = choose_style(works, vgg19) if source is None else Style.of(source)
    if identity(chosen) != earlier:
        if earlier:
            logging.warning("This portfolio had another target style. Cloak its earlier works again too.")
        content = json.dumps({"format": FORMAT, "version": VERSION, "style": identity(chosen)})
        write_file(record, content.encode(), replace=True)
    return chosen
