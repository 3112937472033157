"""`stitchmark model verify`"""

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from stitchmark.atomic import refuse_existing
from stitchmark_app import options, output
from stitchmark_app.label_map import read_label_map


def register(actions: options.Commands) -> None:
    parser = actions.add_parser("verify", help="test whether a suspect carries your watermark")
    parser.add_argument(
        "suspect", metavar="MODEL_OR_URL", help="a .keras file, a SavedModel or a serving URL"
    )
    parser.add_argument(
        "--key", required=True, nargs="+", action="extend", type=Path, help="one or more keys"
    )
    options.add_threshold(parser)
    parser.add_argument("--early-stop", action="store_true", help="stop asking once the verdict is certain")
    parser.add_argument("--third-party", action="store_true", help="do not trust whoever made the key")
    parser.add_argument("--input-range", nargs=2, type=float, metavar=("LOW", "HIGH"), help="the suspect's")
    parser.add_argument("--input-size", nargs=2, type=int, metavar=("HEIGHT", "WIDTH"), help="the suspect's")
    parser.add_argument("--output", metavar="NAME", help="the output to read, if the suspect has several")
    parser.add_argument(
        "--label-map",
        metavar="auto|FILE",
        help='for renamed classes: auto, or JSON such as {"cat": 3, "dog": 5}',
    )
    parser.add_argument(
        "--report", type=Path, metavar="NAME", help="write evidence to NAME.json and NAME.html"
    )
    options.add_json(parser)
    parser.set_defaults(run=run)


def _label_map(choice: str | None) -> Any:
    return choice if choice is None or choice == "auto" else read_label_map(Path(choice))


def describe(verdict: Mapping[str, Any]) -> str:
    if not verdict["success"]:
        finding = "not verified"
    else:
        finding = "VERIFIED" + (", to the standard for a third party" if verdict["third_party"] else "")
    name = "" if verdict["licensee"] is None else f" ({verdict['licensee']})"
    lines = [
        f"Key {verdict['fingerprint']}{name}",
        f"  {finding}: p = {verdict['p_value']:.2g}, "
        f"{verdict['false_preds']} errors in {verdict['points']} points "
        f"(fewer than {verdict['max_fals_pred_tolerance']} verify), {verdict['queries']} queries",
    ]
    if not verdict["guaranteed"]:
        lines.append(
            "  This key does not record how it was labelled. The p-value holds only for drawn labels."
        )
    return "\n".join(lines)


def run(args: argparse.Namespace) -> int:
    import frontier
    from frontier.evidence import report_paths

    if args.report:
        refuse_existing(*report_paths(args.report))
    verdict = frontier.verify(
        args.suspect,
        [frontier.Key.load(path) for path in args.key],
        args.threshold,
        early_stop=args.early_stop,
        third_party=args.third_party,
        label_map=_label_map(args.label_map),
        input_range=args.input_range,
        input_size=args.input_size,
        output=args.output,
    )
    lines = [describe(one) for one in verdict["keys"]]
    if len(lines) > 1:
        lines.append(f"Carries the key of: {', '.join(verdict['licensees']) or 'nobody'}")
    output.result("\n".join(lines), {"path": verdict["suspect"], **verdict}, as_json=args.json)
    if args.report:
        output.tell("Wrote {} and {}.".format(*frontier.write_evidence(verdict, args.report)))
    return output.DONE if verdict else output.NOT_FOUND
