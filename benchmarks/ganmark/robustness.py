"""How often the default mark is found at p < 1e-6, and its message read, after each edit and eraser.

python -m benchmarks.ganmark.robustness DATA WALLPAPERS
"""

import sys

import numpy as np

import detect
from benchmarks import held_out
from benchmarks.ganmark import attacks
from stitchmark import edits

SECRET = held_out.secret(1)
GROUPS = {
    "common edits": edits.COMMON,
    "shrunk and compressed": {"reposted": attacks.REPOSTED, "160 px thumbnail": attacks.THUMBNAIL},
    "denoisers": attacks.DENOISERS,
    "erasers": attacks.ERASERS,
}


def outcome(copy):
    finding = detect.find_mark(copy, SECRET)
    return finding.found, finding.message == held_out.MESSAGE, finding.message not in (None, held_out.MESSAGE)


def main(data, wallpapers):
    paths = [path for paths in held_out.with_small_photos(data, wallpapers).values() for path in paths]
    marked = [held_out.marked(path) for path in paths]
    names = np.array(
        [path.parts[-4] if "contents" in path.parts else "/".join(path.parts[-2:]) for path in paths]
    )
    for group, changes in GROUPS.items():
        rows = []
        for name, edit in changes.items():
            rows.append(row := np.array([outcome(edit(image)) for image in marked]))
            print(f"  {name}: found, read, misread {row.sum(0)}; missed", *names[~row[:, 0]], flush=True)
        print(
            f"{group}: found, read, misread {np.sum(rows, (0, 1))} of {len(rows) * len(marked)}", flush=True
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
