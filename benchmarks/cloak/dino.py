"""Does DINOv2, which is in no loss, see the autoencoder's copy move towards the target?

    .venv-peers/bin/python -m benchmarks.cloak.dino OUT      # the folder that cloak_effect.py wrote

Prints the gain in cosine similarity over the original's copy, for the cloak's copy and for equal noise's.
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from transformers import Dinov2Model

MEAN, STD = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])


@torch.no_grad()
def main(out):
    model = Dinov2Model.from_pretrained("facebook/dinov2-small").eval()

    def embedding(path, side):
        picture = Image.open(path)
        across, down = ((length - side) // 2 for length in picture.size)
        middle = ImageOps.fit(picture.crop((across, down, across + side, down + side)), (224, 224))
        pixels = torch.tensor((np.float32(middle) / 255 - MEAN) / STD).permute(2, 0, 1)[None]
        return torch.nn.functional.normalize(model(pixels).pooler_output)[0]

    for record in sorted(Path(out).glob("normal-*/*/figures.json")):
        side = min(Image.open(record.parent / "view-trip.png").size)
        found = {path.stem: embedding(path, side) for path in record.parent.glob("*-trip.png")}
        gains = {}
        for goal in ("target", "style"):
            towards = embedding(record.parent / f"{goal}.png", side)
            for name, copy in {"cloak": "seen-trip", "noise": "noisy-trip"}.items():
                gains[f"{name}_to_{goal}"] = round(float((found[copy] - found["view-trip"]) @ towards), 4)
        print(record.parent.relative_to(out), json.dumps(gains))


if __name__ == "__main__":
    main(sys.argv[1])
