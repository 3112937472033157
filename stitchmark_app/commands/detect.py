"""`stitchmark detect`"""

import argparse
import hashlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pydantic

import detect
from detect.finding import THRESHOLD, Polygon
from detect.report import report_paths
from protect.seal import is_sealed
from stitchmark.atomic import refuse_existing
from stitchmark.credentials import Credentials
from stitchmark.errors import InputError
from stitchmark.imagefile import read_pixels, read_tags
from stitchmark_app import options, output, storage
from stitchmark_app.batch import Outcome, Progress, Task
from stitchmark_app.batch.report import FOUND, MISSED, exit_code
from stitchmark_app.batch.secret_file import SecretFile
from stitchmark_app.batch_options import run_batch
from stitchmark_app.signatures import add_trust_option, describe_signature, signature_fields, trusted

if TYPE_CHECKING:
    from detect import PublicDetector

_TRANSPLANTED = "not found: your mark is there, but it was made for another picture and copied onto this one"
_UNBOUND = "a version 1 mark cannot show whose picture this is, so compare it with your original"


def register(commands: options.Commands) -> None:
    parser = commands.add_parser("detect", description="Look for your mark anywhere in images.")
    means = parser.add_mutually_exclusive_group(required=True)
    means.add_argument("--secret", type=Path, help="the secret that marked them")
    means.add_argument("--detector", type=Path, metavar="DIR", help="a folder from `stitchmark distil`")
    parser.add_argument(
        "--threshold",
        type=options.probability,
        help="the accepted chance of a false hit (default: 1e-6, or a detector's own)",
    )
    parser.add_argument(
        "--report", type=Path, metavar="NAME", help="write NAME.json, and NAME.html with each find outlined"
    )
    add_trust_option(parser)
    options.add_paths(parser)
    options.add_json(parser)
    parser.set_defaults(run=run)


def describe(fields: Mapping[str, Any]) -> str:
    """The line for a finding's fields, with the secret or with a public detector."""
    parts = [_verdict(fields)]
    if len(marks := fields.get("marks", ())) > 1:
        parts += [f"{_message(mark['message']) or 'a mark'} {_where(mark['corners'])}" for mark in marks]
    elif marks and marks[0]["message"] is not None:
        parts[0] += f", {_message(marks[0]['message'])}"
    if len(marks) == 1 and not _fills(marks[0]["corners"], fields):
        parts[0] += f", {_where(marks[0]['corners'])}"
    parts += [f"the picture was replaced {_where(part)}" for mark in marks for part in mark["replaced"]]
    if marks:
        parts += [f"a mark made for another picture {_where(m['corners'])}" for m in fields["transplants"]]
    if any(mark["version"] == 1 for mark in marks):
        parts += [_UNBOUND]
    if "data_mining" in fields:
        parts += [f"tagged {fields['data_mining']}" if fields["data_mining"] else "no data-mining tag"]
    if fields.get("cloaked"):
        parts += ["cloaked, with its pixels as `protect` saved them"]
    return "; ".join(parts) + describe_signature(fields)


def _verdict(fields: Mapping[str, Any]) -> str:
    if fields["found"]:
        chance = f"= {fields['p_value']:.1e}" if fields["p_value"] > 1e-300 else "< 1e-300"
        count = len(fields.get("marks", ()))
        return f"FOUND {count} marks, p {chance}" if count > 1 else f"FOUND, p {chance}"
    if fields.get("transplanted"):
        return _TRANSPLANTED
    if fields["too_small"] or fields.get("too_damaged"):
        return f"too {'small' if fields['too_small'] else 'damaged'} to tell"
    return f"not found, p = {fields['p_value']:.2g}"


def _message(number: int | None) -> str:
    return "" if number is None else f"message {number} (0x{number:08X})"


def _bounds(points: Polygon) -> tuple[int, int, int, int]:
    across, down = zip(*points, strict=True)
    return round(min(across)), round(min(down)), round(max(across)), round(max(down))


def _where(points: Polygon) -> str:
    return "from ({}, {}) to ({}, {})".format(*_bounds(points))


def _fills(corners: Polygon, fields: Mapping[str, Any]) -> bool:
    return "width" not in fields or _bounds(corners) == (0, 0, fields["width"], fields["height"])


@dataclass(frozen=True)
class DetectTask(Task):
    secret: SecretFile
    threshold: float = THRESHOLD
    trust: tuple[str, ...] = ()
    holds_gil = True

    def load(self) -> None:
        self.secret.load()

    def apply(self, content: bytes, message: int | None, progress: Progress) -> Outcome:
        secret, pixels, tags = self.secret.load(), read_pixels(content), read_tags(content)
        finding = detect.find_mark(pixels, secret, self.threshold)
        fields = {
            "width": pixels.shape[1],
            "height": pixels.shape[0],
            "sha256": hashlib.sha256(content).hexdigest(),
            "data_mining": tags.data_mining,
            "cloaked": finding.found and is_sealed(pixels, tags.instance_id, secret),
        }
        return Outcome(b"", asdict(finding) | fields | signature_fields(content, self.trust))

    def describe(self, fields: Mapping[str, Any]) -> str:
        return describe(fields)


@cache
def _detector(folder: Path) -> PublicDetector:
    return detect.PublicDetector.load(folder)


@dataclass(frozen=True)
class PublicDetectTask(Task):
    folder: Path
    threshold: float
    trust: tuple[str, ...] = ()

    def load(self) -> None:
        _detector(self.folder)

    def apply(self, content: bytes, message: int | None, progress: Progress) -> Outcome:
        finding = _detector(self.folder).find(read_pixels(content), self.threshold)
        fields = asdict(finding) | {"data_mining": read_tags(content).data_mining}
        return Outcome(b"", fields | signature_fields(content, self.trust))

    def describe(self, fields: Mapping[str, Any]) -> str:
        return describe(fields)


def _add_row(report: detect.Report, row: Mapping[str, Any]) -> None:
    if "error" in row:
        return
    content = storage.read(storage.place(row["path"]))
    if hashlib.sha256(content).hexdigest() != row["sha256"]:
        raise InputError(
            f"{row['path']} changed while it was checked, so no report was written. Run this again."
        )
    finding = pydantic.TypeAdapter(detect.Finding).validate_python(row)
    report.add(row["path"], content, finding, row["credentials"] and Credentials(**row["credentials"]))


def run(args: argparse.Namespace) -> int:
    task: DetectTask | PublicDetectTask
    report = None
    if args.detector:
        if args.report:
            raise InputError(
                "A public detector's hit is a lead, not evidence. Make the report with --secret."
            )
        folder = args.detector.absolute()
        task = PublicDetectTask(folder, _detector(folder).calibration.checked(args.threshold), trusted(args))
    else:
        task = DetectTask(SecretFile.at(args.secret), args.threshold or THRESHOLD, trusted(args))
        if args.report:
            refuse_existing(*report_paths(args.report))
            report = detect.Report(task.secret.load())
    counts = run_batch(task, args, partial(_add_row, report) if report else None)
    checked = counts[FOUND] + counts[MISSED]
    output.tell(
        f"Found in {counts[FOUND]} of {checked} checked. "
        f"False hits to expect: at most {checked * task.threshold:.2g}"
        + (" on images like its calibration set. A hit is a lead, not proof." if args.detector else ".")
    )
    if report and checked:
        output.tell("Wrote {} and {}.".format(*report.save(args.report)))
    return exit_code(counts)
