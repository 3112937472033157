"""`stitchmark model watermark`"""

import argparse
import re
import tempfile
from dataclasses import asdict
from pathlib import Path

from stitchmark.atomic import refuse_existing, write_file
from stitchmark.errors import InputError
from stitchmark_app import options, output
from stitchmark_app.commands.model_verify import numbers
from stitchmark_app.custom_layers import add_custom_layers, import_custom_layers


def register(actions: options.Commands) -> None:
    parser = actions.add_parser("watermark", help="train a new key into a copy of a model")
    parser.add_argument("model", type=Path, metavar="MODEL", help="a .keras file")
    options.add_data(parser)
    parser.add_argument("--out", required=True, type=Path, metavar="MARKED", help="the .keras file to write")
    parser.add_argument("--key", required=True, type=Path, help="the key file to write")
    parser.add_argument(
        "--max-loss",
        type=float,
        default=argparse.SUPPRESS,
        metavar="SHARE",
        help="the accuracy that marking may cost, beyond sampling error (default: 0.005, half a point)",
    )
    add_input_range(parser, "what the model takes for black and white (default: found from the data)")
    parser.add_argument(
        "--licensee",
        nargs="+",
        action="extend",
        metavar="NAME",
        help="make one copy and one key for each, with the name added to MARKED and KEY",
    )
    parser.add_argument(
        "--other-keys",
        nargs="+",
        action="extend",
        default=[],
        type=Path,
        metavar="KEY",
        help="earlier licensees' keys; the new ones are made from other examples",
    )
    parser.add_argument(
        "--points",
        dest="l",
        type=int,
        default=argparse.SUPPRESS,
        metavar="N",
        help="the key's length, `l` in Python (default: by the amount of data)",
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
    add_custom_layers(parser)
    options.add_json(parser)
    parser.set_defaults(run=run)


def add_input_range(parser: argparse.ArgumentParser | argparse._ArgumentGroup, meaning: str) -> None:
    parser.add_argument("--input-range", nargs=2, type=numbers, metavar=("LOW", "HIGH"), help=meaning)


def _for_licensee(path: Path, name: str | None) -> Path:
    return path if name is None else path.with_stem(path.stem + "-" + re.sub(r"[^\w.-]+", "_", name))


def run(args: argparse.Namespace) -> int:
    import frontier
    from frontier.suspects import load_keras
    from stitchmark.data import layout_of

    if args.out.suffix != ".keras":
        raise InputError(f"--out must end in .keras. Received: {args.out}.")
    names = args.licensee or [None]
    paths = [_for_licensee(path, name) for name in names for path in (args.out, args.key)]
    if len({str(path.resolve()).casefold() for path in paths}) < len(paths):
        raise InputError("Two of the files to write would have the same name. Choose names that differ more.")
    refuse_existing(*paths)
    import_custom_layers(args.custom_layers)
    model = load_keras(args.model, compile=True)
    others = [frontier.Key.load(path) for path in args.other_keys]
    output.tell(str(layout := layout_of(args.data)))
    given = {name: getattr(args, name) for name in ("max_loss", "l", "epochs", "strength") if name in args}
    copies = frontier.watermark_copies(
        model, args.data, names, input_range=args.input_range, other_keys=others, verbose=2, **given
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
            f"{report}\n"
            f"Publish this fingerprint now, to date the key: {key.fingerprint}",
            {"path": str(model_path), "key": str(key_path), "licensee": name, "fingerprint": key.fingerprint}
            | asdict(report)
            | layout.summary(),
            as_json=args.json,
        )
    return output.DONE
