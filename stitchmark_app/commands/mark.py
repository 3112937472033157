"""`stitchmark mark`"""

import argparse
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import ganmark
from stitchmark_app import options
from stitchmark_app.batch import Outcome, Progress
from stitchmark_app.batch.secret_file import SecretFile
from stitchmark_app.batch_options import add_marking_options, run_batch
from stitchmark_app.publishing import Publishing, PublishingTask, add_publishing_options, describe_removed


def add_no_refine(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--no-refine",
        dest="refine",
        action="store_false",
        help="skip the FGSM steps: faster, fainter, no download",
    )


def register(commands: options.Commands) -> None:
    parser = commands.add_parser("mark", description="Put an invisible mark on images.")
    add_marking_options(parser, "marked")
    add_no_refine(parser)
    add_publishing_options(parser)
    options.add_paths(parser)
    options.add_json(parser)
    parser.set_defaults(run=run)


@dataclass(frozen=True)
class MarkTask(PublishingTask):
    secret: SecretFile
    refine: bool = True

    def load(self) -> None:
        super().load()
        self.secret.load()
        if self.refine:
            from stitchmark.networks.precision import fastest_dtype
            from stitchmark.networks.resnet import frozen_resnet18

            frozen_resnet18(fastest_dtype())

    def settings(self) -> Mapping[str, Any]:
        # Keyed, so that the record in the output folder gives away neither the key nor a message.
        return {
            **super().settings(),
            "mark": self.secret.load().current.derive(f"batch/mark/{self.refine}").hex(),
        }

    def apply(self, content: bytes, message: int | None, progress: Progress) -> Outcome:
        marked = ganmark.mark_file(
            content, self.secret.load(), message, self.refine, **self.publishing.options()
        )
        fields = {"psnr": marked.psnr, "score": marked.score, "message": message, "weak": marked.weak}
        return Outcome(marked.content, fields | {"removed": list(marked.removed)}, ok=not marked.weak)

    def describe(self, fields: Mapping[str, Any]) -> str:
        if fields["psnr"] is None:
            result = f"already has this mark; copied to {fields['output']}"
        elif fields["weak"]:
            result = (
                "weak: the picture has too little detail to keep a mark through a typical upload; "
                f"marked at {fields['psnr']:.1f} dB and kept apart in {fields['output']}"
            )
        else:
            result = f"marked at {fields['psnr']:.1f} dB and read back from {fields['output']}"
        return result + describe_removed(fields)


def run(args: argparse.Namespace) -> int:
    from stitchmark_app.batch import exit_code

    task = MarkTask(SecretFile.at(args.secret), args.refine, publishing=Publishing.from_args(args))
    return exit_code(run_batch(task, args))
