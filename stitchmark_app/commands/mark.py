"""`stitchmark mark`"""

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stitchmark_app import options

if TYPE_CHECKING:
    from stitchmark.secret import Secret


def register(commands: options.Commands) -> None:
    parser = commands.add_parser("mark", help="put an invisible mark on images")
    options.add_paths(parser)
    parser.add_argument("--secret", required=True, type=Path, help="a file from `stitchmark keygen`")
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="the folder for marked copies")
    parser.add_argument("--message", type=options.message_number, metavar="NUMBER", help="32 bits to carry")
    parser.add_argument(
        "--no-refine",
        dest="refine",
        action="store_false",
        help="skip the FGSM steps: faster, fainter, no download",
    )
    options.add_json(parser)
    parser.set_defaults(run=run)


def refuse_other_message(content: bytes, secret: "Secret", message: int | None) -> None:
    """`ganmark` sees an earlier mark only on the whole picture; this sees it on a crop too."""
    import detect
    import ganmark
    from stitchmark.imagefile import read_pixels

    if message is None:
        return
    finding = detect.find_mark(read_pixels(content), secret)
    if finding and finding.message != message:
        raise ganmark.AlreadyMarkedError(finding.message)


def describe(fields: Mapping[str, Any]) -> str:
    if fields["psnr"] is None:
        return f"already has this mark; copied to {fields['output']}"
    return f"marked at {fields['psnr']:.1f} dB and read back from {fields['output']}"


def run(args: argparse.Namespace) -> int:
    import ganmark
    from stitchmark.networks.resnet import frozen_resnet18
    from stitchmark.secret import Secret
    from stitchmark_app.batch import Outcome, transform

    secret = Secret.load(args.secret)
    if args.refine:
        frozen_resnet18()  # a failed download is one error, not one for each file

    def work(content: bytes) -> Outcome:
        refuse_other_message(content, secret, args.message)
        marked = ganmark.mark_file(content, secret, args.message, args.refine)
        return Outcome(marked.content, {"psnr": marked.psnr, "score": marked.score, "message": args.message})

    # Keyed, so that the record in the output folder gives away neither the key nor the message.
    settings = {"mark": secret.current.derive(f"batch/mark/{args.message}/{args.refine}").hex()}
    return transform(args.paths, args.out, work, settings=settings, describe=describe, as_json=args.json)
