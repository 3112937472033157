"""`stitchmark export`"""

import argparse
from pathlib import Path

from stitchmark.errors import InputError
from stitchmark_app import options, output
from stitchmark_app.commands.mark import add_no_refine
from stitchmark_app.commands.model_watermark import add_input_range
from stitchmark_app.custom_layers import add_custom_layers, import_custom_layers


def register(commands: options.Commands) -> None:
    parser = commands.add_parser("export", description="write a SavedModel for TensorFlow Serving")
    kinds = parser.add_subparsers(required=True, metavar="KIND")
    classifier = kinds.add_parser("classifier", help="a classifier, such as one from `model watermark`")
    classifier.add_argument("model", type=Path, metavar="MODEL", help="a .keras file")
    ranges = classifier.add_argument_group("input range", "An image model needs one of these.")
    known = ranges.add_mutually_exclusive_group()
    add_input_range(known, "what the model takes for black and white")
    known.add_argument("--key", type=Path, help="the model's key, which knows its range")
    known.add_argument("--data", metavar="SOURCE", help="labelled images to find the range with")
    add_custom_layers(classifier)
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
    import frontier
    from frontier.suspects import load_keras
    from stitchmark.export import declared_range, export_classifier, takes_images
    from stitchmark.value_range import ValueRange

    import_custom_layers(args.custom_layers)
    model = load_keras(args.model)
    key = args.key and frontier.Key.load(args.key)
    if not takes_images(model) or (key and not key.pictures):
        output.tell("Its input is not one grey or RGB image, channels last, so it takes tensors only.")
        return export_classifier(model, args.out, args.version)
    if key and not frontier.verify(model, key, input_range=key.value_range.bounds, channel_order="rgb"):
        raise InputError(f"{args.model} does not carry {args.key}, so that key does not give its range.")
    bounds = key.value_range.bounds if key else args.input_range
    if args.data:
        bounds = frontier.find_input_range(model, args.data)
    value_range = ValueRange.of(*bounds) if bounds else declared_range(model)
    if value_range is None:
        raise InputError(
            f"{args.model} does not say which range it takes, and a guess would serve wrong answers. "
            "Give --input-range LOW HIGH, or its --key, or labelled --data to find the range with."
        )
    output.tell(f"Input range: {value_range}. `classify` brings image files to it.")
    return export_classifier(model, args.out, args.version, input_range=value_range.bounds)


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
