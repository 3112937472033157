"""How often a mark that was moved to another picture is found there, by the whole search.

python -m benchmarks.ganmark.forgeries DATA WALLPAPERS
"""

import sys
from collections import Counter, defaultdict

import numpy as np

import detect
import ganmark
from benchmarks import held_out
from benchmarks.detect.copies import covering
from benchmarks.ganmark import attacks
from stitchmark.imagefile import read_pixels

SECRET = held_out.secret(1)
# Each victim is this many places before the picture that gives the mark: of its kind, then of another.
VICTIMS = (1, 19)


def pair(path):
    original = covering(held_out.web_sized(path), 480, 320).copy()
    saved = held_out.cached("marked-480x320", path, lambda: ganmark.mark(original, SECRET, held_out.MESSAGE))
    return original, read_pixels(saved)


def main(data, wallpapers):
    pairs = [pair(path) for paths in held_out.with_small_photos(data, wallpapers).values() for path in paths]
    total = sum(marked - original.astype(np.float32) for original, marked in pairs)
    tallies = defaultdict(Counter)
    for distance in VICTIMS:
        for index, (original, marked) in enumerate(pairs):
            victim, its_own = pairs[index - distance]
            copies = {name: forge(victim, original, marked) for name, forge in attacks.FORGERIES.items()}
            others = total - its_own + victim
            copies[f"the average of {len(pairs) - 1} exact differences, 35 dB"] = attacks.at_decibels(
                victim, others * (1 if distance == VICTIMS[0] else -1), 35
            )
            if index % 5 == 0:
                copies["control: a real piece, pasted in"] = attacks.pasted_patch(victim, original, marked)
            for name, copy in copies.items():
                finding = detect.find_mark(copy, SECRET)
                tallies[name].update(tried=1, found=finding.found, transplanted=finding.transplanted)
                if finding and not name.startswith("control"):
                    print(
                        f"Found: {name}, from {index} to {index - distance}, at {finding.score:.1f}",
                        flush=True,
                    )
        print("| Forgery | Tried | Found | Called transplanted |\n|---|---|---|---|")
        for name, tally in tallies.items():
            print(f"| {name} | {tally['tried']} | {tally['found']} | {tally['transplanted']} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
