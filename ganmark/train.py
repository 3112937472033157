"""Train the generator against a discriminator, so that its mark is hard to see and easy to read."""

import os
import sys
from dataclasses import dataclass
from typing import Literal

import keras
import numpy as np
import tensorflow as tf
from keras import layers

import stitchmark
from ganmark import binding, channel, pattern, visibility
from ganmark import graph_backend as xp
from ganmark.bands import CELL, SPREAD, Patch, Pyramid
from ganmark.generator import Generator
from ganmark.reading import band_residual
from stitchmark.data import Source
from stitchmark.errors import InputError
from stitchmark.networks.lpips import lpips_distance

_PIXELS_A_CHIP = 2
_MEAN_SQUARE = 1.6
# LPIPS costs far more than the rest of a step, so it sees the corner of a few pictures only.
_LPIPS_PICTURES, _LPIPS_SIDE = 2, 64


@dataclass(frozen=True)
class TrainingSettings:
    """How `train_generator` trains. The defaults made the shipped weights; `PAPER` has the published ones.

    Attributes:
        image_size: The side of a training crop: a multiple of 16, and at least 32.
        epochs: Passes over the images.
        batch_size: Crops in a step.
        learning_rate: Adam's, at the start of a cosine decay.
        betas: Adam's.
        adversarial_weight: Of the discriminator's verdict in the loss.
        lpips_weight: Of LPIPS in the loss.
    """

    image_size: int = 128
    epochs: int = 24
    batch_size: int = 6
    learning_rate: float = 1e-2
    betas: tuple[float, float] = (0.9, 0.99)
    adversarial_weight: float = 0.02
    lpips_weight: float = 12.0


PAPER = TrainingSettings(128, 100, 64, 2e-4, (0.5, 0.999), adversarial_weight=1.0)


def discriminator() -> keras.Model:
    """RGB 0..1 in, the logit of "original" out."""
    images = keras.Input((None, None, 3))
    # It looks at fine detail only: next to the picture itself, a change of one level is too small to learn.
    x = keras.ops.tanh(128 * (images - layers.AveragePooling2D(3, 1, "same")(images)))
    for filters in (8, 16, 16):
        x = layers.Conv2D(filters, 4, 2, activation="leaky_relu", kernel_initializer=_initialiser())(x)
    x = layers.GlobalAveragePooling2D()(x)
    return keras.Model(images, layers.Dense(1, kernel_initializer=_initialiser())(x))


def _initialiser() -> keras.Initializer:
    return keras.initializers.RandomNormal(0.0, 0.02)


def _pyramid(image: tf.Tensor) -> Pyramid:
    return Pyramid(
        Patch(tf.nn.avg_pool2d(image[None], _PIXELS_A_CHIP, _PIXELS_A_CHIP, "VALID")[0], (0, 0)), xp
    )


