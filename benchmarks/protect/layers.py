"""What the mark costs the cloak in `protect`, and which edits the mark survives there.

    python -m benchmarks.protect.layers OUT/WORK...      # folders that benchmarks.cloak.effect wrote

Then benchmarks.cloak.judge measures each protected file beside the one that was only cloaked.
"""

import json
import sys
from pathlib import Path

import detect
import protect
from stitchmark import edits
from stitchmark.imagefile import read_pixels
from stitchmark.pixels import flatten
from stitchmark.secret import Secret, SecretKey

SECRET, MESSAGE = Secret((SecretKey(bytes(range(32))),)), 0xC0FFEE42


def run(folder):
    original = next(folder.glob("original.*"))
    saved = protect.apply_file(original.read_bytes(), SECRET, MESSAGE)
    (folder / f"protect{original.suffix}").write_bytes(saved.content)
    pixels = flatten(read_pixels(saved.content))
    lost = [name for name, edit in edits.COMMON.items() if not detect.find_mark(edit(pixels), SECRET)]
    (folder / "protect.json").write_text(json.dumps(saved.cloak.summary() | {"ok": saved.ok, "lost": lost}))
    print(folder.name, "protect", saved.ok, f"{saved.cloak.effect:.1%}", lost, flush=True)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        run(Path(name))
