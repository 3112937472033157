"""CIFAR-10 classifiers for the frontier benchmarks, trained once and kept in benchmarks/cache."""

import json
import time
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from stitchmark.augment import augmented
from stitchmark.fgsm import fgsm_step
from stitchmark.networks import small

CACHE = Path(__file__).parents[1] / "cache"
OWNER_EPOCHS = 14
# (architecture, seed, epochs, adversarially trained)
INNOCENTS = [
    ("convnet", 101, 1, False),
    ("convnet", 104, 0.6, True),
    ("residual_net", 105, 1, False),
    ("dense_net", 109, 2, False),
]


def attacked(model, images, labels):
    def loss(x):
        return keras.losses.sparse_categorical_crossentropy(labels, model(x), from_logits=True)

    return fgsm_step(loss, images, 4 / 255, 0.0, 1.0)


def adversarial(model, batches):
    return batches.map(lambda images, labels: (attacked(model, images, labels), labels))


def trained(data_path, architecture, seed, epochs=OWNER_EPOCHS, robust=False):
    """Return the model, as read back from its file, and the processor seconds that its training took."""
    path = CACHE / f"{architecture}-{seed}-{epochs}.keras"
    if not path.exists():
        keras.utils.set_random_seed(seed)
        with np.load(data_path) as data:
            batches = tf.data.Dataset.from_tensor_slices((data["x_train"], data["y_train"].astype("int64")))
        batches = batches.shuffle(50_000).batch(128).map(lambda x, y: (tf.cast(x, tf.float32) / 255, y))
        if epochs == OWNER_EPOCHS:  # augmentation only slows the short runs down
            batches = augmented(batches)
        model = small.ARCHITECTURES[architecture]((32, 32, 3), 10)
        start = time.process_time()
        small.train(model, adversarial(model, batches) if robust else batches, epochs)
        CACHE.mkdir(exist_ok=True)
        path.with_suffix(".json").write_text(json.dumps(time.process_time() - start))
        model.save(path)
    return keras.saving.load_model(path), json.loads(path.with_suffix(".json").read_text())
