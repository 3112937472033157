"""`stitchmark protect`"""

import argparse
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import protect
from protect.layers import LAYERS, budget_for, checked_layers
from stitchmark_app import options
from stitchmark_app.batch import Outcome, Progress, exit_code
from stitchmark_app.batch.secret_file import SecretFile
from stitchmark_app.batch_options import add_marking_options, check_batch_options, run_batch
from stitchmark_app.commands.cloak import CloakTask, add_cloak_options, cloak_settings, target_style
from stitchmark_app.output import in_words
from stitchmark_app.publishing import Publishing, PublishingTask, add_publishing_options, describe_removed

if TYPE_CHECKING:
    from cloak import Style


def register(commands: options.Commands) -> None:
    parser = commands.add_parser("protect", description="cloak, mark and tag artworks in one run")
    add_marking_options(parser, "protected")
    parser.add_argument(
        "--layers",
        type=lambda text: [name.strip() for name in text.split(",")],
        default=LAYERS,
        metavar="NAMES",
        help="some of cloak,mark,tag (default: all); without the cloak it takes seconds and no download",
    )
    add_cloak_options(parser, f"{budget_for(LAYERS)}, or {budget_for([])} without the mark")
    add_publishing_options(parser, opt_out=False)
    options.add_paths(parser)
    options.add_json(parser)
    parser.set_defaults(run=run)


@dataclass(frozen=True, eq=False)
class ProtectTask(PublishingTask):
    """`style` and `options`, the fields of `cloak.Settings`, count only if the cloak is among `layers`."""

    style: Style | None
    options: Mapping[str, Any]
    secret: SecretFile
    layers: tuple[str, ...] = LAYERS

    @property
    def _cloaking(self) -> CloakTask | None:
        return CloakTask(self.style, self.options) if self.style and "cloak" in self.layers else None

    @property
    def cores_per_file(self) -> int:
        return self._cloaking.cores_per_file if self._cloaking else super().cores_per_file

    @property
    def bytes_per_file(self) -> int:
        return self._cloaking.bytes_per_file if self._cloaking else super().bytes_per_file

    def load(self) -> None:
        super().load()
        self.secret.load()
        if self._cloaking:
            self._cloaking.load()

    def settings(self) -> Mapping[str, Any]:
        return {
            **(self._cloaking.settings() if self._cloaking else {}),
            **super().settings(),
            "layers": sorted(self.layers),
            "protect": self.secret.load().current.derive("batch/protect").hex(),
        }

    def apply(self, content: bytes, message: int | None, progress: Progress) -> Outcome:
        saved = protect.apply_file(
            content,
            self.secret.load(),
            message,
            layers=self.layers,
            style=self.style,
            keep_location=self.publishing.keep_location,
            sign=self.publishing.options()["sign"],
            progress=progress,
            **self.options,
        )
        fields = saved.cloak.summary() if saved.cloak is not None else {}
        fields |= {"layers": list(self.layers), "message": message, "data_mining": saved.data_mining}
        fields |= {"removed": list(saved.removed), "signed": self.publishing.identity is not None}
        if saved.mark is not None:
            marked = saved.mark.found and saved.mark.message == message
            fields |= {"marked": marked, "p_value": saved.mark.p_value, "had_mark": saved.had_mark}
            fields["weak"] = saved.weak
        return Outcome(saved.content, fields | ({"copied": True} if saved.had_cloak else {}), saved.ok)

    def describe(self, fields: Mapping[str, Any]) -> str:
        if fields.get("copied"):
            return f"already protected; copied to {fields['output']}{describe_removed(fields)}"
        if self._cloaking and not fields["took"]:
            return self._cloaking.describe(fields)
        if not fields.get("marked", True):
            return "the mark cannot be read back from the saved file"
        if fields.get("weak"):
            return "the mark is weak: it would not survive a typical upload"
        done = {"marked": "mark" in self.layers, "tagged": "tag" in self.layers, "signed": fields["signed"]}
        steps = [step for step, did in done.items() if did]
        if self._cloaking:
            again = " (it had your mark, but no proof of a cloak)" if fields.get("had_mark") else ""
            cloaked = self._cloaking.describe({**fields, "removed": []})
            return f"{in_words([*steps, cloaked])}{again}{describe_removed(fields)}"
        return f"{in_words(steps)}; saved as {fields['output']}{describe_removed(fields)}"

    def cost(self, width: int, height: int) -> float:
        return self._cloaking.cost(width, height) if self._cloaking else super().cost(width, height)


def run(args: argparse.Namespace) -> int:
    layers = checked_layers(args.layers, args.message)
    check_batch_options(args)
    secret, publishing = SecretFile.at(args.secret), Publishing.from_args(args)
    style, settings = (target_style(args), cloak_settings(args)) if "cloak" in layers else (None, {})
    return exit_code(run_batch(ProtectTask(style, settings, secret, layers, publishing=publishing), args))
