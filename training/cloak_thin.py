"""Fit the projections of cloak/networks/thin.py by balanced truncation (Moore, 1981). It takes minutes.

    python -m training.cloak_thin DATA

A combination of channels is kept if images move it and it moves the latent. So both are measured on each side
of each convolution: the second moments of the activations, and of the gradients that come back.
"""

import sys
from pathlib import Path

import cv2
import keras
import numpy as np
import safetensors.numpy
import tensorflow as tf

from benchmarks.cloak.works import MEASURED, TUNING
from cloak.networks import autoencoder, thin
from cloak.preprocess import trainer_view
from stitchmark.imagefile import read_pixels

CROP = 128
RANKS = {128: 48, 256: 80, 512: 112}
LAST_LEVEL_RANK = 64


def crops(data, rng):
    """Pieces of some paintings and drawings, each with a perturbation about as strong as a cloak."""
    left_out = {data / name for name in (*TUNING[:5], *MEASURED) if name in TUNING or "illustrations" in name}
    works = sorted({*data.glob("art/*/*.jpg"), *data.glob("illustrations/*.png")} - left_out)
    for path in works[:-7:3] + works[-7:]:
        assert path.relative_to(data).as_posix() not in MEASURED
        view = trainer_view(read_pixels(path), rng.choice([256, 512])) / 255
        top, left = ((length - CROP) // 2 + rng.integers(-60, 60) for length in view.shape[:2])
        grain = rng.normal(size=(CROP, CROP, 3)) + rng.normal(size=(CROP, CROP, 1))
        grain = cv2.GaussianBlur(grain, (0, 0), 0.7)
        grain *= 0.03 / grain.std()
        crop = view[top : top + CROP, left : left + CROP] + rng.uniform(0, 0.7) * grain[::-1]
        yield np.float32([crop]), np.float32([grain])


def second_moment(maps, evenness):
    """A few positions have gradients a thousand times the rest, so `evenness` levels them."""
    maps = maps[:, ::3, ::3] if maps.shape[1] > 32 else maps
    rows = tf.cast(tf.reshape(maps, (-1, maps.shape[-1])), tf.float32)
    rows *= (tf.reduce_mean(rows**2, -1, keepdims=True) + 1e-20) ** -evenness
    moment = tf.matmul(rows, rows, transpose_a=True)
    return moment / tf.linalg.trace(moment)


def balance(moved, mattering, rank):
    """Return (2, channels, rank): `x @ down @ up.T` is close to x in the ways that matter."""

    def root(matrix):
        values, vectors = np.linalg.eigh(matrix)
        return vectors * np.sqrt(np.maximum(values, 1e-7 * values.max()))

    # Group norm depends on the energy of every channel, so none may count for nothing.
    mattering = mattering + 0.02 * np.trace(mattering) / len(mattering) * np.eye(len(mattering))
    moved, mattering = root(moved), root(mattering)
    left, strengths, right = np.linalg.svd(mattering.T @ moved)
    return (np.stack([mattering @ left, moved @ right.T]) / np.sqrt(strengths))[..., :rank]


def main(data):
    keras.utils.set_random_seed(0)
    encoder = autoencoder.encoder(autoencoder.CHECKPOINTS["sd"])
    sides = {
        f"{layer.name.removesuffix('-0').replace('-', '.')}.{side}": getattr(layer, side)
        for layer in encoder.layers
        if layer.name.endswith(("conv1-0", "conv2-0"))
        for side in ("input", "output")
    }
    probe = keras.Model(encoder.input, [encoder.output, sides])

    @tf.function
    def moments(crop, grain):
        with tf.GradientTape() as tape:
            tape.watch(crop)
            latent, maps = probe(crop)
            score = tf.reduce_sum(latent * tf.random.normal(latent.shape))
        gradients, moved = tape.gradient(score, maps), probe(crop + grain)[1]
        return {
            name: tf.stack(
                [
                    second_moment(maps[name], 0) + second_moment(moved[name] - maps[name], 0.35),
                    second_moment(gradients[name], 0.5),
                ]
            )
            for name in maps
        }

    totals = dict.fromkeys(sides, 0.0)
    for crop, grain in crops(data, np.random.default_rng(0)):
        for name, pair in moments(crop, grain).items():
            totals[name] += pair.numpy().astype(np.float64)
    projections = {}
    for name, (moved, mattering) in totals.items():
        rank = LAST_LEVEL_RANK if "mid_block" in name or "blocks.3" in name else RANKS[len(moved)]
        projections[name] = np.ascontiguousarray(balance(moved, mattering, rank), np.float16)
    safetensors.numpy.save_file(projections, Path(thin.__file__).with_name(thin.PROJECTIONS))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
