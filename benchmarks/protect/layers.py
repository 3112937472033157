"""What the mark costs the cloak in `protect`, and which edits the mark survives there.

    python -m benchmarks.protect.layers OUT/WORK...      # folders that benchmarks.cloak.effect wrote

Then benchmarks.cloak.tables prints each protected file's effect beside that of the cloak alone.
"""

import sys
from pathlib import Path

import detect
import protect
from benchmarks.cloak.effect import canvas_of, record
from stitchmark import edits
from stitchmark.imagefile import read_pixels
from stitchmark.pixels import flatten
from stitchmark.secret import Secret, SecretKey

SECRET, MESSAGE = Secret((SecretKey(bytes(range(32))),)), 0xC0FFEE42


def run(folder):
    original = next(folder.glob("original.*"))
    saved = protect.apply_file(original.read_bytes(), SECRET, MESSAGE, side=canvas_of(folder).side)
    (folder / f"protect{original.suffix}").write_bytes(saved.content)
    pixels = flatten(read_pixels(saved.content))
    lost = [name for name, edit in edits.COMMON.items() if not detect.find_mark(edit(pixels), SECRET)]
    record(folder, "protect", saved.cloak, ok=saved.ok, lost=lost)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        run(Path(name))
