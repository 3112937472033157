"""Train the shared ResNet-18 on the teacher's lessons."""

import os
from dataclasses import dataclass

import keras
import numpy as np
import tensorflow as tf

from detect.public.lessons import Lessons
from detect.public.view import SHAPE
from stitchmark.networks.resnet import resnet18

_MIXED = 512
# Marks start this much stronger than real ones, and reach real strength after this share of the training.
_FIRST_STRENGTH, _ANNEALING = 2.0, 0.3


@dataclass(frozen=True)
class Schooling:
    """`distil=False` is plain classification: every marked example counts as found."""

    epochs: int = 10
    steps_per_epoch: int = 100
    batch_size: int = 32
    learning_rate: float = 1e-3
    distil: bool = True
    pretrained: bool = True


def new_student(pretrained: bool) -> keras.Model:
    return resnet18(1, pretrained=pretrained, input_shape=SHAPE)


def train_student(
    lessons: Lessons, schooling: Schooling, checkpoint_dir: str | os.PathLike[str] | None, verbose: int | str
) -> keras.Model:
    """Under a `tf.distribute` strategy's scope, its replicas share each batch."""
    steps = schooling.epochs * schooling.steps_per_epoch
    rate = keras.optimizers.schedules.CosineDecay(
        0.0, steps - steps // 20, warmup_target=schooling.learning_rate, warmup_steps=steps // 20
    )
    student = new_student(schooling.pretrained)
    # One cross-entropy is both losses: the target is the teacher's on marked examples, and 0 on the rest.
    student.compile(keras.optimizers.Adam(rate), keras.losses.BinaryCrossentropy(from_logits=True))

    def anneal(epoch: int, _: object) -> None:
        lessons.strength = float(np.interp(epoch / schooling.epochs, (0, _ANNEALING), (_FIRST_STRENGTH, 1)))

    callbacks = [keras.callbacks.LambdaCallback(on_epoch_begin=anneal)]
    if checkpoint_dir is not None:
        callbacks.append(keras.callbacks.BackupAndRestore(os.fspath(checkpoint_dir)))
    examples = tf.data.Dataset.from_generator(
        lessons, output_signature=(tf.TensorSpec(SHAPE), tf.TensorSpec(()))
    )
    examples = examples.shuffle(min(_MIXED, steps * schooling.batch_size))
    student.fit(
        examples.batch(schooling.batch_size, drop_remainder=True).prefetch(4),
        epochs=schooling.epochs,
        steps_per_epoch=schooling.steps_per_epoch,
        callbacks=callbacks,
        shuffle=False,
        verbose=verbose,
    )
    return student
