"""Fit the network of cloak/guess.py to the tuning works. A second run carries on from the first.

    python -m training.cloak_guess DATA STEPS

It follows the gradients that the optimiser follows, on mosaics of four crops of one work: group norm sees the
whole picture, and a mosaic is more like that than one small crop is.
"""

import functools
import sys
from pathlib import Path

import keras
import numpy as np
import safetensors.numpy
import tensorflow as tf

import cloak
from benchmarks.cloak.works import tuning
from cloak import guess
from cloak.canvas import Canvas, MaskedImage
from cloak.encoders import resolve
from cloak.features import feature_network
from cloak.optimiser import JPEG_QUALITY, levelled, unit
from cloak.perception import QuickLpips
from cloak.preprocess import to_uint8, to_unit, trainer_view
from cloak.style_transfer import transfer
from cloak.styles import middle_square
from stitchmark import edits
from stitchmark.imagefile import read_pixels

CACHE = Path(__file__).parent / "cache" / "guess"
WEIGHTS = Path(guess.__file__).with_name(guess.WEIGHTS)
TILE, CLOSE_UP, BUDGET, RATE = 96, 5 / 4, 0.05, 0.008


def pairs(data):
    """(view, target, close-up) of the middle square of every second painting, and of each drawing."""
    works, network = tuning(data), feature_network(None)
    CACHE.mkdir(parents=True, exist_ok=True)
    for index, path in enumerate(works[:-7:2] + works[-7:]):
        if not (saved := CACHE / f"{index}.npz").exists():
            square = middle_square(read_pixels(path), round(512 * CLOSE_UP))
            # Users bring styles of their own, so every fifth is another work.
            style = cloak.Style.of([*cloak.STYLES, read_pixels(works[-index - 9])][index % 5])
            view = trainer_view(square)
            np.savez(saved, view, transfer(view, style.pixels, network), square)
    return [list(np.load(path).values()) for path in sorted(CACHE.iterdir())]


def mosaic(rng, view, target, close_up):
    corners, turns = 4 * rng.integers((512 - TILE) // 4 + 1, size=(2, 2, 2)), rng.integers(4)

    def of(image):
        scale = len(image) / 512
        tiles = [
            [image[top : top + round(scale * TILE), left : left + round(scale * TILE)] for top, left in row]
            for row in np.rint(scale * corners).astype(int)
        ]
        return to_unit(np.ascontiguousarray(np.rot90(np.vstack([np.hstack(row) for row in tiles]), turns)))

    masked = [MaskedImage(image, np.ones_like(image[..., :1])) for image in (of(view), of(close_up))]
    return Canvas(*masked, grey=not np.ptp(view, 2).any()), of(target)


def starting_weights(rng):
    """Kernels are kept as matrices, which is what Muon works on."""
    found = {}

    def convolve(x, name, side, filters):
        rows, gain = side * side * x.shape[-1], {"b": 0.5, "change": 0.05}.get(name.split(".")[-1], 1)
        found[f"{name}.kernel"] = gain * rng.normal(size=(rows, filters)) / rows**0.5
        found[f"{name}.bias"] = np.zeros(filters)
        return tf.zeros((*x.shape[:3], filters))

    guess.network(convolve, tf.zeros((1, 8, 8, 10)))
    return found


def main(data, steps):
    works, rng, encoder = pairs(data), np.random.default_rng(steps), resolve("sd").sketch
    start = safetensors.numpy.load_file(WEIGHTS) if WEIGHTS.exists() else starting_weights(rng)
    weights = {name: keras.Variable(np.float32(values), name=name) for name, values in start.items()}
    muon = keras.optimizers.Muon(RATE, momentum=0.9, weight_decay=None, adam_lr_ratio=0.3, rms_rate=None)
    muon.build(list(weights.values()))

    @tf.function(autograph=False)
    def predict(inputs, corner):
        # The network's grid must not learn where the encoder's lies.
        moved = tf.pad(inputs, [*((at, guess.STRIDE - at) for at in tf.unstack(corner)), (0, 0)], "SYMMETRIC")
        moved = tf.ensure_shape(moved[None], (1, *[2 * TILE + guess.STRIDE] * 2, 10))
        return tf.slice(
            guess.network(guess.convolution(weights), moved)[0],
            [*tf.unstack(corner), 0],
            (2 * TILE, 2 * TILE, 3),
        )

    @tf.function(autograph=False)
    def learn(inputs, corner, slope):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(predict(inputs, corner)[..., : slope.shape[-1]] * slope)
        muon.apply(tape.gradient(loss, list(weights.values())))

    @functools.cache
    def sample(number):
        canvas, target = mosaic(np.random.default_rng([steps, number]), *works[number % len(works)])
        return canvas, guess.shown(canvas, target), encoder.encode(target)

    resistance, log = 0.5, []
    for step in range(steps):
        canvas, inputs, goal = sample(rng.integers(steps // 4))
        corner = tf.constant(rng.integers(guess.STRIDE, size=2), tf.int32)
        found = guess.untinted(predict(inputs, corner).numpy())[..., : canvas.colours]
        image, masked = canvas.seen(found, canvas.trainer), canvas.trainer if step % 3 else canvas.viewer
        image = to_unit(edits.jpeg(to_uint8(image), JPEG_QUALITY)) if step % 2 else image
        pull = levelled(canvas.pull_back(encoder.gradient(image, goal), canvas.trainer))
        distance, push = QuickLpips(masked.image).with_gradient(canvas.seen(found, masked))
        used = min(distance / BUDGET, 3)
        resistance = np.clip(resistance * np.exp(0.02 * (used - 1)), 0.05, 3)
        muon.learning_rate = RATE * min((step + 1) / 20, 1, (1 - step / steps) / 0.6)
        slope = np.float32(pull + resistance * used * unit(canvas.pull_back(push, masked)))
        learn(inputs, corner, guess.untinted(slope).reshape(slope.shape))
        log.append(distance)
        if (step + 1) % 100 == 0:
            print(f"{step + 1}: LPIPS {np.mean(log[-100:]):.3f}, resistance {resistance:.2f}", flush=True)
            safetensors.numpy.save_file({name: np.float16(w.numpy()) for name, w in weights.items()}, WEIGHTS)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
