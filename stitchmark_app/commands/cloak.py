"""`stitchmark cloak`"""

import argparse
import contextlib
import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cloak
from cloak.settings import EFFORTS, Settings
from protect.layers import budget_for
from stitchmark.errors import InputError
from stitchmark.imagefile import read_pixels
from stitchmark_app import options, storage
from stitchmark_app.batch import Outcome, Progress, exit_code
from stitchmark_app.batch.sources import read
from stitchmark_app.batch_options import check_batch_options, planned, run_batch
from stitchmark_app.output import tell
from stitchmark_app.publishing import Publishing, PublishingTask, add_publishing_options, describe_removed

if TYPE_CHECKING:
    import numpy as np

    from cloak import Evidence, Style

STYLE_RECORD = ".stitchmark-style"
_WORKS_COMPARED = 24
# Raise this when the same options give a better cloak, so that a rerun replaces the old one.
_METHOD = 2


def add_cloak_options(parser: argparse.ArgumentParser, default_budget: str = str(Settings.budget)) -> None:
    parser.add_argument(
        "--style",
        metavar="FILE",
        help="an image in the style to move towards, or starry-night, facets, dots or woodcut "
        "(default: the one furthest from your works, kept for this output folder)",
    )
    parser.add_argument(
        "--effort", choices=list(EFFORTS), default=Settings.effort, help="default: %(default)s"
    )
    parser.add_argument(
        "--budget",
        type=float,
        metavar="LPIPS",
        help=f"the most visible change allowed (default: {default_budget})",
    )
    parser.add_argument(
        "--encoders",
        type=lambda text: sorted(set(text.split(","))),
        default=list(Settings.encoders),
        metavar="NAMES",
        help="what to mislead: sd, sdxl, vgg, or another autoencoder's hub name, OWNER/NAME[/FOLDER] "
        "(default: sd,sdxl,vgg; vgg alone is the published method)",
    )
    parser.add_argument("--vgg19", metavar="DIR", help="a folder with VGG19's model.safetensors from timm")


def register(commands: options.Commands) -> None:
    parser = commands.add_parser("cloak", description="hide the style of artworks from image generators")
    options.add_paths(parser)
    options.add_out(parser, "cloaked")
    add_cloak_options(parser)
    add_publishing_options(parser)
    parser.add_argument(
        "--report", type=Path, metavar="FILE", help="write a page that shows the originals too"
    )
    options.add_json(parser)
    parser.set_defaults(run=run)


def cloak_settings(args: argparse.Namespace) -> dict[str, Any]:
    chosen = {name: getattr(args, name) for name in ("effort", "encoders", "vgg19")}
    return chosen | {
        "budget": budget_for(getattr(args, "layers", ())) if args.budget is None else args.budget
    }


def target_style(args: argparse.Namespace) -> Style:
    """The portfolio's one style, which is recorded in the output folder."""

    def works() -> Iterator[np.ndarray]:
        for source in plan.every(1 + len(plan) // _WORKS_COMPARED):
            with contextlib.suppress(InputError, OSError):  # The batch reports it.
                yield read_pixels(read(source))

    style = args.style
    if style is not None and Path(style).is_file():
        style = read_pixels(style)
    plan = planned(args)  # A batch that will be refused leaves no record behind.
    cloak.load_models(**cloak_settings(args))  # A first run downloads here, before anything is written.
    with storage.local_copy(args.out / STYLE_RECORD) as record:
        chosen = cloak.portfolio_style(record, works(), style, args.vgg19)
    if args.style is None:
        tell(f"Target style: {chosen.name}. For another output folder, keep it with --style {chosen.name}.")
    return chosen


def describe(fields: Mapping[str, Any]) -> str:
    def figures(found: Mapping[str, Any]) -> str:
        doubt = f" ± {found['margin']:.1%}" if found["margin"] and not found["took"] else ""
        needed = "" if found["took"] else f", needs {found['required_effect']:.1%}"
        return (
            f"{found['effect']:.1%}{doubt} on {found['family']} (noise {found['noise_effect']:.1%}{needed})"
        )

    effects = ", ".join(map(figures, fields["effects"].values()))
    measured = f"at LPIPS {fields['lpips']:.3f}: effect {effects}; other models not measured"
    if fields["took"]:
        return f"cloaked {measured}; saved as {fields['output']}{describe_removed(fields)}"
    return f"the cloak did not take {measured}"


@dataclass(frozen=True, eq=False)
class CloakTask(PublishingTask):
    """`options` are the fields of `cloak.Settings`.

    `measured`, if given, collects each result by the digest of its input and output, for a report.
    """

    style: Style
    options: Mapping[str, Any]
    measured: dict[bytes, Evidence] | None = field(default=None, kw_only=True)
    cores_per_file = 4
    bytes_per_file = 6_000_000_000

    def load(self) -> None:
        super().load()
        cloak.load_models(**self.options)

    def settings(self) -> Mapping[str, Any]:
        from cloak.portfolio import identity

        made_by = {"cloak": identity(self.style), "method": _METHOD}
        return {**super().settings(), **made_by, **vars(Settings(**self.options))}

    def apply(self, content: bytes, message: int | None, progress: Progress) -> Outcome:
        result = cloak.apply_file(
            content, self.style, progress=progress, **self.publishing.options(), **self.options
        )
        if self.measured is not None:
            self.measured[hashlib.sha256(content + result.content).digest()] = result
        return Outcome(result.content, result.summary() | {"removed": list(result.removed)}, result.took)

    def describe(self, fields: Mapping[str, Any]) -> str:
        return describe(fields)

    def cost(self, width: int, height: int) -> float:
        return sum(Settings(**self.options).costs(width, height).values())


def run(args: argparse.Namespace) -> int:
    from stitchmark_app.commands import cloak_report

    check_batch_options(args)
    settings, publishing = cloak_settings(args), Publishing.from_args(args)
    if args.report:
        cloak_report.check_place(args.report, args.out)
    style = target_style(args)
    measured: dict[bytes, Evidence] = {}
    kept = measured if args.report and not args.runner else None
    task = CloakTask(style, settings, measured=kept, publishing=publishing)
    code = exit_code(run_batch(task, args))
    if args.report:
        cloak_report.write(args.report, planned(args), args.out, measured, style, settings)
    return code
