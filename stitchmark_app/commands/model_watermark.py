"""`stitchmark model watermark`"""

import argparse
import re
import tempfile
from dataclasses import asdict
from pathlib import Path

from stitchmark.atomic import refuse_existing, write_file
from stitchmark.errors import InputError
from stitchmark_app import options, output


def register(actions: options.Commands) -> None:
    parser = actions.add_parser("watermark", help="train a new key into a copy of a model")
    parser.add_argument("model", type=Path, metavar="MODEL", help="a .keras file")
    options.add_data(parser)
    parser.add_argument("--out", required=True, type=Path, metavar="MARKED", help="the .keras file to write")
    parser.add_argument("--key", required=True, type=Path, help="the key file to write")
    parser.add_argument(
        "--input-range",
        nargs=2,
        type=float,
        metavar=("LOW", "HIGH"),
        help="what the model takes (default: 0 1)",
    )
    parser.add_argument(
        "--licensee",
        nargs="+",
        action="extend",
        metavar="NAME",
        help="make one copy and one key for each, with the name added to MARKED and KEY",
    )
    parser.add_argument(
        "--epochs",
        type=int,
        default=argparse.SUPPRESS,
        help="passes over the key; fewer take less time, and outlast less retraining",
    )
    parser.add_argument(
        "--strength",
        type=float,
        default=argparse.SUPPRESS,
        help="up to 1, the default; less costs less accuracy, and outlasts less retraining",
    )
    options.add_json(parser)
    parser.set_defaults(run=run)


def _for_licensee(path: Path, name: str | None) -> Path:
    return path if name is None else path.with_stem(path.stem + "-" + re.sub(r"[^\w.-]+", "_", name))


def run(args: argparse.Namespace) -> int:
    import frontier
    from frontier.suspects import load_keras

    if args.out.suffix != ".keras":
        raise InputError(f"--out must end in .keras. Received: {args.out}.")
    names = args.licensee or [None]
    paths = [_for_licensee(path, name) for name in names for path in (args.out, args.key)]
    if len({str(path.resolve()).casefold() for path in paths}) < len(paths):
        raise InputError("Two of the files to write would have the same name. Choose names that differ more.")
    refuse_existing(*paths)
    model = load_keras(args.model, compile=True)
    output.tell("Marking. This takes about as long as training on 100,000 examples, for each copy.")
    given = {name: getattr(args, name) for name in ("epochs", "strength") if name in args}
    copies = frontier.watermark_copies(
        model, args.data, names, input_range=args.input_range, verbose=0, **given
    )
    for name, copy, key in copies:
        model_path, key_path = _for_licensee(args.out, name), _for_licensee(args.key, name)
        key.save(key_path)
        with tempfile.TemporaryDirectory() as folder:
            copy.save(saved := Path(folder, "marked.keras"))
            if not frontier.verify(saved, key):
                raise InputError("The watermark did not survive saving the model, so it was not written.")
            write_file(model_path, saved.read_bytes())
        report = key.report
        assert report is not None
        output.result(
            f"Wrote {model_path} and its key, {key_path}. Keep the key secret.\n"
            f"Accuracy on {report.measured_on}: {report.accuracy_before:.2%} before, "
            f"{report.accuracy_after:.2%} after.\n"
            f"Publish this fingerprint now, to date the key: {key.fingerprint}",
            {"path": str(model_path), "key": str(key_path), "licensee": name, "fingerprint": key.fingerprint}
            | asdict(report),
            as_json=args.json,
        )
    return output.DONE
