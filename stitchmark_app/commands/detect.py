"""`stitchmark detect`"""

import argparse
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any

import detect
from protect.seal import is_sealed
from stitchmark.imagefile import read_pixels, read_tags
from stitchmark_app import options, output
from stitchmark_app.batch import Outcome, Progress, Task
from stitchmark_app.batch.secret_file import SecretFile
from stitchmark_app.batch_options import run_batch
from stitchmark_app.startup import import_tensorflow_quietly


def register(commands: options.Commands) -> None:
    parser = commands.add_parser("detect", help="look for your mark in images")
    means = parser.add_mutually_exclusive_group(required=True)
    means.add_argument("--secret", type=Path, help="the secret that marked them")
    means.add_argument("--detector", type=Path, metavar="DIR", help="a folder from `stitchmark distil`")
    parser.add_argument(
        "--threshold",
        type=options.probability,
        help="the accepted chance of a false hit (default: 1e-6, or a detector's own)",
    )
    options.add_paths(parser)
    options.add_json(parser)
    parser.set_defaults(run=run, tensorflow=False)


def describe(fields: Mapping[str, Any]) -> str:
    if fields["found"]:
        text = f"FOUND, p = {fields['p_value']:.1e}"
    else:
        text = "too small to tell" if fields["too_small"] else f"not found, p = {fields['p_value']:.2g}"
    if (message := fields.get("message")) is not None:
        text += f", message {message} (0x{message:08X})"
    if "data_mining" in fields:
        text += f"; tagged {fields['data_mining']}" if fields["data_mining"] else "; no data-mining tag"
    return text + ("; cloaked, with its pixels as `protect` saved them" if fields.get("cloaked") else "")


@dataclass(frozen=True)
class DetectTask(Task):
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
def _detector(folder: Path) -> detect.PublicDetector:
    return detect.PublicDetector.load(folder)


@dataclass(frozen=True)
class PublicDetectTask(Task):
    folder: Path
    threshold: float

    @classmethod
    def of(cls, folder: Path, threshold: float | None) -> PublicDetectTask:
        return cls(folder.absolute(), _detector(folder.absolute()).calibration.checked(threshold))

    def load(self) -> None:
        _detector(self.folder)

    def apply(self, content: bytes, message: int | None, progress: Progress) -> Outcome:
        finding = _detector(self.folder).find(read_pixels(content), self.threshold)
        return Outcome(b"", {**asdict(finding), "data_mining": read_tags(content).data_mining})

    def describe(self, fields: Mapping[str, Any]) -> str:
        return describe(fields)


def run(args: argparse.Namespace) -> int:
    from stitchmark_app.batch.report import FOUND, MISSED, exit_code

    task: DetectTask | PublicDetectTask
    if args.detector:
        import_tensorflow_quietly()
        task = PublicDetectTask.of(args.detector, args.threshold)
    else:
        task = DetectTask(SecretFile.at(args.secret), args.threshold or DetectTask.threshold)
    counts = run_batch(task, args)
    checked = counts[FOUND] + counts[MISSED]
    output.tell(
        f"Found in {counts[FOUND]} of {checked} checked. "
        f"False hits to expect: at most {checked * task.threshold:.2g}"
        + (" on images like its calibration set. A hit is a lead, not proof." if args.detector else ".")
    )
    return exit_code(counts)
