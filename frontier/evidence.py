"""Evidence: a report that holds nothing of the key, and a private transcript to check it with."""

import hashlib
import json
import math
import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import jinja2

from frontier.transcript import Settings, SuspectIdentity, Transcript
from frontier.verification import KeySet, Verdict, distinct_keys, judge
from stitchmark.atomic import refuse_existing, write_file
from stitchmark.errors import InputError
from stitchmark.value_range import CONVENTIONS, ValueRange
from stitchmark.versioned import Versioned, parse_versioned, read_versioned

MAX_REPORT_BYTES, MAX_TRANSCRIPT_BYTES = 256 * 2**20, 2**31

type Kind = Literal["none", "owner", "third-party"]


class _ReportV1(Versioned):
    format: str = "stitchmark-evidence"
    version: int = 1
    release: str
    checked_at: str
    kind: Kind
    verdict: dict[str, Any]


class _Report(_ReportV1):
    version: int = 2
    suspect: SuspectIdentity
    settings: Settings
    custom_layers: list[str]
    transcript_sha256: str
    verify_command: str
    check_command: str


class EvidencePaths(NamedTuple):
    report: Path
    page: Path
    transcript: Path


def evidence_paths(path: str | os.PathLike[str]) -> EvidencePaths:
    """`case`, `case.json`, `case.html` and `case.transcript` all name those three files."""
    suffixes = (".json", ".html", ".transcript")
    stem = Path(path).with_suffix("") if Path(path).suffix in suffixes else path
    return EvidencePaths(*(Path(f"{stem}{suffix}") for suffix in suffixes))


def write_evidence(
    verdict: Verdict,
    path: str | os.PathLike[str],
    key_files: Sequence[str | os.PathLike[str]] = ("KEY",),
    custom_layers: Sequence[str] = (),
) -> tuple[Path, Path]:
    """Write a verdict as `path`.json and as a readable page, `path`.html, with the command that repeats it.

    Those two can be published. The suspect's answers go to `path`.transcript, which only its owner can read:
    they give the key's labels away.

    Args:
        verdict: What `verify` returned.
        path: The name of the three files. None replaces a file.
        key_files: What the printed commands call the keys.
        custom_layers: The files or modules that the suspect needs to load, for the printed command.

    Returns:
        The paths of the JSON report and of the page.

    Raises:
        InputError: One of the files exists, or `verdict` is only a part of what `verify` returned.
    """
    transcript, paths = getattr(verdict, "transcript", None), evidence_paths(path)
    if transcript is None:
        raise InputError("Evidence is written for the whole verdict, as `verify` returned it.")
    refuse_existing(*paths)
    answers = transcript.model_dump_json().encode()
    keys = ["--key", *map(_as_argument, key_files)]
    options = _options(transcript.settings) + [f"--custom-layers={source}" for source in custom_layers]
    suspect = _as_argument(transcript.suspect.address or "SUSPECT")
    report = _Report(
        release=transcript.release,
        checked_at=transcript.checked_at.isoformat(),
        kind=_kind(verdict),
        verdict=verdict,
        suspect=transcript.suspect,
        settings=transcript.settings,
        custom_layers=list(custom_layers),
        transcript_sha256=hashlib.sha256(answers).hexdigest(),
        verify_command=shlex.join(["stitchmark", "model", "verify", suspect, *keys, *options]),
        check_command=shlex.join(["stitchmark", "model", "check", _as_argument(paths.report), *keys]),
    )
    pages = jinja2.Environment(loader=jinja2.PackageLoader("frontier"), autoescape=True)
    page = pages.get_template("evidence.html").render(
        report.model_dump(mode="json"), results=verdict.get("keys", [verdict]), describe_input=describe_input
    )
    write_file(paths.transcript, answers, private=True)
    write_file(paths.report, report.encoded())
    write_file(paths.page, page.encode())
    return paths.report, paths.page


def _kind(verdict: Verdict) -> Kind:
    return "none" if not verdict else "third-party" if verdict["third_party"] else "owner"


def _as_argument(path: str | os.PathLike[str]) -> str:
    return f"./{path}" if str(path).startswith("-") else str(path)


def _options(settings: Settings) -> list[str]:
    """The flags of `stitchmark model verify` that give these settings."""
    options = []
    for name, value in settings:
        flag = name.replace("_", "-")
        match value:
            case None:
                pass
            case True:
                options.append(f"--{flag}")
            case False:
                options += ["--no-embeddings"] if name == "embeddings" else []
            case ValueRange():
                options += [f"--{flag}", *(",".join(map(str, bound)) for bound in value.bounds)]
            case tuple():
                options += [f"--{flag}", *map(str, value)]
            case dict():
                options.append(f"--{flag}={json.dumps(value, separators=(',', ':'))}")
            case _:
                options.append(f"--{flag}={value}")
    return options


