"""Cloak, mark and tag one file, and check all three in the bytes that are saved."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

import cloak
import detect
from stitchmark.errors import InputError, StitchmarkError
from stitchmark.imagefile import ImageFile, read_pixels, read_tags
from stitchmark_app.batch import Outcome, Progress
from stitchmark_app.tasks.cloaking import Cloaking
from stitchmark_app.tasks.seal import is_sealed, seal
from stitchmark_app.tasks.secret_file import SecretFile

_ROOM_PERCENT = 5


@dataclass(frozen=True, eq=False)
class Protecting(Cloaking):
    secret: SecretFile

    def load(self) -> None:
        self.secret.load()
        super().load()

    def settings(self) -> Mapping[str, Any]:
        return {**super().settings(), "protect": self.secret.load().current.derive("batch/protect").hex()}

    def apply(self, content: bytes, message: int | None, progress: Progress) -> Outcome:
        from ganmark.marking import AlreadyMarkedError, mark_faintly

        secret, file, tags = self.secret.load(), ImageFile.decode(content), read_tags(content)
        earlier = detect.find_mark(file.pixels, secret)
        if earlier and earlier.message != message:
            raise AlreadyMarkedError(earlier.message)
        if earlier and is_sealed(file.pixels, tags.instance_id, secret):
            if not tags.opted_out:
                raise InputError(
                    "This file is cloaked and marked, but its opt-out tag was removed. Protect the original."
                )
            return Outcome(content, {"copied": True, "message": message, "data_mining": tags.data_mining})
        # Minutes of work must not end in an image that turns out too small to mark, or in damaged XMP.
        marked = mark_faintly(file.pixels, secret, message)
        file.encode(marked, opt_out=True)

        def finish(pixels: np.ndarray) -> np.ndarray:
            nonlocal marked
            marked = mark_faintly(_with_room(file.pixels, pixels), secret, message)
            return marked

        cloaked = cloak.apply_file(
            content, self.style, finish=finish, progress=progress, opt_out=True, **self.options
        )
        saved = read_pixels(cloaked.content)
        finding = detect.find_mark(saved, secret)
        readable = finding.found and finding.message == message
        ok = cloaked.took and readable
        result = _sealed(file, marked, saved, seal(saved, secret)) if ok else cloaked.content
        fields = {
            "marked": readable,
            "p_value": finding.p_value,
            "message": message,
            "had_mark": earlier.found,
        }
        return Outcome(
            result, {**cloaked.summary(), **fields, "data_mining": read_tags(result).data_mining}, ok
        )

    def describe(self, fields: Mapping[str, Any]) -> str:
        if fields.get("copied"):
            return f"already protected; copied to {fields['output']}"
        if not fields["took"]:
            return super().describe(fields)
        if not fields["marked"]:
            return "the mark cannot be read back from the saved file"
        again = " (it had your mark, but no proof of a cloak)" if fields["had_mark"] else ""
        return f"marked, tagged and {super().describe(fields)}{again}"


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
