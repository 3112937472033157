"""An evidence report that can be handed on: the suspects with their finds outlined, and no secret."""

import base64
import hashlib
import os
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import cv2
import jinja2

from detect.finding import Finding
from stitchmark import edits
from stitchmark.atomic import refuse_existing, write_file
from stitchmark.credentials import Credentials
from stitchmark.imagefile import read_pixels
from stitchmark.pixels import flatten
from stitchmark.secret import Secret, require_secret
from stitchmark.versioned import Versioned

_PREVIEW_SIDE = 1400
# Keeps the page of a large scan small enough to open. Images with a mark get their pictures first.
_MOST_PREVIEWS, _MOST_PREVIEWS_OF_MISSES = 200, 10


@dataclass(frozen=True)
class _Suspect:
    name: str
    sha256: str
    width: int
    height: int
    finding: Finding
    credentials: Credentials | None


class _Stored(Versioned):
    format: str = "stitchmark-image-evidence"
    version: int = 1
    release: str
    checked_at: str
    keys: list[str]
    suspects: list[_Suspect]


def report_paths(path: str | os.PathLike[str]) -> tuple[Path, Path]:
    """`case`, `case.json` and `case.html` all name the pair (case.json, case.html)."""
    stem = str(path).removesuffix(".json").removesuffix(".html")
    return Path(f"{stem}.json"), Path(f"{stem}.html")


class Report:
    """Findings as JSON and as one page that needs no other file.

    Args:
        secret: The secret that the suspects were checked with. Only its keys' fingerprints are kept.

    Examples:
        >>> from stitchmark.imagefile import read_pixels
        >>> secret = stitchmark.Secret.create()
        >>> content = Path("photo.jpg").read_bytes()
        >>> report = detect.Report(secret)
        >>> report.add("photo.jpg", content, detect.find_mark(read_pixels(content), secret))
        >>> print(*report.save("case"))
        case.json case.html
    """

    def __init__(self, secret: Secret) -> None:
        self._stored = _Stored(
            release=version("stitchmark"),
            checked_at=datetime.now(UTC).isoformat(timespec="seconds"),
            keys=[key.fingerprint for key in require_secret(secret).keys],
            suspects=[],
        )
        self._previews: dict[str, str] = {}

    def add(
        self, name: str, content: bytes, finding: Finding, credentials: Credentials | None = None
    ) -> None:
        """Add one suspect.

        Args:
            name: What to call it, such as its path or address.
            content: The bytes of its file.
            finding: What `find_mark` gave for that file's pixels.
            credentials: What `stitchmark.read_credentials` gave for the file, to show who signed it.

        Raises:
            InputError: `content` is not an image.
        """
        pixels, digest = read_pixels(content), hashlib.sha256(content).hexdigest()
        # A file's name may hold bytes of another encoding, which JSON cannot.
        name = name.encode(errors="backslashreplace").decode()
        self._stored.suspects.append(
            _Suspect(name, digest, pixels.shape[1], pixels.shape[0], finding, credentials)
        )
        marked = finding.marks or finding.transplants
        if len(self._previews) < (_MOST_PREVIEWS if marked else _MOST_PREVIEWS_OF_MISSES):
            shown = edits.fit(flatten(pixels), _PREVIEW_SIDE)
            jpeg = cv2.imencode(
                ".jpg", shown[..., ::-1] if shown.ndim == 3 else shown, [cv2.IMWRITE_JPEG_QUALITY, 85]
            )[1]
            self._previews[digest] = base64.b64encode(jpeg.tobytes()).decode()

    def json(self) -> str:
        """The report for programs.

        Returns:
            JSON with the release, the time, the keys' fingerprints, and each suspect's digest and finding.
        """
        return self._stored.encoded().decode()

    def html(self) -> str:
        """The report for people.

        Returns:
            A page that shows each suspect with its marks outlined, and says what a find shows.
        """
        pages = jinja2.Environment(loader=jinja2.PackageLoader("detect"), autoescape=True)
        return pages.get_template("report.html").render(vars(self._stored), previews=self._previews)

    def save(self, path: str | os.PathLike[str]) -> tuple[Path, Path]:
        """Write `path`.json and `path`.html.

        Args:
            path: The name of both files, with or without either ending.

        Returns:
            The paths of the JSON file and of the page.

        Raises:
            InputError: One of them exists. No file is ever replaced.
        """
        paths = report_paths(path)
        refuse_existing(*paths)
        for target, text in zip(paths, (self.json(), self.html()), strict=True):
            write_file(target, text.encode())
        return paths
