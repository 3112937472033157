"""Small classifiers that train from scratch in minutes on a CPU, for demos, audits and benchmarks."""

import math
from collections.abc import Callable, Sequence

import keras
import tensorflow as tf
from keras import layers

Shape = Sequence[int]


def _block(x: keras.KerasTensor, filters: int, stride: int = 1, kernel: int = 3) -> keras.KerasTensor:
    x = layers.Conv2D(filters, kernel, stride, padding="same", use_bias=False)(x)
    return layers.ReLU()(layers.BatchNormalization(momentum=0.9)(x))


def convnet(shape: Shape, classes: int) -> keras.Model:
    """Five strided convolutions and a linear head. Returns logits."""
    images = keras.Input(shape, name="images")
    x = images
    for filters, stride in [(32, 2), (32, 1), (64, 2), (64, 1), (128, 2)]:
        x = _block(x, filters, stride)
    return keras.Model(images, layers.Dense(classes)(layers.Flatten()(x)), name="convnet")


def residual_net(shape: Shape, classes: int) -> keras.Model:
    """Two residual stages with max pooling and a globally averaged head. Returns logits."""
    images = keras.Input(shape, name="images")
    x = _block(images, 24, stride=2, kernel=4)
    for filters in (48, 96):
        x = layers.MaxPooling2D(padding="same")(_block(x, filters))
        x = layers.Add()([x, _block(x, filters)])
    x = layers.GlobalAveragePooling2D()(x)
    return keras.Model(images, layers.Dense(classes)(x), name="residual_net")


def dense_net(shape: Shape, classes: int) -> keras.Model:
    """Two hidden layers and no convolution. Returns logits."""
    images = keras.Input(shape, name="images")
    x = layers.Flatten()(images)
    for units in (256, 128):
        x = layers.ReLU()(layers.BatchNormalization(momentum=0.9)(layers.Dense(units)(x)))
    return keras.Model(images, layers.Dense(classes)(x), name="dense_net")


ARCHITECTURES: dict[str, Callable[[Shape, int], keras.Model]] = {
    build.__name__: build for build in (convnet, residual_net, dense_net)
}


def train(
    model: keras.Model,
    batches: tf.data.Dataset,
    epochs: float,
    *,
    learning_rate: float = 4e-3,
    loss: keras.losses.Loss | None = None,
    test: tf.data.Dataset | None = None,
    verbose: int | str = 0,
) -> keras.Model:
    """Fit a model of logits with AdamW, a warm-up and a cosine decay. `batches` has a known length."""
    steps = max(2, round(epochs * len(batches)))
    warmup = math.ceil(steps / 10)
    schedule = keras.optimizers.schedules.CosineDecay(
        0.0, steps - warmup, warmup_target=learning_rate, warmup_steps=warmup
    )
    model.compile(
        keras.optimizers.AdamW(schedule, weight_decay=0.05),
        loss or keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        metrics=["accuracy"],
    )
    rounds = math.ceil(epochs)
    model.fit(
        batches.repeat(),
        validation_data=test,
        epochs=rounds,
        steps_per_epoch=steps // rounds,
        shuffle=False,
        verbose=verbose,
    )
    return model
