"""What `mark`, `cloak` and `protect` share: the flags for a published copy, and saying what it lost."""

import argparse
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any, TypedDict

from stitchmark.errors import InputError
from stitchmark_app.batch import Task

if TYPE_CHECKING:
    from stitchmark.credentials import Identity


def add_publishing_options(parser: argparse.ArgumentParser, *, opt_out: bool = True) -> None:
    """`opt_out` is False for a command that has its own say on the tag."""
    group = parser.add_argument_group("the saved copy")
    if opt_out:
        group.add_argument("--opt-out", action="store_true", help="tag each copy as not for AI training")
    group.add_argument(
        "--keep-location", action="store_true", help="keep the GPS position, which is otherwise removed"
    )
    group.add_argument(
        "--sign",
        type=Path,
        metavar="IDENTITY",
        help="sign each copy with Content Credentials, using a file from `stitchmark identity`",
    )
    group.add_argument(
        "--timestamp-server", metavar="URL", help="with --sign: have this RFC 3161 server date each signature"
    )


class PublishingOptions(TypedDict):
    opt_out: bool
    keep_location: bool
    sign: Identity | None


@dataclass(frozen=True)
class IdentityFile:
    """How a task names its signing identity without holding the key."""

    path: Path
    fingerprint: str
    timestamp_server: str | None = None

    @classmethod
    def at(cls, path: Path, timestamp_server: str | None = None) -> IdentityFile:
        from stitchmark.credentials import Identity

        return cls(path.absolute(), Identity.load(path).fingerprint, timestamp_server)

    def load(self) -> Identity:
        return _load(self)


@lru_cache(maxsize=8)
def _load(file: IdentityFile) -> Identity:
    from stitchmark.credentials import Identity

    identity = Identity.load(file.path)
    if identity.fingerprint != file.fingerprint:
        raise InputError(
            f"{file.path} is another identity here than where the run began. Give every worker the same file."
        )
    return identity.with_timestamps(file.timestamp_server) if file.timestamp_server else identity


@dataclass(frozen=True)
class Publishing:
    """The flags' values. They can be pickled, and hold no key."""

    opt_out: bool = False
    keep_location: bool = False
    identity: IdentityFile | None = None

    @classmethod
    def from_args(cls, args: argparse.Namespace) -> Publishing:
        if args.timestamp_server and not args.sign:
            raise InputError(
                "A time stamp is part of a signature. Add --sign, or leave --timestamp-server out."
            )
        identity = args.sign and IdentityFile.at(args.sign, args.timestamp_server)
        chosen = cls(getattr(args, "opt_out", False), args.keep_location, identity)
        chosen.options()  # A bad address is refused before any work.
        return chosen

    def options(self) -> PublishingOptions:
        """The keywords for `ganmark.mark_file` and `cloak.apply_file`."""
        sign = self.identity.load() if self.identity else None
        return {"opt_out": self.opt_out, "keep_location": self.keep_location, "sign": sign}


@dataclass(frozen=True, eq=False)
class PublishingTask(Task):
    """A task whose outcome is a copy for publishing. Overrides of `load` and `settings` call these."""

    publishing: Publishing = field(default=Publishing(), kw_only=True)

    def load(self) -> None:
        self.publishing.options()

    def settings(self) -> Mapping[str, Any]:
        chosen = self.publishing
        return {
            "opt_out": chosen.opt_out,
            "keep_location": chosen.keep_location,
            "sign": chosen.identity and [chosen.identity.fingerprint, chosen.identity.timestamp_server],
        }

    def check_name(self, name: PurePath) -> None:
        """Refuse the whole batch, before any work, if a file of this name could not be signed."""
        if self.publishing.identity and name.suffix.lower() == ".bmp":
            raise InputError(f"{name} cannot be signed: a BMP has no place for it. Export it as PNG.")


def describe_removed(fields: Mapping[str, Any]) -> str:
    """The end of a file's line, such as "; removed: location, depth map", from its field `removed`."""
    return f"; removed: {', '.join(fields['removed'])}" if fields.get("removed") else ""
