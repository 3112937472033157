"""Train the student, a ResNet-18, on a stream of examples."""

import os
from collections.abc import Iterable
from dataclasses import dataclass

import keras
import tensorflow as tf

from detect.public.examples import TrainingExample
from detect.public.features import SHAPE, with_match
from stitchmark.networks.resnet import resnet18

_SHUFFLED = 512


@dataclass(frozen=True)
class Schooling:
    """How `distil` trains a public detector.

    Args:
        epochs: A run can resume after each.
        steps_per_epoch: Batches in an epoch.
        batch_size: Examples in a batch.
        learning_rate: Adam's highest rate, between a warm-up and a cosine decay.
        distil: Learn the secret reader's confidence on marked examples. Otherwise each counts as found.
        pretrained: Start from ImageNet's weights, which are downloaded once.
    """

    epochs: int = 10
    steps_per_epoch: int = 10
    batch_size: int = 32
    learning_rate: float = 1e-3
    distil: bool = True
    pretrained: bool = True


class _BatchedConv2D(keras.layers.Conv2D):
    """One matrix product for the whole batch. TensorFlow's gradient makes one an image, slow on tiny maps."""

    def convolution_op(self, inputs: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        sizes, strides = (1, *self.kernel_size, 1), (1, *self.strides, 1)
        patches = tf.image.extract_patches(inputs, sizes, strides, (1, 1, 1, 1), self.padding.upper())
        return tf.tensordot(patches, tf.reshape(kernel, (-1, self.filters)), 1)


def new_student(pretrained: bool) -> keras.Model:
    """The last two stages see four cells at most, yet hold 94% of the weights. Their kernels stay fixed."""

    def for_training(layer: keras.Layer) -> keras.Layer:
        if isinstance(layer, keras.layers.Conv2D) and layer.name.startswith(("layer3", "layer4")):
            return _BatchedConv2D.from_config(
                layer.get_config() | {"trainable": False, "kernel_initializer": "zeros"}
            )
        return layer

    network = resnet18(1, pretrained=pretrained, input_shape=SHAPE)
    student = keras.models.clone_model(network, clone_function=for_training)
    *body, kernel, bias = network.get_weights()
    student.set_weights([*body, 0 * kernel, bias])
    return with_match(student)


def train_student(
    student: keras.Model,
    examples: Iterable[TrainingExample],
    schooling: Schooling,
    checkpoint_dir: str | os.PathLike[str] | None = None,
    verbose: int | str = 0,
) -> keras.Model:
    """Under a `tf.distribute` strategy's scope, its replicas share each batch."""
    steps = schooling.epochs * schooling.steps_per_epoch
    rate = keras.optimizers.schedules.CosineDecay(
        0.0, steps - steps // 20, warmup_target=schooling.learning_rate, warmup_steps=steps // 20
    )
    # One cross-entropy is both losses: the target is the teacher's on marked examples, and 0 on the rest.
    student.compile(keras.optimizers.Adam(rate), keras.losses.BinaryCrossentropy(from_logits=True))
    pairs = tf.data.Dataset.from_generator(
        lambda: ((x, teacher if schooling.distil else float(marked)) for x, marked, teacher in examples),
        output_signature=(tf.TensorSpec(SHAPE), tf.TensorSpec(())),
    ).shuffle(min(_SHUFFLED, steps * schooling.batch_size))
    student.fit(
        pairs.batch(schooling.batch_size, drop_remainder=True).prefetch(4),
        epochs=schooling.epochs,
        steps_per_epoch=schooling.steps_per_epoch,
        callbacks=[keras.callbacks.BackupAndRestore(os.fspath(checkpoint_dir))] if checkpoint_dir else [],
        shuffle=False,
        verbose=verbose,
    )
    return student
