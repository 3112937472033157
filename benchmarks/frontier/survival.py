"""Mark an owner's model with the default settings, and see what that costs and what a thief leaves of it.

python -m benchmarks.frontier.survival NAME... [--changes [CHANGE...]] [--chart PNG]

NAME is a model of benchmarks.frontier.owners, such as `table-1`. The marked model, its key and the audit's
rows are kept in benchmarks/cache, so a second run only does what is missing.
"""

import argparse
import json
import time
from dataclasses import asdict
from pathlib import Path

import keras
import numpy as np

import frontier
from benchmarks.frontier import owners
from frontier.auditing import default_changes
from frontier.plots import audit_chart


def answers(model, name, inputs):
    """By Keras alone, on inputs prepared as the owner prepares them."""
    scores = model.predict(owners.prepared(name, inputs), 100, verbose=0)
    return scores.argmax(1) if scores.shape[1] > 1 else np.int64(scores[:, 0] > 0.5)


def mark(name, folder):
    model, data = owners.load(name)
    _, _, inputs, labels = owners.arrays(data)
    before, start, report = answers(model, name, inputs), time.process_time(), ""
    if not (folder / "marked.keras").exists():
        key = frontier.watermark(model, data, verbose=0)
        report = f"{len(key)} points in {time.process_time() - start:.0f} processor seconds\n{key.report}"
        key.save(folder / "model.key")
        model.save(folder / "marked.keras")
    after = answers(keras.saving.load_model(folder / "marked.keras"), name, inputs)
    lost = 100 * (np.float64(before == labels) - (after == labels))
    (folder / "cost.txt").write_text(
        f"{name}, on {len(labels):,}: {np.mean(before == labels):.2%} to {np.mean(after == labels):.2%}, "
        f"a loss of {lost.mean():.2f} ± {lost.std() / np.sqrt(len(lost)):.2f} points\n{report}"
    )


def audit(name, folder, args):
    path = folder / "audit.json"
    rows = {row["change"]: row for row in json.loads(path.read_text())} if path.exists() else {}
    key = frontier.Key.load(folder / "model.key")
    wanted = default_changes(key) if args.changes is None else args.changes
    if missing := [change for change in wanted if change not in rows]:
        x, y, x_test, y_test = owners.arrays(owners.CACHE / f"{name}.npz")
        found = frontier.audit(
            keras.saving.load_model(folder / "marked.keras"),
            key,
            (x[: args.train], y[: args.train]),
            (x_test[: args.test], y_test[: args.test]),
            changes=missing,
            extraction_epochs=args.extraction_epochs,
            verbose=0,
        )
        rows |= {row.change: asdict(row) for row in found}
        path.write_text(json.dumps(list(rows.values())))
    return [frontier.AuditRow(**rows[change]) for change in frontier.CHANGES if change in rows]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+")
    parser.add_argument("--changes", nargs="*", help="default: all that apply")
    parser.add_argument("--train", type=int, help="give the thief only so many examples")
    parser.add_argument("--test", type=int, help="measure the thief's accuracy on only so many")
    parser.add_argument("--extraction-epochs", type=float, default=12)
    parser.add_argument("--chart", type=Path)
    args = parser.parse_args()
    for name in args.names:
        (folder := owners.CACHE / f"{name}-marked").mkdir(exist_ok=True)
        if not (folder / "cost.txt").exists():
            mark(name, folder)
        print((folder / "cost.txt").read_text(), flush=True)
        rows = audit(name, folder, args)
        for row in rows:
            found = "no verdict" if row.p_value is None else f"{row.key_errors} errors, p = {row.p_value:.0e}"
            print(
                f"  {row.change:17}{row.accuracy:.1%}  {found}{' (inconclusive)' * row.inconclusive}",
                flush=True,
            )
        if args.chart:
            args.chart.write_bytes(audit_chart(rows))


if __name__ == "__main__":
    main()
