"""`stitchmark distil` and `stitchmark recalibrate`"""

import argparse
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

from stitchmark.atomic import refuse_existing
from stitchmark_app import options, output

if TYPE_CHECKING:
    from detect import PublicDetector


def register(commands: options.Commands) -> None:
    new = commands.add_parser("distil", description="Train a detector that you can publish.")
    new.add_argument("--secret", required=True, type=Path)
    new.add_argument("--epochs", type=int, choices=range(1, 101), default=10, metavar="N", help="default: 10")
    new.set_defaults(run=distil)
    again = commands.add_parser(
        "recalibrate", description="Give a public detector p-values from your own images."
    )
    again.add_argument("--detector", required=True, type=Path, metavar="DIR")
    again.set_defaults(run=recalibrate)
    for parser in (new, again):
        parser.add_argument(
            "--data", required=True, metavar="SOURCE", help="unmarked images, such as a folder"
        )
        parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="a new folder")
        options.add_json(parser)


def distil(args: argparse.Namespace) -> int:
    import detect
    from stitchmark import Secret

    refuse_existing(args.out)
    checkpoints = args.out.with_name(f".{args.out.name}.stitchmark-checkpoint")
    with output.printing_to_stderr():
        schooling = detect.Schooling(epochs=args.epochs)
        detector = detect.distil(
            Secret.load(args.secret), args.data, schooling, checkpoint_dir=checkpoints, verbose=2
        )
    code = _publish(detector, args)
    shutil.rmtree(checkpoints, ignore_errors=True)
    return code


def recalibrate(args: argparse.Namespace) -> int:
    import detect

    refuse_existing(args.out)
    return _publish(detect.recalibrate(detect.PublicDetector.load(args.detector), args.data), args)


def _publish(detector: PublicDetector, args: argparse.Namespace) -> int:
    detector.save(args.out)
    card, calibration = detector.card, detector.calibration
    rates = "".join(f"\n  {name:24}{share:5.0%}" for name, share in card.found.items())
    text = (
        f"Wrote {args.out}, a detector for key {card.key}. {calibration.explanation}\n"
        f"Found, of {card.measured_on} held-out images:{rates}"
    )
    fields = {
        "path": str(args.out),
        "threshold": calibration.checked() if calibration.has_default else None,
        "calibration_images": len(calibration),
        **card.model_dump(include={"key", "measured_on", "found"}),
    }
    output.result(text, fields, as_json=args.json)
    return output.DONE
