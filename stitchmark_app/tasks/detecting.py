"""Look for the mark in one file."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any

import detect
from stitchmark.imagefile import read_pixels, read_tags
from stitchmark_app.batch import Outcome, Progress, Task
from stitchmark_app.commands.detect import describe
from stitchmark_app.tasks.seal import is_sealed
from stitchmark_app.tasks.secret_file import SecretFile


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
        return describe(fields)


@cache
def _detector(folder: Path) -> "detect.PublicDetector":
    return detect.PublicDetector.load(folder)


@dataclass(frozen=True)
class PubliclyDetecting(Task):
    folder: Path
    threshold: float

    @classmethod
    def of(cls, folder: Path, threshold: float | None) -> "PubliclyDetecting":
        return cls(folder.absolute(), _detector(folder.absolute()).calibration.checked(threshold))

    def load(self) -> None:
        _detector(self.folder)

    def apply(self, content: bytes, message: int | None, progress: Progress) -> Outcome:
        finding = _detector(self.folder).find(read_pixels(content), self.threshold)
        return Outcome(b"", {**asdict(finding), "data_mining": read_tags(content).data_mining})

    def describe(self, fields: Mapping[str, Any]) -> str:
        return describe(fields)
