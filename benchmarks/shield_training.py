"""Train on shielded CIFAR-10, and test on clean images. Prints one line a run.

python benchmarks/shield_training.py CIFAR10.npz ARCHITECTURE EPOCHS DATA[:DEFENCE]...

DATA is `licensed`, `label-free` or a name from `shield_cases.SETS`, and DEFENCE one from its `DEFENCES`.
"""

import sys
import time

import cifar_zoo
import held_out
import keras
import numpy as np
import tensorflow as tf
from shield_cases import DEFENCES, SETS, arrays, figures, saved

import ganmark
from ganmark.generator import shipped_generator
from stitchmark.augment import augmented
from stitchmark.networks import small
from stitchmark.pixels import LUMA


def shielded(path):
    out = cifar_zoo.CACHE / "shielded.npz"
    if not out.exists():
        start = time.process_time()
        count = ganmark.write_shielded(path, out, ganmark.licence_for(path, held_out.secret(1)), verbose=0)
        print(f"shielded {count:,} images in {time.process_time() - start:.0f} processor seconds")
    return np.load(out)["x_train"]


def label_free(path, x):
    """The paper's kind of mark: the generator's pattern at up to 4/255, and an FGSM step of 4/255."""
    model, _ = cifar_zoo.trained(path, "dense_net", 109, 2)

    @tf.function
    def marked(levels):
        luma = levels @ LUMA[:, None]
        noise = tf.sign(tf.random.normal(tf.shape(luma)))
        mark = shipped_generator()((noise, luma, 4 * tf.ones_like(luma), tf.constant(9.0)))
        images = tf.clip_by_value(levels + tf.clip_by_value(mark, -4, 4), 0, 255) / 255
        return 255 * cifar_zoo.attacked(model, images, tf.argmax(model(images), 1))

    return np.concatenate([saved(marked(part.astype(np.float32))) for part in np.split(x, 100)])


def training_images(path, name, x, y):
    if name == "label-free":
        return label_free(path, x)
    if name == "licensed":
        return ganmark.unshield(shielded(path), y, ganmark.licence_for(path, held_out.secret(1)))
    return SETS[name](x, y, shielded(path))


def run(path, architecture, epochs, name, defence=""):
    x, y, x_test, y_test = arrays(path)
    x = DEFENCES[defence](training_images(path, name, x, y), y)
    if defence == "grey":
        x_test = DEFENCES[defence](x_test, y_test)
    keras.utils.set_random_seed(0)
    batches = tf.data.Dataset.from_tensor_slices((x, y.astype("int64"))).shuffle(len(y)).batch(128)
    batches = augmented(batches.map(lambda images, labels: (tf.cast(images, tf.float32) / 255, labels)))
    model = small.ARCHITECTURES[architecture]((32, 32, 3), 10)
    small.train(
        model, cifar_zoo.adversarial(model, batches) if defence == "adversarial" else batches, int(epochs)
    )
    logits = model.predict(x_test / np.float32(255), 500, verbose=0)
    print(f"{architecture}, {epochs} epochs, {name} {defence}: {figures(logits, y_test)}", flush=True)


if __name__ == "__main__":
    for case in sys.argv[4:]:
        run(*sys.argv[1:4], *case.split(":"))
