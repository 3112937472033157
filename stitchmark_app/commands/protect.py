"""`stitchmark protect`"""

import argparse
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import protect
from stitchmark_app import options
from stitchmark_app.batch import Outcome, Progress
from stitchmark_app.batch.secret_file import SecretFile
from stitchmark_app.batch_options import (
    add_marking_options,
    check_batch_options,
    run_batch,
)
from stitchmark_app.commands.cloak import CloakTask, add_cloak_options, cloak_settings, target_style


def register(commands: options.Commands) -> None:
    parser = commands.add_parser("protect", help="cloak, mark and tag artworks in one run")
    add_marking_options(parser, "protected")
    add_cloak_options(parser)
    options.add_paths(parser)
    options.add_json(parser)
    parser.set_defaults(run=run)


@dataclass(frozen=True, eq=False)
class ProtectTask(CloakTask):
    secret: SecretFile

    def load(self) -> None:
        self.secret.load()
        super().load()

    def settings(self) -> Mapping[str, Any]:
        return {**super().settings(), "protect": self.secret.load().current.derive("batch/protect").hex()}

    def apply(self, content: bytes, message: int | None, progress: Progress) -> Outcome:
        saved = protect.apply_file(
            content, self.secret.load(), message, style=self.style, progress=progress, **self.options
        )
        fields: dict[str, Any] = {"message": message, "data_mining": saved.data_mining}
        if saved.cloak is None:
            return Outcome(saved.content, {"copied": True, **fields})
        marked = saved.mark.found and saved.mark.message == message
        fields |= {"marked": marked, "p_value": saved.mark.p_value, "had_mark": saved.had_mark}
        return Outcome(saved.content, saved.cloak.summary() | fields, saved.ok)

    def describe(self, fields: Mapping[str, Any]) -> str:
        if fields.get("copied"):
            return f"already protected; copied to {fields['output']}"
        if not fields["took"]:
            return super().describe(fields)
        if not fields["marked"]:
            return "the mark cannot be read back from the saved file"
        again = " (it had your mark, but no proof of a cloak)" if fields["had_mark"] else ""
        return f"marked, tagged and {super().describe(fields)}{again}"


def run(args: argparse.Namespace) -> int:
    from stitchmark_app.batch import exit_code

    check_batch_options(args)
    secret, settings = SecretFile.at(args.secret), cloak_settings(args)
    return exit_code(run_batch(ProtectTask(target_style(args), settings, secret), args))
