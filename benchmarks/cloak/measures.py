"""What the cloak's benchmarks measure. Always on the real autoencoder, never on the thin copy."""

import hashlib
import time

import numpy as np

from cloak import Encoder
from cloak.encoders import resolve
from cloak.evaluate import UNSEEN_SHIFT, whole_cells
from cloak.html_report import decoded
from cloak.perception import local_contrast, plain
from cloak.preprocess import to_unit
from stitchmark import edits

FLAT_CONTRAST = 2 / 255
ROUND_TRIP_CELLS = 40
EDITS = {
    "jpeg": lambda view: edits.jpeg(view, 75),
    "noise": lambda view: edits.noise(view, 10),
    "blur": lambda view: edits.blur(view, 1),
    "denoise": edits.denoise,
}


class Judge(Encoder):
    """Stable Diffusion's encoder with a memory, so that the benchmark reuses the evidence's latents."""

    def __init__(self):
        self.name, self._latents = "sd", {}

    def encode(self, image):
        key = hashlib.sha256(image.tobytes()).digest()
        if key not in self._latents:
            self._latents[key] = resolve("sd").encode(image)
        return self._latents[key]

    def progress(self, view, target, changed, shift=UNSEEN_SHIFT):
        start, goal, reached = (self.encode(whole_cells(image, shift)) for image in (view, target, changed))
        return float(1 - np.linalg.norm(reached - goal) / np.linalg.norm(start - goal))

    def round_trip(self, view, shift):
        """The middle 320 px of the autoencoder's copy. Decoding costs twice as much as encoding."""
        latent = self.encode(whole_cells(view, shift))
        top, left = (max(0, length - ROUND_TRIP_CELLS) // 2 for length in latent.shape[1:3])
        return decoded(latent[:, top : top + ROUND_TRIP_CELLS, left : left + ROUND_TRIP_CELLS])


def flat_error(view, changed, opacity):
    """RMS change in grey levels where the work is opaque and flat, or None if under 1% of it is."""
    flat = ((local_contrast(to_unit(view), 3) < FLAT_CONTRAST) | plain(view)) & (opacity[..., 0] > 0.99)
    if flat.mean() < 0.01:
        return None
    return float(np.sqrt(np.mean((changed[flat].astype(float) - view[flat]) ** 2)))


class Stopwatch(dict):
    """A `progress` callback that adds up the process's CPU seconds by stage."""

    def __init__(self):
        self._stage, self._since = "setting up", time.process_time()

    def __call__(self, share, stage):
        now = time.process_time()
        self[self._stage] = self.get(self._stage, 0) + now - self._since
        self._stage, self._since = stage, now