def marked_and_scores(generator: Generator, images: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """RGB crops in 0..1 with the spread bands, and by edit, band and crop what the reader scores.

    The crops are marked as one tall picture, so the generator also learns how to share a budget among them.
    """
    count, side = tf.shape(images)[0], images.shape[1]
    image = 255 * tf.reshape(images, (-1, side, 3))
    pyramid = _pyramid(image)
    # Fresh signs each step stand for every possible secret.
    signs = [tf.sign(tf.random.normal(tf.shape(plane))) for plane in pyramid.planes]
    limit = visibility.strength_limit(pyramid.luma[1], xp)
    change = pattern.shaped(pyramid, pattern.filtered(signs, xp), generator, limit, _MEAN_SQUARE)
    marked = tf.clip_by_value(image + xp.enlarge(change, xp.shape(image)), 0, 255)
    # Flat cells are no evidence, though they carry the message and the waves.
    counts = 0.4 + 0.6 * binding.visibility_of(binding.shapes_of(pyramid.luma[4], xp)[1], xp)
    scores = []
    for copy in channel.edited(marked):
        for band, plane, wanted in zip(SPREAD, _pyramid(copy).planes, signs, strict=True):
            seen = band_residual(plane, 1.0, xp) * xp.repeat(counts, CELL // band.scale)
            seen, wanted = (tf.reshape(each, (count, -1)) for each in (seen, wanted))
            scores.append(tf.reduce_sum(seen * wanted, 1) * tf.math.rsqrt(tf.reduce_sum(seen**2, 1) + 1e-3))
    return tf.reshape(marked, (-1, side, side, 3)) / 255, tf.reshape(scores, (-1, len(SPREAD), count))


class WatermarkGan(keras.Model):
    """`fit` it on batches of square RGB images in 0..1."""

    def __init__(self, settings: TrainingSettings, steps: int) -> None:
        super().__init__()
        self.settings, self.discriminator = settings, discriminator()
        start = Generator.untrained().weights
        self.shaping = [self.add_weight(array.shape, keras.initializers.Constant(array)) for array in start]
        rate = keras.optimizers.schedules.CosineDecay(settings.learning_rate, steps)
        self.critic_optimizer = keras.optimizers.Adam(settings.learning_rate / 2, *settings.betas)
        self.critic_optimizer.build(self.discriminator.trainable_variables)
        self.compile(keras.optimizers.Adam(rate, *settings.betas, global_clipnorm=1.0), jit_compile=False)
        self.optimizer.build(self.shaping)
        names = "brightness_score", "colour_score", "lpips", "discriminator_loss"
        self.means = [keras.metrics.Mean(name=name) for name in names]
        self.built = True

    @tf.autograph.experimental.do_not_convert
    def train_step(self, images: tf.Tensor) -> dict[str, tf.Tensor]:
        fooled = keras.losses.BinaryCrossentropy(from_logits=True)
        with tf.GradientTape(persistent=True) as tape:
            generator = Generator([tf.convert_to_tensor(weight) for weight in self.shaping])
            marked, scores = marked_and_scores(generator, images)
            corner = np.s_[:_LPIPS_PICTURES, :_LPIPS_SIDE, :_LPIPS_SIDE]
            distance = tf.reduce_mean(lpips_distance(images[corner], marked[corner]))
            real, fake = self.discriminator(images), self.discriminator(marked)
            critic_loss = fooled(tf.ones_like(real), real) + fooled(tf.zeros_like(fake), fake)
            # The finest band carries the sync waves, so it counts apart. Weak copies count most.
            brightness, colour = scores[:, 0], tf.reduce_sum(scores[:, 1:], 1) / 2
            loss = tf.reduce_mean(10 / (3 + tf.nn.softplus(brightness)) + 3 / (3 + tf.nn.softplus(colour)))
            loss += self.settings.lpips_weight * distance
            loss += self.settings.adversarial_weight * fooled(tf.ones_like(fake), fake)
        for optimizer, value, weights in [
            (self.optimizer, loss, self.shaping),
            (self.critic_optimizer, critic_loss, self.discriminator.trainable_variables),
        ]:
            optimizer.apply(tape.gradient(value, list(weights)), list(weights))
        for mean, value in zip(self.means, (brightness, colour, distance, critic_loss), strict=True):
            mean.update_state(value)
        return {mean.name: mean.result() for mean in self.means}


def train_generator(
    source: Source,
    settings: TrainingSettings | None = None,
    *,
    checkpoint_dir: str | os.PathLike[str] | None = None,
    callbacks: list[keras.callbacks.Callback] | None = None,
    verbose: int | Literal["auto"] = "auto",
) -> Generator:
    """Train a generator on your own images. Reading a mark needs no generator, so a new one orphans none.

    The loss is the reader's score after JPEG, noise, blur, an eraser and a stand-in for an autoencoder, plus
    LPIPS and a discriminator's verdict.

    Args:
        source: Anything that `stitchmark.load` reads. Labels are ignored.
        settings: By default those of the shipped generator.
        checkpoint_dir: With this folder, a stopped run resumes.
        callbacks: For Keras's `fit`.
        verbose: As for Keras's `fit`. "auto" shows a bar only on a terminal.

    Returns:
        A generator for `mark`.

    Raises:
        InputError: The source cannot be read, or the image size is not a multiple of 16.
    """
    settings = settings or TrainingSettings()
    side = settings.image_size
    if side % 16 or side < 32:
        raise InputError(f"`image_size` must be a multiple of 16 and at least 32. Received: {side}.")
    pictures = stitchmark.load(source, batch_size=settings.batch_size, image_size=3 * side, shuffle=True)

    def crop(picture: tf.Tensor) -> tf.Tensor:
        # Enlarged crops stand for the soft detail of large photos.
        window = tf.random.uniform((), side // 2, 3 * side // 2, tf.int32)
        picture = tf.image.random_crop(picture, (window, window, picture.shape[-1]))
        return tf.broadcast_to(tf.image.resize(picture, (side, side), antialias=True), (side, side, 3))

    steps = int(pictures.cardinality())
    steps = steps if steps > 0 else sum(1 for _ in pictures.take(10_000))
    crops = pictures.unbatch().repeat().map(lambda picture, _: crop(picture))
    crops = crops.batch(settings.batch_size, drop_remainder=True)
    gan = WatermarkGan(settings, steps * settings.epochs)
    callbacks = list(callbacks or [])
    if checkpoint_dir is not None:
        callbacks.insert(0, keras.callbacks.BackupAndRestore(os.fspath(checkpoint_dir)))
    gan.fit(
        crops,
        epochs=settings.epochs,
        steps_per_epoch=steps,
        callbacks=callbacks,
        shuffle=False,
        verbose=2 if verbose == "auto" and not sys.stdout.isatty() else verbose,
    )
    return Generator([weight.numpy() for weight in gan.shaping])
