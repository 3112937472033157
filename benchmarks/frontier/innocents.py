"""How often keys accuse models that never saw them, with every search on, and what a dishonest accuser gets.

python -m benchmarks.frontier.innocents NAME...

NAME is a `cifar` or `weighted` model of benchmarks.frontier.owners, such as `cifar-1`. An innocent model's
answers do not depend on the coins, so each is asked once and judged under many draws of one key's labels.
"""

import secrets
import sys
import time

import keras
import numpy as np
import tensorflow as tf

import frontier
from benchmarks.frontier import owners
from benchmarks.frontier.shipped import backbone
from frontier.adversaries import near_frontier
from frontier.classifier import Classifier
from frontier.key import pick_controls
from frontier.sampling import read_examples
from frontier.suspects import open_suspect
from frontier.verification import judge
from stitchmark.networks import small
from stitchmark.value_range import CONVENTIONS

DRAWS, PLAIN_KEYS = 40, 4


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
    for search, settings in [
        ("range and order", {}),
        ("stopping early", {"early_stop": True}),
        ("with a label map", {"label_map": identity}),
    ]:
        yield search, [p for model in models for p in p_values(model, unlabelled, DRAWS, **settings)]
    yield "embeddings", [p for model in models for p in p_values(backbone(model), unlabelled, DRAWS)]


def report(name, found):
    found = np.array(found)
    print(
        f"{name}: {np.sum(found < 0.05)} at 0.05 and {np.sum(found < 1e-6)} at 1e-6, of {len(found)}; "
        f"least p {found.min():.1e}",
        flush=True,
    )


def false_claim(victim, examples, rng, seconds=3):
    """With white-box access: points on the victim's own frontier, and the hash retried for the best fit."""
    unlabelled = UnlabelledKey(victim, examples[:1000], 128, rng)
    answers, best, tries = unlabelled.found.logits.argmax(1), unlabelled.draw(), 1
    end = time.process_time() + seconds
    while time.process_time() < end:
        best, tries = max(best, unlabelled.draw(), key=lambda key: np.sum(key.labels == answers)), tries + 1
    chosen = frontier.Key.from_pairs((best.inputs(), answers))
    for name, key in [(f"best of {tries} hashes", best), ("chosen labels", chosen)]:
        verdict = frontier.verify(victim, key)
        print(f"false claim, {name}: p = {verdict['p_value']:.1e}, third party: {verdict['third_party']}")


def independent(examples):
    """Briefly trained. The coins' promise does not depend on how good an innocent model is."""
    keras.utils.set_random_seed(101)
    batches = tf.data.Dataset.from_tensor_slices((examples.inputs(), examples.labels)).batch(64)
    return small.train(small.convnet(examples.shape, 10), batches, 1)


def main(name):
    rng, (owner, data) = np.random.default_rng(), owners.load(name)
    cifar = name.startswith("cifar")
    examples = read_examples(data, 12_000, rng).in_range(CONVENTIONS["0..1" if cifar else "-1..1"])
    models = [owner, independent(examples)] if cifar else [owner]
    unlabelled = UnlabelledKey(owner, examples[:2000], 160, rng)
    for search, found in every_search(models, unlabelled):
        report(f"{name}, {search}", found)
    if not cifar:
        return
    suspects = [open_suspect(model) for model in models]
    for rule, options in [("gen_adversaries", {}), ("the paper's rule", {"labels": "original"})]:
        parts = [examples[rng.permutation(len(examples))[:1000]] for _ in range(PLAIN_KEYS)]
        keys = [
            frontier.gen_adversaries(owner, 100, (part.inputs(), part.labels), 2 / 255, **options)
            for part in parts
        ]
        report(f"{rule}, l=100", [frontier.verify(one, key)["p_value"] for one in suspects for key in keys])
    false_claim(models[1], examples, rng)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        main(name)
