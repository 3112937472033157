"""Print the cloak's tables for docs/benchmarks.md, from the records that the other scripts here wrote.

python -m benchmarks.cloak.tables OUT
"""

import json
import sys
from pathlib import Path
from statistics import median

from cloak.settings import FAMILIES

METHODS = ("fast", "normal", "best", "protect", "porotect", "glaze")
AFTER = ("unedited", "jpeg", "resize", "blur", "round trip", "denoise", "noise, then denoise")


def table(header, rows):
    print(
        *(f"| {' | '.join(map(str, row))} |" for row in (header, len(header) * ["---"], *rows)), "", sep="\n"
    )


def both(records, figure, form=".1%"):
    """The median of a figure of the judge's, on each encoder."""
    return [
        format(median(figure(record["judged"][family]) for record in records), form) for family in FAMILIES
    ]


def effects(records):
    effect, noise = (both(records, lambda found, name=name: found[name]) for name in ("effect", "noise"))
    return [f"{each} ({control})" for each, control in zip(effect, noise, strict=True)]


def took(records):
    return f"{sum(record['took'] for record in records)} of {len(records)}" if "took" in records[0] else ""


def holds(record):
    """The product's rule, on the judge's whole pictures."""
    return all(record["judged"][f]["effect"] >= 5 * max(record["judged"][f]["noise"], 0.02) for f in FAMILIES)


def default_row(name, records):
    trips = both(records, lambda found: found["trips"] / max(found["noise trips"], 1e-9), ".1f")
    dino = both(records, lambda found: found.get("dino", 0) - found.get("noise dino", 0), "+.3f")
    lpips, psnr = median(r["lpips"] for r in records), median(r["judged"]["psnr"] for r in records)
    return (
        name,
        took(records),
        f"{lpips:.3f}",
        f"{psnr:.1f}",
        *effects(records),
        ", ".join(trips),
        ", ".join(dino),
    )


def main(out):
    found = {
        method: {
            path.parent.name: json.loads(path.read_text()) for path in sorted(out.glob(f"*/{method}.json"))
        }
        for method in METHODS
    }
    found = {
        method: {work: r for work, r in works.items() if "judged" in r} for method, works in found.items()
    }
    normal = list(found["normal"].values())
    header = "Work", "Took", "LPIPS", "PSNR", "SD (noise)", "SDXL (noise)", "Round trips", "DINOv2"
    rows = [default_row(work, [record]) for work, record in found["normal"].items()]
    table(header, [*rows, default_row("Median", normal)])
    table(
        ["After", "SD", "SDXL"],
        [(edit, *both(normal, lambda found, edit=edit: found[edit])) for edit in AFTER],
    )

    rows = [
        (method, len(records), took(records), sum(map(holds, records)), *effects(records))
        for method, works in found.items()
        if (records := list(works.values()))
    ]
    table(["Method", "Works", "Took", "Holds on the whole picture", "SD (noise)", "SDXL (noise)"], rows)

    verdicts = [record for works in found.values() for record in works.values() if "took" in record]
    errors = [r["effects"][f]["effect"] - r["judged"][f]["effect"] for r in verdicts for f in FAMILIES]
    print(f"Sample less whole: median {median(errors):+.1%}, from {min(errors):+.1%} to {max(errors):+.1%}")
    print("Took, but does not hold:", sum(r["took"] and not holds(r) for r in verdicts), "of", len(verdicts))
    print("Needed polishing at the default:", sum(record["rounds"] > 1 for record in normal))
    print(f"Largest cast: {max(record['judged']['cast'] for record in normal):.2f} grey levels")
    print(f"Worst patch: LPIPS {max(record['judged']['worst_patch'] for record in normal):.3f}")
    print(f"Files grow {median(record['growth'] for record in normal):.1f} times")
    for family in FAMILIES:
        judged = [record["judged"][family] for record in normal]
        ahead = sum(each.get("dino", 0) > each.get("noise dino", 0) for each in judged)
        print(f"{family}: DINOv2 moves further than with noise on {ahead} of {len(judged)}")
        kept = [
            record["judged"][family]["effect"] / found["normal"][work]["judged"][family]["effect"]
            for work, record in found["protect"].items()
        ]
        if kept:
            print(f"{family}: protect keeps {median(kept):.0%} of the effect, and at least {min(kept):.0%}")
    print(
        "Edits that lose protect's mark:", {work: record["lost"] for work, record in found["protect"].items()}
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
