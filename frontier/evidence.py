"""An evidence report that can be handed on: the verdict and the key's fingerprint, and nothing of the key."""

import json
import os
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import jinja2

from frontier.verification import Verdict
from stitchmark.atomic import refuse_existing, write_file


def report_paths(path: str | os.PathLike[str]) -> tuple[Path, Path]:
    """`case`, `case.json` and `case.html` all name the pair (case.json, case.html)."""
    stem = str(path).removesuffix(".json").removesuffix(".html")
    return Path(f"{stem}.json"), Path(f"{stem}.html")


def write_evidence(verdict: Verdict, path: str | os.PathLike[str]) -> tuple[Path, Path]:
    """Write the verdict as `path`.json and as a readable page, `path`.html. Neither replaces a file."""
    kind = "none" if not verdict else "third-party" if verdict["third_party"] else "owner"
    report = {
        "format": "stitchmark-evidence",
        "version": 1,
        "release": version("stitchmark"),
        "checked_at": datetime.now(UTC).isoformat(timespec="seconds"),
        "kind": kind,
        "verdict": verdict,
    }
    pages = jinja2.Environment(loader=jinja2.PackageLoader("frontier"), autoescape=True)
    page = pages.get_template("evidence.html").render(report, results=verdict.get("keys", [verdict]))
    paths = report_paths(path)
    refuse_existing(*paths)
    write_file(paths[0], json.dumps(report, indent=2).encode())
    write_file(paths[1], page.encode())
    return paths
