"""How often a mark that was moved to another picture is found there, by the whole search.

python -m benchmarks.ganmark.forgeries DATA WALLPAPERS [COUNT [WORD]]

Each of COUNT pairs of pictures, up to 100, is forged in 19 ways, or in those whose name has WORD.
A forgery that is found is saved in the cache, between the marked picture and the victim.
"""

import itertools
import sys
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path

import numpy as np

import detect
import ganmark
from benchmarks import held_out
from benchmarks.detect.copies import covering
from benchmarks.ganmark import attacks
from stitchmark.imagefile import read_pixels

SECRET = held_out.secret(2)
# Each victim is this many places before the picture that gives the mark: of its kind, then of another.
VICTIMS = (1, 19)


def pair(path):
    original = covering(held_out.web_sized(path), 480, 320).copy()
    saved = held_out.cached("marked-480x320", path, lambda: ganmark.mark(original, SECRET, held_out.MESSAGE))
    return original, read_pixels(saved)


def averaged(differences, victim, original, marked):
    return attacks.at_decibels(victim, differences, 35)


def looks_like_the_original(copy, victim, marked):
    """Its detail has more in common with the marked picture's than with the victim's."""
    details = [attacks.detail(image, 8).ravel() for image in (copy, victim, marked)]
    return bool(np.corrcoef(details)[0, 1:].argmax())


def main(data, wallpapers, count=100, word=""):
    pairs = [pair(path) for paths in held_out.with_small_photos(data, wallpapers).values() for path in paths]
    total = sum(marked - original.astype(np.float32) for original, marked in pairs)
    tallies = defaultdict(Counter)
    jobs = np.random.default_rng(0).permutation(list(itertools.product(VICTIMS, range(len(pairs)))))
    for done, (distance, index) in enumerate(jobs[: int(count)]):
        (original, marked), (victim, its_own) = pairs[index], pairs[index - distance]
        average = partial(averaged, total - its_own + victim)
        forgers = attacks.FORGERIES | {f"the average of {len(pairs) - 1} exact differences, 35 dB": average}
        if done % 3 == 0:
            forgers["control: a real sixth, pasted in"] = attacks.real_piece
        for name in (name for name in forgers if word in name):
            finding = detect.find_mark(copy := forgers[name](victim, original, marked), SECRET)
            alike = finding.found and looks_like_the_original(copy, victim, marked)
            tallies[name].update(tried=1, found=finding.found, alike=alike, moved=finding.transplanted)
            if finding and not name.startswith("control"):
                sheet = partial(np.hstack, [marked, copy, victim])
                saved = held_out.cached("forged", Path(f"{done} {name}"), sheet)
                print(f"Found with a score of {finding.score:.1f}: {saved}", flush=True)
    print("| Forgery | Tried | Found | And like the original | Called transplanted |\n|---|---|---|---|---|")
    for name, tally in tallies.items():
        print(f"| {name} | {tally['tried']} | {tally['found']} | {tally['alike']} | {tally['moved']} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
