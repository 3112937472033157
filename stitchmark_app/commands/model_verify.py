"""`stitchmark model verify`, and `stitchmark model check` for its reports."""

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from stitchmark.atomic import refuse_existing
from stitchmark_app import options, output
from stitchmark_app.custom_layers import add_custom_layers, import_custom_layers
from stitchmark_app.label_map import parse_label_map, read_label_map


def register(actions: options.Commands) -> None:
    parser = actions.add_parser("verify", help="test whether a suspect carries your watermark")
    parser.add_argument(
        "suspect", metavar="MODEL_OR_URL", help="a .keras, .onnx or .tflite file, a SavedModel, or a URL"
    )
    _add_keys(parser)
    options.add_threshold(parser)
    parser.add_argument("--early-stop", action="store_true", help="stop asking once the verdict is certain")
    parser.add_argument("--third-party", action="store_true", help="do not trust whoever made the key")
    parser.add_argument(
        "--report", type=Path, metavar="NAME", help="write NAME.json, NAME.html and a private NAME.transcript"
    )
    options.add_json(parser)
    _add_suspect_options(parser)
    parser.set_defaults(run=run)

    parser = actions.add_parser("check", help="recompute a report's verdict from its transcript, offline")
    parser.add_argument("report", type=Path, metavar="NAME.json", help="with NAME.transcript beside it")
    _add_keys(parser)
    options.add_json(parser)
    parser.set_defaults(run=check)


def _add_keys(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--key", required=True, nargs="+", action="extend", type=Path, help="one or more keys"
    )


def _add_suspect_options(parser: argparse.ArgumentParser) -> None:
    add_custom_layers(parser)
    group = parser.add_argument_group("the suspect", "Most suspects need none of these.")
    group.add_argument(
        "--input-range",
        nargs=2,
        type=numbers,
        metavar=("LOW", "HIGH"),
        help="each a number, or R,G,B (default: try the usual ranges)",
    )
    group.add_argument("--channel-order", choices=["rgb", "bgr"], help="default: try both")
    group.add_argument(
        "--input-size", nargs=2, type=int, metavar=("HEIGHT", "WIDTH"), help="if it declares none"
    )
    group.add_argument("--output", metavar="NAME", help="the output to read, if it has several")
    group.add_argument(
        "--label-map",
        metavar="auto|FILE|JSON",
        help='for renamed classes: auto, or JSON such as {"cat": 3, "dog": 5}',
    )
    group.add_argument(
        "--embeddings",
        action=argparse.BooleanOptionalAction,
        help="it returns embeddings and no classes (default: tell from its output)",
    )
    group.add_argument(
        "--upload",
        metavar="body|form:FIELD|json:FIELD",
        help="where a plain HTTP endpoint takes its image (default: try the usual places)",
    )


def numbers(text: str) -> list[float]:
    return [float(number) for number in text.split(",")]


def _label_map(choice: str | None) -> Any:
    if choice is None or choice == "auto":
        return choice
    return parse_label_map(choice, "--label-map") if choice.startswith("{") else read_label_map(Path(choice))


def describe(verdict: Mapping[str, Any]) -> str:
    from frontier.evidence import describe_input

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
        f"  Fed and read as: {describe_input(verdict)}",
    ]
    if verdict["unmapped"]:
        lines.append(f"  Answers that your label map lacks: {', '.join(map(repr, verdict['unmapped']))}")
    if not verdict["guaranteed"]:
        lines.append(
            "  This key does not record how it was labelled. The p-value holds only for drawn labels."
        )
    return "\n".join(lines)


def _show(verdict: Mapping[str, Any], as_json: bool) -> int:
    lines = [describe(one) for one in verdict.get("keys", [verdict])]
    if len(lines) > 1:
        lines.append(f"Carries the key of: {', '.join(verdict['licensees']) or 'nobody'}")
    output.result("\n".join(lines), {"path": verdict["suspect"], **verdict}, as_json=as_json)
    return output.DONE if verdict["success"] else output.NOT_FOUND


def run(args: argparse.Namespace) -> int:
    import frontier
    from frontier.evidence import evidence_paths

    if args.report:
        refuse_existing(*evidence_paths(args.report))
    keys = [frontier.Key.load(path) for path in args.key]
    import_custom_layers(args.custom_layers)
    verdict = frontier.verify(
        args.suspect,
        keys,
        args.threshold,
        early_stop=args.early_stop,
        third_party=args.third_party,
        label_map=_label_map(args.label_map),
        embeddings=args.embeddings,
        input_range=args.input_range,
        channel_order=args.channel_order,
        input_size=args.input_size,
        output=args.output,
        upload=args.upload,
    )
    code = _show(verdict, args.json)
    if args.report:
        frontier.write_evidence(verdict, args.report, args.key, args.custom_layers)
        output.tell("Wrote {} and {}. Keep {} as secret as the key.".format(*evidence_paths(args.report)))
    return code


def check(args: argparse.Namespace) -> int:
    import frontier

    verdict = frontier.check_evidence(args.report, [frontier.Key.load(path) for path in args.key])
    output.tell("The report agrees with its transcript. Only `model verify` shows who gave those answers.")
    return _show(verdict, args.json)
