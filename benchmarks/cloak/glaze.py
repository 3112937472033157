"""A peer: our version of Glaze's open recipe (after Shan et al., 2023). It is not the Glaze app.

Adam at 0.01 on the pixels at 512 px, for the mean squared error of Stable Diffusion's latent plus 30 times
the LPIPS above the budget.
"""

import functools

import numpy as np
from keras import ops

from cloak.adam import Adam
from cloak.budget import added, exact_lpips, strength_for
from cloak.networks import autodiff, autoencoder
from cloak.preprocess import to_unit
from cloak.settings import DEFAULT_BUDGET
from stitchmark.networks.lpips import lpips_distance

STEPS = 100
# The diffusion model's. Unscaled, the latent outweighs the penalty, and LPIPS ends at 0.13.
LATENT_SCALE = 0.18215


@functools.cache
def _networks():
    encoder = autoencoder.encoder(autoencoder.CHECKPOINTS["sd"])

    def loss(images, original, goal):
        error = ops.mean((LATENT_SCALE * (encoder(images) - goal)) ** 2)
        return error + 30 * ops.relu(lpips_distance(images, original)[0] - DEFAULT_BUDGET)

    return autodiff.traced(lambda images: encoder(images)), autodiff.traced_gradient(loss)


def glaze(canvas):
    """The cloaked work. The recipe's budget is only a penalty, so the change is then scaled to ours."""
    encode, gradient = _networks()
    view, target = canvas.view(canvas.side), canvas.target(canvas.side)
    whole = np.s_[None, : len(view) // 8 * 8, : view.shape[1] // 8 * 8]
    original, goal = to_unit(view)[whole], encode(to_unit(target)[whole])
    image, adam = original, Adam(0.9, 0.999, 1e-7)
    for _ in range(STEPS):
        image = np.clip(
            image - 0.01 * adam.direction(ops.convert_to_numpy(gradient(image, original, goal)[1])), 0, 1
        )
    change = np.zeros(view.shape, np.float32)
    change[whole] = image - original

    def distance(strength):
        return max(exact_lpips(canvas.artwork, added(canvas.artwork, strength * change), canvas.side))

    return added(canvas.artwork, strength_for(DEFAULT_BUDGET, distance, most=1.25)[0] * change)
