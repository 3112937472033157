"""Who signed a file, as `detect` and the page report it."""

import argparse
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from stitchmark import credentials


def add_trust_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--trust",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="trust the Content Credentials of this identity, or of these PEM certificates; may be repeated",
    )


def trusted(args: argparse.Namespace) -> tuple[str, ...]:
    """Certificates only, so a task may hold them."""
    return tuple(credentials.load_trusted(path) for path in args.trust)


def signature_fields(content: bytes, trust: Sequence[str] = ()) -> dict[str, Any]:
    found = credentials.read_credentials(content, trust)
    return {"credentials": found and asdict(found)}


def describe_signature(fields: Mapping[str, Any]) -> str:
    """The end of a file's line, from its field `credentials`. A name that nobody vouches for is a claim."""
    if not (found := fields.get("credentials")):
        return ""
    name = repr(found["signer"]) if found["signer"] else "an unnamed signer"
    if found["trusted"]:
        return f"; signed by {name}, whom you trust, and the signature fits"
    if found["fits"]:
        return f"; signed in the name of {name}, and the signature fits, but that signer is not one you trust"
    whose = f" in the name of {name}" if found["signer"] else ""
    verdict = "were not checked" if found["fits"] is None else "DO NOT FIT"
    return f"; its Content Credentials{whose} {verdict}: {found['problem']}"
