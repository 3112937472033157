"""Networks that judge marked files in PyTorch, with none of our code. The other benchmarks here run this.

PEERS_PYTHON benchmarks/ganmark/pytorch_judges.py autoencode MODEL FOLDER PNG...
PEERS_PYTHON benchmarks/ganmark/pytorch_judges.py shifts ORIGINAL MARKED [ORIGINAL MARKED...]
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image

torch.set_grad_enabled(False)


def autoencode(model, folder, *paths):
    """Save each picture in `folder` after one trip, at its own size, and print its new path."""
    from diffusers import AutoencoderKL

    network = AutoencoderKL.from_pretrained(model).to(memory_format=torch.channels_last)

    def trip(path):
        pixels = np.asarray(Image.open(path).convert("RGB"))
        height, width = pixels.shape[:2]
        padded = np.pad(pixels, [(0, -height % 8), (0, -width % 8), (0, 0)], "edge")
        batch = torch.tensor(padded)[None].permute(0, 3, 1, 2) / 127.5 - 1
        back = network.decode(network.encode(batch).latent_dist.mode()).sample
        levels = (127.5 * (back[0].permute(1, 2, 0) + 1)).round().clamp(0, 255).byte().numpy()
        return Image.fromarray(levels[:height, :width])

    for path in map(Path, paths):
        if not (saved := Path(folder, path.name)).exists():
            trip(path).save(saved)
        print(saved, flush=True)


def shifts(*paths):
    """Print, for each pair, ResNet-18's shift with each of the usual ways to prepare a picture."""
    import timm
    from torchvision import transforms as T

    network = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    normalise = T.Compose([T.ToTensor(), T.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))])
    views = {
        "87.5%": [T.Resize(256), T.CenterCrop(224)],
        "95%": [T.Resize(235, T.InterpolationMode.BICUBIC), T.CenterCrop(224)],
        "100%": [T.Resize(224, T.InterpolationMode.BICUBIC), T.CenterCrop(224)],
        "squeezed": [T.Resize((224, 224))],
    }

    def answers(path):
        image = Image.open(path).convert("RGB")
        return network(torch.stack([normalise(T.Compose(view)(image)) for view in views.values()])).softmax(1)

    for original, marked in zip(paths[::2], paths[1::2], strict=True):
        moved = (answers(marked) - answers(original)).abs().sum(1)
        print(json.dumps(dict(zip(views, moved.tolist(), strict=True))), flush=True)


if __name__ == "__main__":
    {"autoencode": autoencode, "shifts": shifts}[sys.argv[1]](*sys.argv[2:])
