"""`stitchmark shield` and `stitchmark unshield`"""

import argparse
from dataclasses import asdict
from itertools import count
from pathlib import Path

import ganmark
from ganmark.shielding.levels import shielded, unshielded
from ganmark.shielding.licensing import fitting_licence
from ganmark.shielding.shield import Written, write_changed
from stitchmark import Secret
from stitchmark.atomic import refuse_existing, write_file
from stitchmark.data import layout_of
from stitchmark.data.layout import shortened
from stitchmark.errors import InputError
from stitchmark_app import options, output


def register(commands: options.Commands) -> None:
    on = commands.add_parser("shield", description="Make a labelled data set useless to train on.")
    off = commands.add_parser("unshield", description="Take a shield off, with its licence or the secret.")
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
    on.add_argument(
        "--check",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="train on clean and shielded data, and write the data only if the shield holds (the default)",
    )
    on.set_defaults(run=shield)
    means = off.add_mutually_exclusive_group(required=True)
    means.add_argument("--licence", type=Path, metavar="FILE")
    means.add_argument("--secret", type=Path, help="the secret that made the shield")
    off.set_defaults(run=unshield)


def _licence_path(licence: ganmark.Licence, args: argparse.Namespace) -> Path:
    """Beside the secret, not the output, so that it is not published along with the data."""
    path: Path = args.licence or args.secret.with_name(f"{args.out.stem}-{licence.fingerprint[:8]}.licence")
    if path.resolve().is_relative_to(args.out.resolve()):
        raise InputError("The licence takes the shield off, so it must not go into the shielded data.")
    if not (path.is_file() and ganmark.Licence.load(path) == licence):
        refuse_existing(path)
    return path


def _check(licence: ganmark.Licence, args: argparse.Namespace) -> tuple[str, dict[str, object]]:
    """The verdict, as a sentence and as fields."""
    from ganmark.shielding.check import TooFewImagesError

    output.tell("Checking the shield by training: on the clean data, then on the shielded data.")
    try:
        with output.printing_to_stderr():
            check = ganmark.check_shield(args.source, licence, verbose=2)
    except TooFewImagesError as error:
        return f"No verdict. {error}", {"holds": False, "conclusive": False}
    charts = (args.out.with_name(f"{args.out.stem}-check{f'-{n}' * (n > 1)}.png") for n in count(1))
    write_file(chart := next(path for path in charts if not path.exists()), check.chart())
    verdict = "The shield holds" if check else "The shield did NOT hold" if check.conclusive else "No verdict"
    text = (
        f"{verdict}: {check.shielded[-1]:.1%} trained on shielded data, {check.clean[-1]:.1%} on clean data, "
        f"{check.guess:.1%} by guessing, on {check.held_out:,} clean images. See {chart}. "
        "That is for training from scratch: the shield does little against fine-tuning a pretrained network."
    )
    return text, {"holds": check.holds, "conclusive": check.conclusive, "chart": str(chart), **asdict(check)}


def _left_out(written: Written) -> str:
    return f" Not copied, as they could hold images: {shortened(written.left_out)}." * bool(written.left_out)


def shield(args: argparse.Namespace) -> int:
    refuse_existing(args.out)
    secret, layout = Secret.load(args.secret), layout_of(args.source)
    output.tell(str(layout))
    licence = ganmark.licence_for(args.source, secret)
    licence_path = _licence_path(licence, args)
    unchecked = "Nothing was measured, so the shield may not hold.", {"holds": None}
    verdict, fields = _check(licence, args) if args.check else unchecked
    fields = {"path": str(args.out), **layout.summary(), **fields}
    if args.check and not fields["holds"]:
        text = f"{verdict}\n{args.out} was not written. --no-check writes it all the same."
        output.result(text, fields | {"images": 0}, as_json=args.json)
        return output.NOT_FOUND

    if not licence_path.exists():
        licence.save(licence_path)
    written = write_changed(shielded, args.source, args.out, licence)
    decoy = layout.classes[licence.decoy] if layout.classes else licence.decoy
    text = (
        f"{verdict}\nWrote {written.images:,} images to {args.out}. Class {decoy} is the decoy, and is "
        f"unchanged.{_left_out(written)}\n{licence_path} takes the shield off: keep it private."
    )
    fields |= {**written._asdict(), "decoy": licence.decoy, "licence": str(licence_path)}
    output.result(text, fields, as_json=args.json)
    return output.DONE


def unshield(args: argparse.Namespace) -> int:
    refuse_existing(args.out)
    given = ganmark.Licence.load(args.licence) if args.licence else Secret.load(args.secret)
    output.tell(str(layout_of(args.source)))
    written = write_changed(unshielded, args.source, args.out, fitting_licence(args.source, given))
    text = f"Restored {written.images:,} images into {args.out}.{_left_out(written)}"
    output.result(text, {"path": str(args.out), **written._asdict()}, as_json=args.json)
    return output.DONE
