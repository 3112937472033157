"""How often a mark that was moved to another picture is found there, by the whole search.

python -m benchmarks.ganmark.forgeries DATA WALLPAPERS [COUNT [WORD]]

Each of COUNT pairs of pictures, up to 100, is forged in ten ways, or in those whose name has WORD.
"""

import itertools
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


def main(data, wallpapers, count=100, word=""):
    pairs = [pair(path) for paths in held_out.with_small_photos(data, wallpapers).values() for path in paths]
    total = sum(marked - original.astype(np.float32) for original, marked in pairs)
    tallies = defaultdict(Counter)
    jobs = np.random.default_rng(0).permutation(list(itertools.product(VICTIMS, range(len(pairs)))))
    for done, (distance, index) in enumerate(jobs[: int(count)]):
        (original, marked), (victim, its_own) = pairs[index], pairs[index - distance]
        copies = {name: forge(victim, original, marked) for name, forge in attacks.FORGERIES.items()}
        average = f"the average of {len(pairs) - 1} exact differences, 35 dB"
        copies[average] = attacks.at_decibels(victim, total - its_own + victim, 35)
        if done % 5 == 0:
            copies["control: a real piece, pasted in"] = attacks.pasted_patch(victim, original, marked)
        findings = {name: detect.find_mark(copy, SECRET) for name, copy in copies.items() if word in name}
        for name, finding in findings.items():
            tallies[name].update(tried=1, found=finding.found, transplanted=finding.transplanted)
        found = {name: round(finding.score, 1) for name, finding in findings.items() if finding}
        print(f"From picture {index} to {index - distance}, found: {found}", flush=True)
    print("| Forgery | Tried | Found | Called transplanted |\n|---|---|---|---|")
    for name, tally in tallies.items():
        print(f"| {name} | {tally['tried']} | {tally['found']} | {tally['transplanted']} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
