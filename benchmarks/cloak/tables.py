"""Print the cloak's tables for docs/benchmarks.md, from the records that the other scripts here wrote.

python -m benchmarks.cloak.tables OUT
"""

import json
import sys
from pathlib import Path
from statistics import median

from cloak.families import FAMILIES

METHODS = ("fast", "normal", "best", "protect", "porotect", "glaze")


def table(header, rows):
    lines = (f"| {' | '.join(map(str, row))} |" for row in (header, len(header) * ["---"], *rows))
    print(*lines, "", sep="\n")


def middling(values, form):
    known = [value for value in values if value is not None]
    return format(median(known), form) if known else "–"


def both(records, name, form=".1%"):
    """A figure's median on each encoder."""
    return [middling((record["effects"][f].get(name) for record in records), form) for f in FAMILIES]


def beside(figures, controls):
    return [f"{figure} ({control})" for figure, control in zip(figures, controls, strict=True)]


def outcome(records):
    return (
        f"{sum(record['took'] for record in records)} of {len(records)}",
        middling((record["lpips"] for record in records), ".3f"),
        *beside(both(records, "effect"), both(records, "noise_effect")),
        middling((sum(r["seconds"].values()) for r in records if "seconds" in r), ".0f"),
    )


def in_depth(records):
    dino = beside(both(records, "dino", "+.3f"), both(records, "noise dino", "+.3f"))
    pairs = both(records, "edited_effect"), both(records, "trips", ".1f"), dino
    return *map(", ".join, pairs), both(records, "psnr", ".1f")[0]


def main(out):
    found = {
        method: {
            path.parent.name: json.loads(path.read_text()) for path in sorted(out.glob(f"*/{method}.json"))
        }
        for method in METHODS
    }
    normal = found["normal"]
    groups = {work: [record] for work, record in normal.items()} | {"Median": list(normal.values())}
    columns = ["Took", "LPIPS", "SD (noise)", "SDXL (noise)", "Seconds"]
    table(["Work", *columns], [(name, *outcome(records)) for name, records in groups.items()])
    table(
        ["Work", "After the worst edit", "Round trips", "DINOv2 (noise)", "PSNR"],
        [(name, *in_depth(records)) for name, records in groups.items()],
    )
    rows = [(method, *outcome(list(works.values()))) for method, works in found.items() if works]
    table(["Method", *columns], rows)

    for family in FAMILIES:
        effects = [record["effects"][family] for record in normal.values()]
        after = [effect["after"] for effect in effects if "after" in effect]
        for name in after[0] if after else ():
            print(f"{family}, {len(after)} works, after {name}: {median(each[name] for each in after):.1%}")
        ahead = [effect["dino"] > effect["noise dino"] for effect in effects if "dino" in effect]
        print(f"{family}: DINOv2 moves further than with noise on {sum(ahead)} of {len(ahead)}")
        for effect in effects:
            if "whole" in effect:
                print(f"{family}: {effect['effect']:.1%} on the sample, {effect['whole']:.1%} on all")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
