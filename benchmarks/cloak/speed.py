"""Time the cloak on a held-out photo of 1,200 px, beside the first release's default.

    python -m benchmarks.cloak.speed WALLPAPERS RELEASE

RELEASE is a checkout of commit c667705. Its default takes 40 steps of equal cost, so 4 are timed and that
stage is counted ten times. Times are processor seconds, without start-up.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

import cloak
from benchmarks.cloak.effect import LONGEST, Stopwatch
from benchmarks.cloak.works import MEASURED_WALLPAPER, largest
from stitchmark import edits
from stitchmark.imagefile import read_pixels

IN_THE_RELEASE = """
import collections, json, sys, time, cloak, numpy
def report(share, stage):
    log.append((stage, time.process_time()))
log = []
warm_up = numpy.random.randint(255, size=(64, 64, 3), dtype="uint8")
cloak.apply(warm_up, "dots", effort=cloak.Effort(1), side=64)
cloak.apply_file(open(sys.argv[1], "rb").read(), "dots", effort=cloak.Effort(4), progress=report)
spent = collections.Counter()
for (stage, start), (_, end) in zip(log, log[1:]):
    spent[stage] += (end - start) * (10 if stage == "cloaking" else 1)
print(json.dumps(spent))
"""


def main(wallpapers, release):
    pixels = edits.fit(read_pixels(largest(Path(wallpapers, MEASURED_WALLPAPER))), LONGEST)
    with tempfile.TemporaryDirectory() as folder:
        Image.fromarray(pixels).save(path := Path(folder, "work.jpg"), quality=92)
        command, environment = (
            [sys.executable, "-c", IN_THE_RELEASE, path],
            os.environ | {"PYTHONPATH": release},
        )
        theirs = json.loads(subprocess.check_output(command, cwd=release, env=environment))
        content = path.read_bytes()
    print(f"release: {sum(theirs.values()):.0f} s", theirs, flush=True)
    cloak.apply(pixels[:64, :64], "dots", effort=cloak.Effort(1), side=64)
    for effort in ("normal", "fast"):
        result = cloak.apply_file(content, "dots", effort=effort, progress=(ours := Stopwatch()))
        effects = {name: round(found.effect, 3) for name, found in result.effects.items()}
        share = ours.total() / sum(theirs.values())
        print(
            f"{effort}: {ours.total():.0f} s, {share:.2f} of that; took: {result.took}",
            effects,
            dict(ours),
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
