"""`stitchmark model audit`"""

import argparse
from dataclasses import asdict
from pathlib import Path

from stitchmark.atomic import refuse_existing, write_file
from stitchmark_app import options, output
from stitchmark_app.custom_layers import add_custom_layers, import_custom_layers


def register(actions: options.Commands) -> None:
    parser = actions.add_parser("audit", help="see what a thief's changes leave of the watermark")
    parser.add_argument("model", type=Path, metavar="MODEL", help="the marked .keras file; it is not changed")
    parser.add_argument("--key", required=True, type=Path)
    options.add_data(parser)
    parser.add_argument("--changes", nargs="+", metavar="NAME", help="only these, such as fine-tune prune-80")
    parser.add_argument("--extraction-epochs", type=float, default=12, metavar="N", help="default: 12")
    parser.add_argument("--chart", type=Path, metavar="PNG", help="default: MODEL-audit.png, in this folder")
    add_custom_layers(parser)
    options.add_json(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    import frontier
    from frontier.plots import audit_chart
    from frontier.suspects import load_keras

    chart = args.chart or Path(f"{args.model.stem}-audit.png")
    refuse_existing(chart)
    import_custom_layers(args.custom_layers)
    model, key = load_keras(args.model), frontier.Key.load(args.key)
    rows = frontier.audit(
        model, key, args.data, changes=args.changes, extraction_epochs=args.extraction_epochs
    )
    if not args.json:
        print(f"{'change':18}{'accuracy':>9}{'key errors':>13}{'p-value':>10}  verdict")
    for row in rows:
        verdict = "verified, third party" if row.third_party else "verified" if row.verified else "LOST"
        found = (
            f"{'':23}  none: the model is wrecked"
            if row.p_value is None
            else f"{f'{row.key_errors}/{len(key)}':>13}{row.p_value:10.1e}  {verdict}"
        )
        doubt = " (inconclusive: the thief lost too much accuracy)" if row.inconclusive else ""
        text = f"{row.change:18}{row.accuracy:9.1%}{found}{doubt}"
        output.result(text, {"path": str(args.model), **asdict(row)}, as_json=args.json)
    write_file(chart, audit_chart(rows))
    output.tell(f"Wrote {chart}.")
    return output.DONE
