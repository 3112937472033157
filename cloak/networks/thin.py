"""A thin copy of Stable Diffusion's encoder, for gradients at a third of the cost.

Each wide 3×3 convolution runs on the few combinations of its channels that matter to the latent: project
down, convolve, project up. Only the projections ship (training/cloak_thin.py fits them); the kernels
between them come from the real weights. No evidence is ever measured on this copy.
"""

from importlib import resources

import keras
import numpy as np
import safetensors.numpy

from cloak.networks import autoencoder

PROJECTIONS = "thin.safetensors"


def thin_encoder() -> keras.Model:
    stored = resources.files(__package__).joinpath(PROJECTIONS)
    projections = safetensors.numpy.load(stored.read_bytes())

    def factorise(name: str, kernel: np.ndarray, bias: np.ndarray) -> autoencoder.Factors:
        if f"{name}.input" not in projections:
            return [(kernel, bias)]
        (down, up), (out_down, out_up) = (
            projections[f"{name}.{side}"].astype(np.float32) for side in ("input", "output")
        )
        core = up.T @ kernel @ out_down
        return [(down[None, None], None), (core, bias @ out_down), (out_up.T[None, None], None)]

    return autoencoder.encoder(autoencoder.CHECKPOINTS["sd"], factorise)
