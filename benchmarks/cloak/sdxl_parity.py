"""Record what diffusers' SDXL encoder makes of the parity fixture's image, for the tests.

.venv-peers/bin/python -m benchmarks.cloak.sdxl_parity
"""

from pathlib import Path

import numpy as np
import torch
from diffusers import AutoencoderKL

FIXTURES = Path(__file__).parents[2] / "tests/fixtures"

if __name__ == "__main__":
    image = torch.tensor(np.load(FIXTURES / "pytorch.npz")["images"][:1]).permute(0, 3, 1, 2) / 127.5 - 1
    with torch.no_grad():
        latent = AutoencoderKL.from_pretrained("stabilityai/sdxl-vae").encode(image).latent_dist.mean
    np.save(FIXTURES / "sdxl-latent.npy", latent.permute(0, 2, 3, 1).numpy())
