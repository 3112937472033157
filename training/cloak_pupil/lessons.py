"""What SDXL's encoder makes of made-up works: its latent, and some of its inner maps as hints."""

import sys
from pathlib import Path

import cv2
import keras
import numpy as np

import cloak
from benchmarks.cloak import works
from cloak.masking import local_contrast
from cloak.networks import autoencoder
from cloak.preprocess import to_uint8, to_unit, trainer_view
from stitchmark.imagefile import read_pixels
from training.cloak_pupil import LESSONS, pictures

COUNT, TILE = 145, 128
HINTS = [f"encoder-down_blocks-{level}-downsamplers-0-conv-0" for level in (1, 2)]


def lesson(sources, styles, seed):
    """Four tiles of one work, plain, cloaked or repainted. The encoder normalises by all that it sees."""
    rng = np.random.default_rng([seed, 2])
    work = to_unit(pictures.made_up(sources, seed))
    # A target's strokes are much like the style's own grain, at a quarter of SDXL's size.
    style = styles[seed % 4] if seed % 5 else sources["painting"][seed % len(sources["painting"])]
    style = to_unit(pictures.resized(style, 256))[:192, :192]
    small = cv2.resize(work, (192, 192), interpolation=cv2.INTER_AREA)
    boldness = min(1, 2.5 * (local_contrast(small, 2).mean() + 0.005) / local_contrast(style, 2).mean())
    strokes = cv2.resize(
        style - cv2.GaussianBlur(style, (0, 0), 4), work.shape[:2], interpolation=cv2.INTER_CUBIC
    )
    grain = rng.normal(size=work.shape) * rng.random() + rng.normal(size=(*work.shape[:2], 1))
    grain = cv2.GaussianBlur(grain, (0, 0), rng.uniform(1, 2.4))
    work = work + boldness * strokes * rng.choice([0, 0.1, 0.2, 0.5, 0.8])
    work = work + rng.choice([0, 0.005, 0.012, 0.02]) * grain / grain.std()
    corners = rng.integers(len(work) - TILE, size=(2, 2, 2))
    return to_uint8(
        np.vstack([np.hstack([work[y : y + TILE, x : x + TILE] for y, x in row]) for row in corners])
    )


def record(data, wallpapers):
    def read(path):
        pixels = read_pixels(path)
        return trainer_view(pixels, min(*pixels.shape[:2], 1200))

    sources = {kind: [*map(read, paths)] for kind, paths in works.fitting(data, wallpapers).items()}
    styles = [cloak.Style.of(style).pixels for style in cloak.STYLES]
    encoder = autoencoder.encoder(autoencoder.CHECKPOINTS["sdxl"])
    probe = keras.Model(encoder.input, [encoder.output, *(encoder.get_layer(at).output for at in HINTS)])
    LESSONS.mkdir(parents=True, exist_ok=True)
    for seed in range(COUNT):
        if not (path := LESSONS / f"{seed:04}.npz").exists():
            image = lesson(sources, styles, seed)
            np.savez(
                path, image, *(np.float32(each[0]) for each in probe.predict_on_batch(to_unit(image)[None]))
            )


if __name__ == "__main__":
    record(*map(Path, sys.argv[1:]))
