"""Verdicts on a marked image model as thieves ship it: wrapped, renamed, or without its head.

python -m benchmarks.frontier.shipped MARKED.keras KEY UNMARKED.keras [--embeddings-only]

The unmarked original is the control for the embeddings.
"""

import argparse

import keras
import numpy as np

import frontier
from frontier import statistics
from frontier.suspects import load_keras, open_suspect
from stitchmark.errors import SuspectError
from stitchmark.value_range import CONVENTIONS


def backbone(model):
    """The model without its last layer, or without the head that is nested there."""
    if isinstance(model.layers[-1], keras.Model):
        return model.layers[-2]
    return keras.Model(model.inputs[0], model.layers[-1].input)


def wrapped(model, key, value_range, order):
    """An exact copy that takes another convention."""
    run = keras.Sequential([keras.Input(key.stored.shape[1:]), model]).predict_on_batch
    step = -1 if order == "bgr" else 1
    return lambda images: run(key.value_range.from_levels(value_range.to_levels(images[..., ::step])))


def outcome(suspect, key, **settings):
    try:
        verdict = frontier.verify(suspect, key, **settings)
    except SuspectError:
        return "no verdict"
    fed = verdict["input_range"] and np.round(verdict["input_range"], 1).tolist()
    found = f"{fed or 'own range'} {verdict['channel_order']}"
    errors = f"{verdict['false_preds']}/{verdict['points']} errors"
    return f"p = {verdict['p_value']:.0e}, {errors}, {verdict['queries']} queries, {found}"


def conventions(model, key):
    colour = key.stored.shape[-1] == 3
    for name, value_range in CONVENTIONS.items():
        for order in ("rgb", "bgr") if colour else ("rgb",) * (len(value_range.low) == 1):
            suspect = wrapped(model, key, value_range, order)
            unsearched = outcome(suspect, key, input_range=key.value_range.bounds, channel_order="rgb")
            print(f"{name} {order}: {outcome(suspect, key)} | without the search: {unsearched}", flush=True)


def by_class_means(model, key):
    """The simpler rule: of each point's pair, the class whose controls' mean is nearer."""
    embed = open_suspect(model).embed
    controls, points = (
        embed(inputs, key.value_range.bounds) for inputs in (key.control_inputs(), key.inputs())
    )
    means = np.stack([controls[key.control_labels == n].mean(0) for n in range(key.pairs.max() + 1)])
    nearer = np.linalg.norm(points[:, None] - means[key.pairs], axis=2).argmin(1)
    errors = int(np.sum(key.pairs[np.arange(len(key)), nearer] != key.labels))
    return f"p = {statistics.from_log(statistics.binomial_test(len(key))[errors]):.0e}, {errors} errors"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("marked", "key", "unmarked"):
        parser.add_argument(name)
    parser.add_argument("--embeddings-only", action="store_true")
    args = parser.parse_args()
    model, key = load_keras(args.marked), frontier.Key.load(args.key)
    print(
        f"embeddings: {outcome(backbone(model), key)} | class means: {by_class_means(backbone(model), key)}"
    )
    print(f"unmarked embeddings: {outcome(backbone(load_keras(args.unmarked)), key)}", flush=True)
    if not args.embeddings_only:
        print(f"stopping early: {outcome(model, key, early_stop=True)}")
        conventions(model, key)


if __name__ == "__main__":
    main()
