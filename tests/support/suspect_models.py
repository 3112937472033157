"""A small classifier with known answers, and the forms in which a thief might serve it."""

import keras
import numpy as np
import tensorflow as tf

SHAPE = (6, 8, 3)
UNIT = (0.0, 1.0)
NAMES = np.array(["cat", "dog", "émeu", "fox"])
WEIGHTS = np.random.default_rng(0).normal(size=(np.prod(SHAPE), len(NAMES))).astype(np.float32)
WEIGHTS -= WEIGHTS.mean(axis=0)
POINTS = np.random.default_rng(1).integers(0, 256, (70, *SHAPE)).astype(np.float32) / 255


def logits(points):
    return np.reshape(points, (len(points), -1)) @ WEIGHTS


LABELS = logits(POINTS).argmax(axis=1)


def classifier():
    layers = [keras.layers.Flatten(), keras.layers.Dropout(0.9), keras.layers.Dense(len(NAMES), "softmax")]
    model = keras.Sequential([keras.Input(SHAPE), *layers])
    model.set_weights([WEIGHTS, np.zeros(len(NAMES))])
    return model


def graph_logits(images):
    return tf.reshape(images, (-1, len(WEIGHTS))) @ WEIGHTS


def save_function(folder, function, shape=(None, *SHAPE), dtype=tf.float32, signature="serving_default"):
    module = tf.Module()
    module.weight = tf.Variable(1.0)
    spec = tf.TensorSpec(shape, dtype, "images")
    concrete = tf.function(function, autograph=False).get_concrete_function(spec)
    tf.saved_model.save(module, str(folder), {signature: concrete})
    return folder


def save_pixels_to_indices(folder):
    def serve(images):
        return {"label": tf.argmax(graph_logits(tf.cast(images, tf.float32) / 255), axis=1)}

    return save_function(folder, serve, dtype=tf.uint8)


def save_files_to_names(folder, output="label"):
    def serve(images):
        pixels = tf.map_fn(tf.io.decode_png, images, fn_output_signature=tf.uint8)
        scores = tf.nn.softmax(graph_logits(tf.cast(pixels, tf.float32) / 255))
        return {
            output: tf.gather(NAMES.tolist(), tf.argmax(scores, axis=1)),
            "scores": tf.reduce_max(scores, 1),
        }

    return save_function(folder, serve, (None,), tf.string)
