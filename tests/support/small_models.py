"""Tiny classifiers on the bundled Fashion-MNIST sample."""

from functools import cache

import keras
import numpy as np

import stitchmark

with np.load(stitchmark.sample_path()) as arrays:
    PIXELS, Y = arrays["x_train"][:3000, ::2, ::2, None], arrays["y_train"][:3000].astype("int64")
    UNSEEN = (
        arrays["x_train"][3000:, ::2, ::2, None] / np.float32(255),
        arrays["y_train"][3000:].astype("int64"),
    )
X = PIXELS.astype("float32") / 255
DATA = X, Y
LOGIT_LOSS = keras.losses.SparseCategoricalCrossentropy(from_logits=True)


def build(*first, outputs=10, activation=None):
    layers = [keras.layers.Flatten(), keras.layers.Dense(96, "relu"), keras.layers.Dense(outputs, activation)]
    return keras.Sequential([keras.Input(X.shape[1:]), *first, *layers])


def fit(model, x=X, y=Y, loss=LOGIT_LOSS):
    model.compile(keras.optimizers.Adam(5e-3), loss, steps_per_execution=24)
    model.fit(x, y, batch_size=125, epochs=6, verbose=0)
    return model


@cache
def _weights(seed):
    keras.utils.set_random_seed(seed)
    return fit(build()).get_weights()


def trained(seed=0, *first, activation=None):
    """A fresh, uncompiled copy of the model trained from `seed`."""
    model = build(*first, activation=activation)
    model.set_weights(_weights(seed))
    return model


@cache
def marked():
    """(model, key), shared between tests: do not change them."""
    import frontier

    model = trained()
    return model, frontier.watermark(model, DATA, UNSEEN, l=160, seed=1, verbose=0)


def accuracy(model):
    return np.mean(np.argmax(model(X, training=False), axis=1) == Y)
