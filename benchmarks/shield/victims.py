"""Train on shielded CIFAR-10, and test on clean images. Prints one line a run.

python -m benchmarks.shield.victims CIFAR10.npz ARCHITECTURE EPOCHS DATA[:DEFENCE]...

DATA is a name from `SETS` and DEFENCE one from `DEFENCES`, such as `shield:grey`.
"""

import sys
import time

import keras
import numpy as np
import tensorflow as tf

import ganmark
from benchmarks import held_out
from benchmarks.frontier import cifar_zoo
from ganmark.generator import shipped_generator
from stitchmark import edits
from stitchmark.augment import augmented
from stitchmark.networks import small
from stitchmark.pixels import LUMA


def shielded(path, *_, name="shielded.npz"):
    out = cifar_zoo.CACHE / name
    if not out.exists():
        start = time.process_time()
        count = ganmark.write_shielded(path, out, ganmark.licence_for(path, held_out.secret(1)), verbose=0)
        print(f"shielded {count:,} images in {time.process_time() - start:.0f} processor seconds")
    return np.load(out)["x_train"]


def _saved(values):
    return np.clip(np.rint(values), 0, 255).astype(np.uint8)


def lsp(_, x, y):
    """After Yu et al. (2022): separable colour patches of 8 px, one cluster a class, here scaled to 8/255."""
    rng = np.random.default_rng(0)
    patches = rng.choice([-1, 1], (10, 4, 4, 3))[y] + 0.1 * rng.standard_normal((len(y), 4, 4, 3))
    return _saved(x + 8 * patches.clip(-1, 1).astype(np.float32).repeat(8, 1).repeat(8, 2))


def label_free(path, x, _):
    """The paper's kind of mark: the generator's pattern at up to 4/255, and an FGSM step of 4/255."""
    model, _ = cifar_zoo.trained(path, "dense_net", 109, 2)

    @tf.function
    def marked(levels):
        luma = levels @ LUMA[:, None]
        noise = tf.sign(tf.random.normal(tf.shape(luma)))
        mark = shipped_generator()((noise, luma, 4 * tf.ones_like(luma), tf.constant(9.0)))
        images = tf.clip_by_value(levels + tf.clip_by_value(mark, -4, 4), 0, 255) / 255
        return 255 * cifar_zoo.attacked(model, images, tf.argmax(model(images), 1))

    return np.concatenate([_saved(marked(part.astype(np.float32))) for part in np.split(x, 100)])


SETS = {
    "clean": lambda path, x, y: x,
    "shield": shielded,
    "licensed": lambda path, x, y: ganmark.unshield(
        shielded(path), y, ganmark.licence_for(path, held_out.secret(1))
    ),
    "half": lambda path, x, y: np.concatenate([shielded(path)[:25_000], x[25_000:]]),
    "class-3": lambda path, x, y: np.where((y == 3)[:, None, None, None], shielded(path), x),
    "lsp": lsp,
    "label-free": label_free,
}


def _without_class_means(x, y):
    means = np.stack([x[y == label].mean(0, dtype=np.float32) for label in range(10)])
    return _saved(x - (means - means.mean(0))[y])


def _each(edit, *arguments):
    return lambda x, y: np.stack([edit(image, *arguments) for image in x])


DEFENCES = {
    "": lambda x, y: x,
    "adversarial": lambda x, y: x,
    "grey": _each(edits.greyscale),
    "jpeg75": _each(edits.jpeg, 75),
    "jpeg10": _each(edits.jpeg, 10),
    "class-mean": _without_class_means,
}


def run(path, architecture, epochs, name, defence=""):
    with np.load(path) as data:
        x, y, x_test, y_test = (data[part] for part in ("x_train", "y_train", "x_test", "y_test"))
    y, y_test = y.ravel().astype("int64"), y_test.ravel()
    x = DEFENCES[defence](SETS[name](path, x, y), y)
    if defence == "grey":
        x_test = DEFENCES[defence](x_test, y_test)
    keras.utils.set_random_seed(0)
    batches = tf.data.Dataset.from_tensor_slices((x, y)).shuffle(len(y)).batch(128)
    batches = augmented(batches.map(lambda images, labels: (tf.cast(images, tf.float32) / 255, labels)))
    model = small.ARCHITECTURES[architecture]((32, 32, 3), 10)
    small.train(
        model, cifar_zoo.adversarial(model, batches) if defence == "adversarial" else batches, int(epochs)
    )
    logits = model.predict(x_test / np.float32(255), 500, verbose=0)
    right = logits.argmax(1) == y_test
    # A trainer who sees that one class takes everything can even the classes out on unlabelled clean images.
    evened = ((logits - logits.mean(0)) / logits.std(0)).argmax(1) == y_test
    print(
        f"{architecture}, {epochs} epochs, {name} {defence}: {right.mean():.1%}, "
        f"evened out {evened.mean():.1%}, class 3 {right[y_test == 3].mean():.1%}",
        flush=True,
    )


if __name__ == "__main__":
    for case in sys.argv[4:]:
        run(*sys.argv[1:4], *case.split(":"))