def describe_input(verdict: Mapping[str, Any]) -> str:
    """How the suspect was fed and read, in words."""
    if verdict["input_range"] is None:
        words = ["the key's own range"]
    else:
        fed = ValueRange.of(*verdict["input_range"])
        words = [f"range {next((name for name, usual in CONVENTIONS.items() if usual == fed), fed)}"]
    words += ["channels reversed (BGR)"] if verdict["channel_order"] == "bgr" else []
    words += ["scores split at their median"] if verdict["at_median"] else []
    return ", ".join(words + (["embeddings"] if verdict["embeddings"] else []))


def _read_report(path: str | os.PathLike[str]) -> _ReportV1:
    report = evidence_paths(path).report
    if not report.is_file():
        raise InputError(f"{report} is not a file.")
    versions: list[type[_ReportV1]] = [_ReportV1, _Report]
    return read_versioned(report, versions, MAX_REPORT_BYTES)


def read_evidence(path: str | os.PathLike[str]) -> dict[str, object]:
    """Read a report of any version, as it was written. Nothing in it is checked against a key.

    Args:
        path: The JSON report, or the name that `write_evidence` was given.

    Returns:
        Its fields: `version`, `release`, `checked_at`, `kind` and `verdict`, and from version 2 on `suspect`,
        `settings` and the commands that check it.

    Raises:
        InputError: The file is missing, damaged, or from a later release.
    """
    return _read_report(path).model_dump(mode="json")


def check_evidence(path: str | os.PathLike[str], key_set: KeySet) -> Verdict:
    """Recompute a report's verdict from its transcript and the key, without the suspect.

    That shows that the verdict follows from the recorded answers. Only `verify` shows who gave them.

    Args:
        path: The JSON report, with its transcript beside it.
        key_set: All the keys that were tested, in any order.

    Returns:
        The recomputed verdict, which equals the report's.

    Raises:
        InputError: The report, the transcript and the keys do not agree, or one of them is missing.
    """
    report, paths = _read_report(path), evidence_paths(path)
    if not isinstance(report, _Report):
        raise InputError(
            f"{paths.report} is a version 1 report (verdict: {report.kind}, checked at {report.checked_at}). "
            "Those have no transcript and do not record their settings. Verify the suspect again."
        )
    transcript = _read_transcript(paths.transcript, report.transcript_sha256)
    keys = {key.fingerprint: key for key in distinct_keys(key_set)[0]}
    if missing := [record.fingerprint for record in transcript.records if record.fingerprint not in keys]:
        raise InputError(f"The report is about a key that was not given. Its fingerprint is {missing[0]!r}.")
    verdict = judge(
        transcript, [keys[one.fingerprint] for one in transcript.records], "keys" in report.verdict
    )
    claimed = [report.kind, report.suspect, report.settings, report.checked_at, report.verdict]
    found = [
        _kind(verdict),
        transcript.suspect,
        transcript.settings,
        transcript.checked_at.isoformat(),
        verdict,
    ]
    if not _agree(claimed, found):
        raise InputError(
            f"{paths.report} was altered: it does not say what its transcript does. By that, the suspect is "
            f"{'verified' if verdict else 'not verified'}, with p = {verdict['p_value']:.2g}."
        )
    return verdict


def _read_transcript(path: Path, sha256: str) -> Transcript:
    if not path.is_file():
        raise InputError(f"{path} is not a file. Ask the report's maker for it.")
    if path.stat().st_size > MAX_TRANSCRIPT_BYTES:
        raise InputError(f"{path} is larger than a transcript can be (2 GiB).")
    content = path.read_bytes()
    if hashlib.sha256(content).hexdigest() != sha256:
        raise InputError(f"{path} is not the transcript that the report names: its digest differs.")
    return parse_versioned(content, [Transcript], path)


def _agree(claimed: object, found: object) -> bool:
    """Equal, but for the last digits in which two machines' arithmetic may differ."""
    match claimed, found:
        case dict() as one, dict() as other:
            return one.keys() == other.keys() and all(_agree(one[name], other[name]) for name in one)
        case list() as one, list() as other:
            return len(one) == len(other) and all(map(_agree, one, other, strict=True))
        case float() as one, float() as other:
            return math.isclose(one, other, rel_tol=1e-6)
    return claimed == found
