"""`stitchmark mark`"""

import argparse
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import detect
import ganmark
from stitchmark.imagefile import read_pixels
from stitchmark_app import options
from stitchmark_app.batch import Outcome, Progress, Task
from stitchmark_app.batch.secret_file import SecretFile
from stitchmark_app.batch_options import add_marking_options, run_batch


def add_no_refine(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--no-refine",
        dest="refine",
        action="store_false",
        help="skip the FGSM steps: faster, fainter, no download",
    )


def register(commands: options.Commands) -> None:
    parser = commands.add_parser("mark", help="put an invisible mark on images")
    add_marking_options(parser, "marked")
    add_no_refine(parser)
    options.add_paths(parser)
    options.add_json(parser)
    parser.set_defaults(run=run)


@dataclass(frozen=True)
class MarkTask(Task):
    secret: SecretFile
    refine: bool = True

    def load(self) -> None:
        from stitchmark.networks.precision import fastest_dtype
        from stitchmark.networks.resnet import frozen_resnet18

        self.secret.load()
        if self.refine:
            frozen_resnet18(fastest_dtype())

    def settings(self) -> Mapping[str, Any]:
        # Keyed, so that the record in the output folder gives away neither the key nor a message.
        return {"mark": self.secret.load().current.derive(f"batch/mark/{self.refine}").hex()}

    def apply(self, content: bytes, message: int | None, progress: Progress) -> Outcome:
        secret = self.secret.load()
        # `ganmark` sees an earlier mark only on the whole picture; this sees it on a crop too.
        earlier = message is not None and detect.find_mark(read_pixels(content), secret)
        if earlier and earlier.message != message:
            raise ganmark.AlreadyMarkedError(earlier.message)
        marked = ganmark.mark_file(content, secret, message, self.refine)
        return Outcome(marked.content, {"psnr": marked.psnr, "score": marked.score, "message": message})

    def describe(self, fields: Mapping[str, Any]) -> str:
        if fields["psnr"] is None:
            return f"already has this mark; copied to {fields['output']}"
        return f"marked at {fields['psnr']:.1f} dB and read back from {fields['output']}"


def run(args: argparse.Namespace) -> int:
    from stitchmark_app.batch import exit_code

    return exit_code(run_batch(MarkTask(SecretFile.at(args.secret), args.refine), args))
