"""Look for the mark in one file."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import detect
from stitchmark.imagefile import read_pixels, read_tags
from stitchmark_app.batch import Outcome, Progress, Task
from stitchmark_app.tasks.seal import is_sealed
from stitchmark_app.tasks.secret_file import SecretFile


def _tag(fields: Mapping[str, Any]) -> str:
    return f"; tagged {fields['data_mining']}" if fields["data_mining"] else "; no data-mining tag"


@dataclass(frozen=True)
class Detecting(Task):
    secret: SecretFile
    threshold: float = 1e-6
    tensorflow = False

    def load(self) -> None:
        self.secret.load()

    def apply(self, content: bytes, message: int | None, progress: Progress) -> Outcome:
        secret, pixels, tags = self.secret.load(), read_pixels(content), read_tags(content)
        fields = asdict(detect.find_mark(pixels, secret, self.threshold))
        cloaked = fields["found"] and is_sealed(pixels, tags.instance_id, secret)
        return Outcome(b"", {**fields, "data_mining": tags.data_mining, "cloaked": cloaked})

    def describe(self, fields: Mapping[str, Any]) -> str:
        if not fields["found"]:
            verdict = (
                "too small to tell" if fields["too_small"] else f"not found, p = {fields['p_value']:.2g}"
            )
            return verdict + _tag(fields)
        message = fields["message"]
        carried = "" if message is None else f", message {message} (0x{message:08X})"
        cloaked = "; cloaked, with its pixels as `protect` saved them" if fields["cloaked"] else ""
        return f"FOUND, p = {fields['p_value']:.1e}{carried}{_tag(fields)}{cloaked}"
