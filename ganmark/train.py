"""Train the generator against a discriminator, so that its mark is hard to see and easy to read."""

import os
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers

import stitchmark
from ganmark import channel, visibility
from ganmark.generator import Generator, initialiser
from stitchmark.data import Source
from stitchmark.errors import InputError
from stitchmark.networks.lpips import lpips_distance
from stitchmark.pixels import LUMA

_LUMA = LUMA[:, None]
_PIXELS_A_CHIP = 2
_MEAN_SQUARE = 3.0
# LPIPS costs far more than the rest of a step, so it sees the corner of a few pictures only.
_LPIPS_PICTURES, _LPIPS_SIDE = 3, 64


@dataclass(frozen=True)
class TrainingSettings:
    """The defaults made the shipped weights. `PAPER` has the published ones."""

    image_size: int = 128
    epochs: int = 14
    batch_size: int = 12
    learning_rate: float = 5e-3
    betas: tuple[float, float] = (0.9, 0.99)
    adversarial_weight: float = 0.02
    lpips_weight: float = 10.0


PAPER = TrainingSettings(128, 100, 64, 2e-4, (0.5, 0.999), adversarial_weight=1.0)


def discriminator() -> keras.Model:
    """RGB 0..1 in, the logit of "original" out."""
    images = keras.Input((None, None, 3))
    # It looks at fine detail only: next to the picture itself, a change of one level is too small to learn.
    x = keras.ops.tanh(128 * (images - layers.AveragePooling2D(3, 1, "same")(images)))
    for filters in (8, 16, 16):
        x = layers.Conv2D(filters, 4, 2, activation="leaky_relu", kernel_initializer=initialiser())(x)
    x = layers.GlobalAveragePooling2D()(x)
    return keras.Model(images, layers.Dense(1, kernel_initializer=initialiser())(x))


class WatermarkGan(keras.Model):
    """`fit` it on batches of RGB images in 0..1 whose sides are multiples of 8."""

    def __init__(self, settings: TrainingSettings, steps: int) -> None:
        super().__init__()
        self.settings = settings
        self.generator, self.discriminator = Generator(), discriminator()
        rate = keras.optimizers.schedules.CosineDecay(settings.learning_rate, steps)
        self.critic_optimizer = keras.optimizers.Adam(settings.learning_rate, *settings.betas)
        self.critic_optimizer.build(self.discriminator.trainable_variables)
        self.compile(keras.optimizers.Adam(rate, *settings.betas, global_clipnorm=1.0), jit_compile=False)
        self.optimizer.build(self.generator.trainable_variables)
        self.means = [keras.metrics.Mean(name) for name in ("score", "lpips", "discriminator_loss")]
        self.built = True

    def train_step(self, images: tf.Tensor) -> dict[str, Any]:
        luma = 255 * images @ _LUMA
        chips = tf.nn.avg_pool2d(luma, _PIXELS_A_CHIP, _PIXELS_A_CHIP, "VALID")
        limit = tf.ensure_shape(tf.numpy_function(_limits, [chips], tf.float32), chips.shape)
        # Fresh signs each step stand for every possible secret.
        noise = tf.sign(tf.random.normal(tf.shape(chips)))
        fooled = keras.losses.BinaryCrossentropy(from_logits=True)
        with tf.GradientTape(persistent=True) as tape:
            mark = self.generator((noise, chips, limit, tf.constant(_MEAN_SQUARE)))
            mark = tf.image.resize(mark, tf.shape(luma)[1:3], "bicubic")
            marked = tf.clip_by_value(images + mark / 255, 0, 1)
            copies = tf.concat(channel.edited(255 * marked @ _LUMA), 0)
            scores = channel.score(
                tf.nn.avg_pool2d(copies, _PIXELS_A_CHIP, _PIXELS_A_CHIP, "VALID"),
                tf.tile(noise, (3, 1, 1, 1)),
            )
            corner = np.s_[:_LPIPS_PICTURES, :_LPIPS_SIDE, :_LPIPS_SIDE]
            distance = tf.reduce_mean(lpips_distance(images[corner], marked[corner]))
            real, fake = self.discriminator(images), self.discriminator(marked)
            critic_loss = fooled(tf.ones_like(real), real) + fooled(tf.zeros_like(fake), fake)
            # A verdict is lost on the weakest copies, so those count most.
            loss = tf.reduce_mean(10 / (3 + tf.nn.softplus(scores)))
            loss += self.settings.lpips_weight * distance
            loss += self.settings.adversarial_weight * fooled(tf.ones_like(fake), fake)
        for optimizer, value, network in [
            (self.optimizer, loss, self.generator),
            (self.critic_optimizer, critic_loss, self.discriminator),
        ]:
            optimizer.apply(tape.gradient(value, network.trainable_variables), network.trainable_variables)
        for mean, value in zip(self.means, (scores, distance, critic_loss), strict=True):
            mean.update_state(value)
        return {mean.name: mean.result() for mean in self.means}


def _limits(chips: np.ndarray) -> np.ndarray:
    return np.stack([visibility.limit(plane[..., 0]) for plane in chips])[..., None]


def train_generator(
    source: Source,
    settings: TrainingSettings | None = None,
    *,
    checkpoint_dir: str | os.PathLike[str] | None = None,
    callbacks: list[keras.callbacks.Callback] | None = None,
    verbose: int | str = "auto",
) -> Generator:
    """Train a generator on your own images. With `checkpoint_dir`, a stopped run resumes."""
    settings = settings or TrainingSettings()
    side = settings.image_size
    if side % 8 or side < 32:
        raise InputError(f"`image_size` must be a multiple of 8 and at least 32. Received: {side}.")
    pictures = stitchmark.load(source, batch_size=settings.batch_size, image_size=3 * side, shuffle=True)

    def crop(picture: tf.Tensor) -> tf.Tensor:
        # Enlarged crops stand for the soft detail of large photos.
        window = tf.random.uniform((), side // 2, 3 * side // 2, tf.int32)
        picture = tf.image.random_crop(picture, (window, window, picture.shape[-1]))
        return tf.broadcast_to(tf.image.resize(picture, (side, side), antialias=True), (side, side, 3))

    steps = int(pictures.cardinality())
    steps = steps if steps > 0 else sum(1 for _ in pictures.take(10_000))
    crops = pictures.repeat().map(lambda images, _: tf.map_fn(crop, images))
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
        verbose=verbose,
    )
    return gan.generator
