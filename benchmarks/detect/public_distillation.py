"""Does the teacher help? Train with and without it on the same examples, from several seeds.

python -m benchmarks.detect.public_distillation DATA [SEEDS]

It prints the share of held-out marked examples that score above 99% of the others. They are fainter and more
damaged than real copies, so that a difference can show.
"""

import sys
from itertools import chain, cycle, islice
from pathlib import Path

import keras
import numpy as np

import detect
from benchmarks import held_out
from detect.public.examples import Examples
from detect.public.features import SHAPE
from detect.public.train import new_student, train_student
from ganmark.keyed import mark_key
from stitchmark import edits

HOSTS, STEPS = 130, 60


def examples(folder, seed, strength):
    paths = sorted(folder.iterdir())[:HOSTS]
    hosts = [edits.greyscale(held_out.web_sized(path))[..., 0].copy() for path in paths]
    stream = Examples(hosts, mark_key(held_out.secret(1).current), np.random.default_rng(seed))
    return list(chain.from_iterable(stream.from_one_host(strength) for _ in hosts))


def main(data, seeds=3):
    train, test = examples(Path(data, "imagenet"), 0, 1.0), examples(Path(data, "photos"), 1, 0.7)
    features, marked, _ = map(np.array, zip(*test, strict=True))

    def found(scores):
        return f"{np.mean(scores[marked] > np.quantile(scores[~marked], 0.99)):.1%}"

    sure = np.mean([example.teacher > 0.9 for example in train if example.marked])
    print(f"the teacher is over 90% sure of {sure:.1%} of marked training examples")
    print("no network, the best match alone:", found(features[:, -1, SHAPE[1] // 2, 2]), flush=True)
    for seed in range(int(seeds)):
        for distil in (True, False):
            keras.utils.set_random_seed(seed)
            schooling = detect.Schooling(epochs=1, steps_per_epoch=STEPS, distil=distil)
            stream = list(islice(cycle(train), STEPS * schooling.batch_size))
            student = train_student(new_student(pretrained=True), stream, schooling)
            scores = student.predict(features, len(features), verbose=0)[:, 0]
            print(f"seed {seed}, {'distilled' if distil else 'plain'}: {found(scores)}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
