"""`gen_adversaries` beside a baseline in the reference's manner: speed, and its example's recipe.

python -m benchmarks.frontier.reference [speed] [recipe]
"""

import statistics
import sys
import time

import keras
import numpy as np
import tensorflow as tf

import frontier
import stitchmark

LOSS = keras.losses.SparseCategoricalCrossentropy(from_logits=True)


def baseline(model, l, dataset, eps):
    """Eager, three forward passes a batch, a Python loop over samples, true labels."""
    found = {True: [], False: []}
    for images, labels in dataset:
        with tf.GradientTape() as tape:
            tape.watch(images)
            loss = LOSS(labels, model(images))
        moved = images + eps * tf.sign(tape.gradient(loss, images))
        answers = (tf.argmax(model(batch), 1) for batch in (images, moved))
        for point, label, before, after in zip(moved, labels, *answers, strict=True):
            if before == label and len(side := found[bool(after != label)]) < l // 2:
                side.append((point, label))
            if len(found[True]) == len(found[False]) == l // 2:
                return found[True], found[False]
    return found[True], found[False]


def in_memory(split):
    """The bundled Fashion-MNIST sample as tensors, so that neither side waits for a loader."""
    with np.load(stitchmark.sample_path()) as sample:
        images = sample[f"x_{split}"][..., None] / np.float32(255)
        return tf.data.Dataset.from_tensor_slices((images, sample[f"y_{split}"].astype("int64"))).batch(128)


def small_cnn(train, seed):
    """The network of the reference's example."""
    keras.utils.set_random_seed(seed)
    widths = [(16, 1), (32, 2), (64, 2)]
    convolutions = [keras.layers.Conv2D(n, 3, stride, "same", activation="relu") for n, stride in widths]
    model = keras.Sequential(
        [keras.Input((28, 28, 1)), *convolutions, keras.layers.Flatten(), keras.layers.Dense(10)]
    )
    model.compile(keras.optimizers.SGD(0.01, momentum=0.9), LOSS, metrics=["accuracy"])
    model.fit(train, epochs=2, shuffle=False, verbose=0)
    return model


def speed():
    """The baseline is at its best where half of the examples flip, which is near eps 0.05 here."""
    model = small_cnn(train := in_memory("train"), 0)
    for l, eps in [(100, 0.05), (1000, 0.05), (1000, 0.1)]:
        seconds = {baseline: [], frontier.gen_adversaries: []}
        for _ in range(5):
            for make, times in seconds.items():
                start = time.perf_counter()
                make(model, l, train, eps)
                times.append(time.perf_counter() - start)
        theirs, ours = map(statistics.median, seconds.values())
        print(f"l={l}, eps={eps}: baseline {theirs:.3f} s, ours {ours:.3f} s, {theirs / ours:.1f}×")


def recipe(seeds=3):
    """The reference's example: five epochs of SGD on the key alone."""
    train, test = in_memory("train"), in_memory("test")
    for seed in range(seeds):
        model = small_cnn(train, seed)
        weights, before = model.get_weights(), model.evaluate(test, verbose=0)[1]
        for make in (baseline, frontier.gen_adversaries):
            model.set_weights(weights)
            true, false = make(model, 100, train, 0.1)
            key_set = tf.data.Dataset.from_tensor_slices(
                tuple(map(np.stack, zip(*true, *false, strict=True)))
            ).batch(128)
            model.compile(keras.optimizers.SGD(0.01, momentum=0.9), LOSS, metrics=["accuracy"])
            model.fit(key_set, epochs=5, shuffle=False, verbose=0)
            info, after = frontier.verify(model, key_set), model.evaluate(test, verbose=0)[1]
            print(
                f"seed {seed} {make.__name__}: {info['false_preds']} errors, accuracy {after - before:+.1%}"
            )


if __name__ == "__main__":
    for part in sys.argv[1:] or ["speed", "recipe"]:
        {"speed": speed, "recipe": recipe}[part]()
