"""How often keys accuse models that never saw them, and what a dishonest accuser can get.

python -m benchmarks.frontier.innocents CIFAR10.npz
"""

import secrets
import sys
import time

import numpy as np

import frontier
from benchmarks.frontier import cifar_zoo
from frontier.candidates import near_frontier
from frontier.classifier import Classifier
from frontier.examples import read_examples
from frontier.key import pick_controls
from frontier.suspects import open_suspect

KEYS = 20


def full_key(classifier, examples, logits, rng):
    """What `watermark` makes, short of training it in, which no innocent model depends on."""
    some = rng.permutation(len(examples))[:28_800]
    found = near_frontier(classifier, examples[some], logits[some], 960, 8, rng)
    controls = pick_controls(examples, -logits[np.arange(len(logits)), examples.labels] + logits.mean(1))
    return frontier.Key.draw(found.codes, found.pairs, controls, secrets.token_bytes(32))


def accusations(suspects, keys):
    p_values = np.array([frontier.verify(suspect, key)["p_value"] for suspect in suspects for key in keys])
    return f"{np.sum(p_values < 0.05)} at 0.05 and {np.sum(p_values < 1e-6)} at 1e-6, of {len(p_values)}"


def false_claim(victim, examples, rng, seconds=10):
    """With white-box access: points on the victim's own frontier, and the hash retried for the best fit."""
    classifier = Classifier(victim, examples)
    examples = examples[:4000]
    found = near_frontier(classifier, examples, logits := classifier.predict(examples.codes), 128, 8, rng)
    controls = pick_controls(examples, (logits.argmax(1) != examples.labels).astype(float))
    answers, best, tries, end = found.logits.argmax(1), (0, None), 0, time.monotonic() + seconds
    while time.monotonic() < end:
        key = frontier.Key.draw(found.codes, found.pairs, controls, secrets.token_bytes(32))
        best, tries = max(best, (np.sum(key.labels == answers), key), key=lambda pair: pair[0]), tries + 1
    chosen = frontier.Key.from_pairs((examples.value_range.from_levels(found.codes), answers))
    for name, key in [(f"best of {tries} hashes", best[1]), ("chosen labels", chosen)]:
        verdict = frontier.verify(victim, key)
        print(f"false claim, {name}: p = {verdict['p_value']:.1e}, third party: {verdict['third_party']}")


def main(data):
    rng = np.random.default_rng()
    owner, _ = cifar_zoo.trained(data, "convnet", 0)
    others = [cifar_zoo.trained(data, *recipe)[0] for recipe in cifar_zoo.INNOCENTS]
    suspects = [open_suspect(model) for model in (owner, *others)]
    examples = read_examples(data, 50_000, rng)
    classifier = Classifier(owner, examples)
    logits = classifier.predict(examples.codes)

    def pairs(eps, **options):
        some = examples[rng.permutation(len(examples))[:8000]]
        return frontier.gen_adversaries(
            owner, 100, (some.codes / np.float32(255), some.labels), eps, **options
        )

    makers = {
        "watermark's key, 960 points": lambda: full_key(classifier, examples, logits, rng),
        "gen_adversaries, l=100": lambda: pairs(8 / 255),
        "the paper's rule, l=100": lambda: pairs(8 / 255, labels="original"),
    }
    for name, make in makers.items():
        print(f"{name}: {accusations(suspects, [make() for _ in range(KEYS)])}", flush=True)
    false_claim(others[0], examples, rng)


if __name__ == "__main__":
    main(sys.argv[1])
