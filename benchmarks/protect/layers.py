"""What the mark costs the cloak in `protect`, and which edits that fainter mark survives.

    python -m benchmarks.protect.layers DATA EFFORT WORK[:STYLE]...

Each work is cloaked alone and protected, with one optimised change for both, and measured in the saved file.
"""

import json
import sys
import tempfile
from pathlib import Path
from unittest import mock

import cloak
import detect
import ganmark
from benchmarks.cloak.measures import Judge
from cloak.pipeline import Pipeline
from stitchmark import edits
from stitchmark.imagefile import read_pixels
from stitchmark.pixels import flatten
from stitchmark.secret import Secret, SecretKey
from stitchmark_app.batch.secret_file import SecretFile
from stitchmark_app.commands.protect import ProtectTask

SECRET, MESSAGE = Secret((SecretKey(bytes(range(32))),)), 0xC0FFEE42


def survived(pixels):
    pixels = flatten(pixels)
    return [name for name, edit in edits.COMMON.items() if detect.find_mark(edit(pixels), SECRET)]


def compared(content, style, effort, secret_file):
    style = cloak.Style.of(style) if style else cloak.choose_style([read_pixels(content)])
    options = {"effort": effort, "judge": Judge()}
    changes, optimise = [], Pipeline._change

    def once(job):
        changes.append(changes[0] if changes else optimise(job))
        return changes[0]

    with mock.patch.object(Pipeline, "_change", once):
        alone = cloak.apply_file(content, style, **options)
        protected = ProtectTask(style, options, secret_file).apply(
            content, MESSAGE, lambda share, stage: None
        )
    pixels = read_pixels(protected.content)
    found = survived(pixels)
    return {
        "ok": protected.ok,
        "effect_alone": alone.effect,
        "effect": protected.fields["effect"],
        "kept": protected.fields["effect"] / alone.effect,
        "lpips": protected.fields["lpips"],
        "score": detect.find_mark(pixels, SECRET).score,
        "growth": len(protected.content) / len(content),
        "edits_survived": len(found),
        "edits_lost": [name for name in edits.COMMON if name not in found],
        "edits_survived_by_mark_alone": len(survived(ganmark.mark(read_pixels(content), SECRET, MESSAGE))),
        "found_in_cloak_alone": detect.find_mark(read_pixels(alone.content), SECRET).found,
    }


if __name__ == "__main__":
    data, effort, *works = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder:
        SECRET.save(path := Path(folder, "secret"))
        for work in works:
            name, _, style = work.partition(":")
            figures = compared(Path(data, name).read_bytes(), style, effort, SecretFile.at(path))
            print(json.dumps({"work": work, "effort": effort, **figures}), flush=True)
