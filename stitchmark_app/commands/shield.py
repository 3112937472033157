"""`stitchmark shield` and `stitchmark unshield`"""

import argparse
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from stitchmark.atomic import refuse_existing, write_file
from stitchmark.errors import InputError
from stitchmark_app import options, output

if TYPE_CHECKING:
    from ganmark import Licence


def register(commands: options.Commands) -> None:
    on = commands.add_parser("shield", help="make a labelled data set useless to train on")
    off = commands.add_parser("unshield", help="take a shield off with its licence")
    for parser in (on, off):
        parser.add_argument(
            "source", metavar="SOURCE", help="a tensorflow-datasets name, an .npz, or class folders"
        )
        parser.add_argument(
            "--out", required=True, type=Path, metavar="FILE.npz|DIR", help="a new file or folder"
        )
        options.add_json(parser)
    on.add_argument("--secret", required=True, type=Path)
    on.add_argument(
        "--licence", type=Path, metavar="FILE", help="where to write it (default: beside the secret)"
    )
    on.add_argument("--check", action="store_true", help="train on clean and shielded data, and plot both")
    on.set_defaults(run=shield)
    off.add_argument("--licence", required=True, type=Path, metavar="FILE")
    off.set_defaults(run=unshield)


def _save_licence(licence: Licence, args: argparse.Namespace) -> Path:
    """Beside the secret, not the output, so that it is not published along with the data."""
    path: Path = args.licence or args.secret.with_name(f"{args.out.stem}-{licence.fingerprint[:8]}.licence")
    if path.resolve().is_relative_to(args.out.resolve()):
        raise InputError("The licence takes the shield off, so it must not go into the shielded data.")
    if not (path.is_file() and type(licence).load(path) == licence):
        licence.save(path)
    return path


def shield(args: argparse.Namespace) -> int:
    import ganmark
    from stitchmark import Secret

    chart = args.out.with_name(f"{args.out.stem}-check.png")
    refuse_existing(args.out, *[chart] * args.check)
    licence = ganmark.licence_for(args.source, Secret.load(args.secret))
    licence_path = _save_licence(licence, args)
    count = ganmark.write_shielded(args.source, args.out, licence)
    text = f"Wrote {count:,} images to {args.out}. {licence_path} takes the shield off: keep it private."
    fields = {"path": str(args.out), "images": count, "licence": str(licence_path)}
    if not args.check:
        text += " Nothing was measured: --check shows whether the shield holds on this data."
        output.result(text, fields, as_json=args.json)
        return output.DONE

    output.tell(f"{text}\nTraining on the clean data, then on the shielded data.")
    with output.printing_to_stderr():
        check = ganmark.check_shield(args.source, licence, verbose=2)
    write_file(chart, check.chart())
    verdict = "The shield holds" if check else "The shield did NOT hold" if check.conclusive else "No verdict"
    text = (
        f"{verdict}: {check.shielded[-1]:.1%} trained on shielded data, {check.clean[-1]:.1%} on clean "
        f"data, {check.guess:.1%} by guessing. See {chart}."
    )
    output.result(
        text, fields | {"holds": check.holds, "chart": str(chart), **asdict(check)}, as_json=args.json
    )
    return output.DONE if check else output.NOT_FOUND


def unshield(args: argparse.Namespace) -> int:
    import ganmark

    count = ganmark.write_unshielded(args.source, args.out, ganmark.Licence.load(args.licence))
    fields = {"path": str(args.out), "images": count}
    output.result(f"Restored {count:,} images into {args.out}.", fields, as_json=args.json)
    return output.DONE
