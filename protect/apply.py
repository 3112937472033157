"""Cloak, mark, tag and sign one file, and check each layer in the bytes that are saved."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Unpack

import numpy as np

import cloak
import detect
import ganmark
from ganmark.watermark import Marking, marked_pixels, uploaded
from protect.layers import LAYERS, budget_for, checked_layers
from protect.seal import is_sealed, seal
from stitchmark.credentials import Identity
from stitchmark.errors import InputError
from stitchmark.imagefile import read_pixels, read_tags
from stitchmark.imagefile.file import SavedFile
from stitchmark.imagefile.removed import Removed
from stitchmark.metrics import psnr
from stitchmark.pixels import Image
from stitchmark.publication import Publication
from stitchmark.secret import Secret, require_secret

if TYPE_CHECKING:
    from cloak import Evidence, Options, Style
    from detect import Finding

# A format that must be compressed again to take a tag is held to this.
_UNSEEN_DECIBELS = 45


@dataclass(frozen=True, eq=False)
class ProtectedFile:
    """The saved file, and each layer's result as measured in it.

    Attributes:
        content: The file's bytes, in the original's format. Publish them only if `ok`.
        ok: Every chosen layer holds.
        cloak: The cloak's budget and effect. None if none was chosen, or if `had_cloak`.
        mark: What `detect.find_mark` says of the saved file. None if no mark was chosen.
        weak: The mark reads back, but would not after a typical upload.
        data_mining: The saved file's opt-out tag, such as "DMI-PROHIBITED-AIMLTRAINING".
        removed: What the original had that the saved file does not.
        had_mark: The input already had this very mark.
        had_cloak: The input had a seal that fits its pixels, so they were left as they were.
    """

    content: bytes = field(repr=False)
    ok: bool
    cloak: Evidence | None
    mark: Finding | None
    weak: bool
    data_mining: str | None
    removed: tuple[Removed, ...]
    had_mark: bool
    had_cloak: bool


def apply_file(
    content: bytes,
    secret: Secret,
    message: int | None = None,
    *,
    layers: Collection[str] = LAYERS,
    style: Image | Style | str | None = None,
    keep_location: bool = False,
    sign: Identity | None = None,
    progress: Callable[[float, str], None] | None = None,
    **settings: Unpack[Options],
) -> ProtectedFile:
    """Make the copy of an artwork that is to be published. Safe to call from many threads.

    Args:
        content: The original file's bytes.
        secret: Keys the mark, and the seal by which a cloaked file is known again.
        message: A number for the mark to carry, such as a customer's.
        layers: Some of "cloak" (hide the style), "mark" (show where a copy came from) and "tag" (ask not
            to be trained on). Only the cloak takes minutes, and needs TensorFlow and a download.
        style: For the cloak to move towards, as in `cloak.apply`.
        keep_location: Keep the GPS position, which is otherwise removed.
        sign: Sign the saved bytes with Content Credentials.
        progress: Gets the share of the cloak that is done and the stage's name. What it raises ends the call.
        **settings: The fields of `cloak.Settings`, such as `effort="fast"`. The `budget` covers the mark
            too, so with a mark its default is 0.07.

    Returns:
        The saved file and each layer's result.

    Raises:
        AlreadyMarkedError: The file has this secret's mark with another message.
        InputError: The file cannot be read, marked, tagged or signed. This is raised before the cloak starts.

    Example:
        >>> from pathlib import Path
        >>> secret = stitchmark.Secret.create()
        >>> saved = protect.apply_file(Path("photo.jpg").read_bytes(), secret, layers=["mark", "tag"])
        >>> saved.ok, saved.mark.found, saved.data_mining
        (True, True, 'DMI-PROHIBITED-AIMLTRAINING')
    """
    layers, secret = checked_layers(layers, message), require_secret(secret)
    opt_out, marking = "tag" in layers, "mark" in layers
    publication = Publication(content, opt_out=opt_out, keep_location=keep_location, sign=sign)
    original, marked_with = publication.pixels, secret if marking else None
    had_cloak = is_sealed(original, read_tags(content).instance_id, secret)
    evidence, had_mark, weak = None, False, False
    saved: SavedFile | ganmark.MarkedFile
    if had_cloak:
        had_mark = marking and Marking(original, secret, message).earlier is not None
        draft = publication.encode(original)
        if had_mark != marking or not np.array_equal(draft.pixels, original):
            raise InputError(
                "This file is cloaked already, and its pixels would have to change. Protect the original."
            )
        saved = publication.finish(draft, marked_with=marked_with, message=message, cloaked=True)
    elif "cloak" in layers:
        mark = _MarkOverCloak(original, secret, message) if marking else None
        finish, until = (mark.apply, mark.outlasts_an_upload) if mark else (None, None)
        settings.setdefault("budget", budget_for(layers))
        evidence, draft = cloak.draft_file(
            publication, style, finish=finish, until=until, progress=progress, **settings
        )
        if mark:
            had_mark, weak = mark.was_there, not mark.outlasts_an_upload(draft.pixels)
        sealed = evidence.took and publication.holds_instance_id
        saved = publication.finish(
            draft,
            marked_with=marked_with,
            message=message,
            cloaked=evidence.took,
            instance_id=seal(draft.pixels, secret) if sealed else "",
        )
    elif marking:
        saved = ganmark.mark_file(
            content, secret, message, refine=False, opt_out=opt_out, keep_location=keep_location, sign=sign
        )
        had_mark, weak = saved.psnr is None, saved.weak
    else:
        draft = publication.encode(original, lambda pixels: psnr(original, pixels) > _UNSEEN_DECIBELS)
        saved = publication.finish(draft)

    finding = detect.find_mark(read_pixels(saved.content), secret) if marking else None
    readable = finding is None or (finding.found and finding.message == message)
    return ProtectedFile(
        saved.content,
        ok=readable and not weak and (evidence is None or evidence.took),
        cloak=evidence,
        mark=finding,
        weak=weak,
        data_mining=read_tags(saved.content).data_mining,
        removed=saved.removed,
        had_mark=had_mark,
        had_cloak=had_cloak,
    )


class _MarkOverCloak:
    """The mark goes on last, so that it is bound to the cloaked picture and counts in the cloak's budget."""

    def __init__(self, original: np.ndarray, secret: Secret, message: int | None) -> None:
        self._secret, self._message = secret, message
        self.was_there = Marking(original, secret, message).earlier is not None
        self.apply(original)  # Minutes of work must not end in a picture that cannot be marked.

    def apply(self, pixels: np.ndarray) -> np.ndarray:
        return marked_pixels(pixels, self._secret, self._message, refine=False)[0]

    def outlasts_an_upload(self, pixels: np.ndarray) -> bool:
        # By the search, since a mark that was there may be an older key's, or of version 1.
        finding = detect.find_mark(uploaded(pixels), self._secret)
        return finding.found and finding.message == self._message
