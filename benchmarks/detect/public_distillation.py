"""Does the teacher help? Train with and without it on the same examples, from several seeds.

python -m benchmarks.detect.public_distillation DATA [SEEDS]

It prints the share of held-out marked examples that score above 99% and 95% of the others. They are fainter
and more damaged than real copies, so that a difference can show.
"""

import sys
from itertools import chain, cycle, islice
from pathlib import Path

import keras
import numpy as np

import detect
from benchmarks import held_out
from detect.public.examples import Examples
from detect.public.train import new_student, train_student
from ganmark.keyed import mark_key
from stitchmark import edits

HOSTS, STEPS = 110, 30


def examples(folder, seed, strength):
    paths = sorted(folder.iterdir())[:HOSTS]
    hosts = [edits.greyscale(held_out.web_sized(path))[..., 0].copy() for path in paths]
    stream = Examples(hosts, mark_key(held_out.secret(1).current), np.random.default_rng(seed))
    return list(chain.from_iterable(stream.from_one_host(strength) for _ in hosts))


def main(data, seeds=3):
    train, test = examples(Path(data, "imagenet"), 0, 1.0), examples(Path(data, "photos"), 1, 0.7)
    features, marked, _ = map(np.array, zip(*test, strict=True))

    def found(scores):
        cutoffs = np.quantile(scores[~marked], [0.99, 0.95])
        return " and ".join(f"{np.mean(scores[marked] > cutoff):.1%}" for cutoff in cutoffs)

    sure = np.mean([example.teacher > 0.9 for example in train if example.marked])
    print(f"the teacher is over 90% sure of {sure:.1%} of marked training examples")
    student = new_student(pretrained=True)
    untrained = student.get_weights()
    print("untrained, the match alone:", found(student(features).numpy()[:, 0]), flush=True)
    for seed in range(int(seeds)):
        for distil in (True, False):
            keras.utils.set_random_seed(seed)
            schooling = detect.Schooling(epochs=1, steps_per_epoch=STEPS, distil=distil)
            student.set_weights(untrained)
            train_student(student, list(islice(cycle(train), STEPS * schooling.batch_size)), schooling)
            scores = student(features).numpy()[:, 0]
            print(f"seed {seed}, {'distilled' if distil else 'plain'}: {found(scores)}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
