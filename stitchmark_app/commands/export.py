"""`stitchmark export`"""

import argparse
from pathlib import Path

from stitchmark_app import options, output
from stitchmark_app.commands.mark import add_no_refine


def register(commands: options.Commands) -> None:
    parser = commands.add_parser("export", help="write a SavedModel for TensorFlow Serving")
    kinds = parser.add_subparsers(required=True, metavar="KIND")
    classifier = kinds.add_parser("classifier", help="a classifier, such as one from `model watermark`")
    classifier.add_argument("model", type=Path, metavar="MODEL", help="a .keras file")
    classifier.add_argument(
        "--input-range",
        nargs=2,
        type=float,
        metavar=("LOW", "HIGH"),
        default=(0, 1),
        help="what the model takes for black and white (default: 0 1)",
    )
    marker = kinds.add_parser("marker", help="the image marker, which holds your secret")
    marker.add_argument("--secret", required=True, type=Path, help="a file from `stitchmark keygen`")
    add_no_refine(marker)
    detector = kinds.add_parser("detector", help="a public detector")
    detector.add_argument("detector", type=Path, metavar="DETECTOR", help="a folder from `stitchmark distil`")
    for kind, export in ((classifier, _classifier), (marker, _marker), (detector, _detector)):
        kind.add_argument("--out", required=True, type=Path, metavar="DIR", help="the model's base folder")
        kind.add_argument("--version", type=int, metavar="N", help="default: one more than the highest there")
        options.add_json(kind)
        kind.set_defaults(run=run, export=export, private=kind is marker)


def _classifier(args: argparse.Namespace) -> Path:
    from frontier.suspects import load_keras
    from stitchmark.export import export_classifier, takes_images

    model = load_keras(args.model)
    folder = export_classifier(model, args.out, args.version, input_range=args.input_range)
    if takes_images(model):
        output.tell(
            "`classify` scales image files to {:g}..{:g}. --input-range changes that.".format(
                *args.input_range
            )
        )
    else:
        output.tell("Its input is not one grey or RGB image, channels last, so it takes tensors only.")
    return folder


def _marker(args: argparse.Namespace) -> Path:
    from ganmark.export import export_marker
    from stitchmark.secret import Secret

    return export_marker(Secret.load(args.secret), args.out, args.refine, args.version)


def _detector(args: argparse.Namespace) -> Path:
    import detect

    return detect.PublicDetector.load(args.detector).export(args.out, args.version)


def run(args: argparse.Namespace) -> int:
    folder = args.export(args)
    warning = " It holds your secret, so only you can read it. Do not publish it." if args.private else ""
    fields = {"path": str(folder), "holds_secret": args.private}
    output.result(f"Wrote {folder}.{warning}", fields, as_json=args.json)
    return output.DONE
