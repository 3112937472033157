"""Cloak, mark and tag one file, and check all three in the bytes that are saved."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import cloak
import detect
from cloak import Evidence
from ganmark.watermark import AlreadyMarkedError, mark_faintly
from protect.seal import is_sealed, seal
from stitchmark.errors import InputError, StitchmarkError
from stitchmark.imagefile import ImageFile, read_pixels, read_tags
from stitchmark.pixels import Image
from stitchmark.secret import Secret

_ROOM_PERCENT = 5


@dataclass(frozen=True, eq=False)
class ProtectedFile:
    """The file to publish if `ok`, and each layer's result. `cloak` is None if it was protected before."""

    content: bytes = field(repr=False)
    cloak: Evidence | None
    mark: detect.Finding
    had_mark: bool
    data_mining: str | None
    ok: bool = True


def apply_file(
    content: bytes,
    secret: Secret,
    message: int | None = None,
    *,
    style: Image | cloak.Style | str | None = None,
    progress: Callable[[float, str], None] | None = None,
    **settings: Any,
) -> ProtectedFile:
    file, tags = ImageFile.decode(content), read_tags(content)
    earlier = detect.find_mark(file.pixels, secret)
    if earlier and earlier.message != message:
        raise AlreadyMarkedError(earlier.message)
    if earlier and is_sealed(file.pixels, tags.instance_id, secret):
        if not tags.opted_out:
            raise InputError(
                "This file is cloaked and marked, but its opt-out tag was removed. Protect the original."
            )
        return ProtectedFile(content, None, earlier, True, tags.data_mining)
    # Minutes of work must not end in an image that turns out too small to mark, or in damaged XMP.
    marked = mark_faintly(file.pixels, secret, message)
    file.encode(marked, opt_out=True)

    def finish(pixels: np.ndarray) -> np.ndarray:
        nonlocal marked
        marked = mark_faintly(_with_room(file.pixels, pixels), secret, message)
        return marked

    cloaked = cloak.apply_file(content, style, finish=finish, progress=progress, opt_out=True, **settings)
    saved = read_pixels(cloaked.content)
    finding = detect.find_mark(saved, secret)
    readable = finding.found and finding.message == message
    ok = cloaked.took and readable
    result = _sealed(file, marked, saved, seal(saved, secret)) if ok else cloaked.content
    return ProtectedFile(result, cloaked, finding, earlier.found, read_tags(result).data_mining, ok)


def _with_room(original: np.ndarray, cloaked: np.ndarray) -> np.ndarray:
    """The cloak, weakened by about what the mark will cost.

    Otherwise the first check of the budget always fails, and the search that follows may end well below it.
    """
    result, rng = cloaked.copy(), np.random.default_rng(0)
    for row, before in zip(result, original, strict=True):
        change = row.astype(np.int16) - before
        # Rounded at random: a change of a few levels would otherwise stay as it is.
        row[:] = (
            row
            - (_ROOM_PERCENT * change + rng.integers(100, size=row.shape[:1] + (1,) * (row.ndim - 1))) // 100
        )
    return result


def _sealed(file: ImageFile, marked: np.ndarray, measured: np.ndarray, instance_id: str) -> bytes:
    """The seal depends on what a lossy encoder made of `marked`, so that encoding is repeated with it."""
    for boost in range(4 if file.lossy else 1):
        content = file.encode(marked, quality_boost=boost, opt_out=True, instance_id=instance_id)
        if np.array_equal(read_pixels(content), measured):
            return content
    raise StitchmarkError(f"The {file.format} encoder did not give the same pixels twice. Start from a PNG.")
