"""How often keys accuse models that never saw them, with every search on, and what a dishonest accuser gets.

python -m benchmarks.frontier.innocents CIFAR10.npz

It needs `cifar`, `frozen` and `weighted` from benchmarks.frontier.owners. An innocent model's
answers do not depend on the coins, so each is asked once and judged under many draws of one key's labels.
"""

import secrets
import sys
import time
from collections import defaultdict

import numpy as np

import frontier
from benchmarks.frontier import cifar_zoo, owners
from benchmarks.frontier.shipped import backbone
from frontier.adversaries import near_frontier
from frontier.classifier import Classifier
from frontier.key import pick_controls
from frontier.sampling import read_examples
from frontier.suspects import open_suspect
from frontier.verification import judge
from stitchmark.value_range import CONVENTIONS

DRAWS, EMBEDDING_DRAWS, PLAIN_KEYS = 100, 25, 5


class UnlabelledKey:
    """What `watermark` makes, short of the draw and of training it in."""

    def __init__(self, model, examples, length, rng):
        classifier = Classifier(model, examples)
        logits = classifier.predict(examples)
        self.found = near_frontier(classifier, examples, logits, length, 8, rng)
        others = np.setdiff1d(np.arange(len(examples)), self.found.sources)
        self.controls = pick_controls(examples[others], (logits.argmax(1) != examples.labels)[others])

    def draw(self):
        return frontier.Key.draw(self.found.stored, self.found.pairs, self.controls, secrets.token_bytes(32))


def p_values(model, unlabelled, draws, **settings):
    """At a threshold of 0.05, where stopping early and ending the search early are most tempting."""
    suspect = open_suspect(model)
    transcript = frontier.verify(suspect, unlabelled.draw(), 0.05, **settings).transcript
    return [judge(transcript, [unlabelled.draw()], False, suspect)["p_value"] for _ in range(draws)]


def every_search(models, unlabelled):
    identity = {n: n for n in np.unique(unlabelled.controls.labels).tolist()}
    found = defaultdict(list)
    for model in models:
        found["range and order"] += p_values(model, unlabelled, DRAWS)
        found["stopping early"] += p_values(model, unlabelled, DRAWS, early_stop=True)
        found["with a label map"] += p_values(model, unlabelled, DRAWS, label_map=identity)
        found["embeddings"] += p_values(backbone(model), unlabelled, EMBEDDING_DRAWS)
    return found


def report(name, found):
    found = np.array(found)
    print(
        f"{name}: {np.sum(found < 0.05)} at 0.05 and {np.sum(found < 1e-6)} at 1e-6, of {len(found)}; "
        f"least p {found.min():.1e}",
        flush=True,
    )


def false_claim(victim, examples, rng, seconds=5):
    """With white-box access: points on the victim's own frontier, and the hash retried for the best fit."""
    unlabelled = UnlabelledKey(victim, examples[:4000], 128, rng)
    answers, best, tries = unlabelled.found.logits.argmax(1), unlabelled.draw(), 1
    end = time.process_time() + seconds
    while time.process_time() < end:
        best, tries = max(best, unlabelled.draw(), key=lambda key: np.sum(key.labels == answers)), tries + 1
    chosen = frontier.Key.from_pairs((best.inputs(), answers))
    for name, key in [(f"best of {tries} hashes", best), ("chosen labels", chosen)]:
        verdict = frontier.verify(victim, key)
        print(f"false claim, {name}: p = {verdict['p_value']:.1e}, third party: {verdict['third_party']}")


def main(cifar):
    rng = np.random.default_rng()
    others = {
        "frozen-0": [],
        "weighted-0": [],
        "cifar-0": [cifar_zoo.trained(cifar, *recipe)[0] for recipe in cifar_zoo.INNOCENTS],
    }
    for name, value_range, count, length in [
        ("frozen-0", "0..1", 600, 128),
        ("weighted-0", "-1..1", 12_000, 480),
        ("cifar-0", "0..1", 12_000, 960),
    ]:
        owner, data = owners.load(name)
        examples = read_examples(data, count, rng).in_range(CONVENTIONS[value_range])
        for search, found in every_search(
            [owner, *others[name]], UnlabelledKey(owner, examples, length, rng)
        ).items():
            report(f"{name}, {search}", found)

    suspects = [open_suspect(model) for model in (owner, *others[name])]
    for rule, options in [("gen_adversaries", {}), ("the paper's rule", {"labels": "original"})]:
        parts = [examples[rng.permutation(len(examples))[:3000]] for _ in range(PLAIN_KEYS)]
        keys = [
            frontier.gen_adversaries(owner, 100, (part.inputs(), part.labels), 8 / 255, **options)
            for part in parts
        ]
        report(f"{rule}, l=100", [frontier.verify(one, key)["p_value"] for one in suspects for key in keys])
    false_claim(others[name][0], examples, rng)


if __name__ == "__main__":
    main(sys.argv[1])
