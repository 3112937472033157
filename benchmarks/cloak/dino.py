"""Does DINOv2, which is in no loss, see each autoencoder's copy move towards the target?

    .venv-peers/bin/python -m benchmarks.cloak.dino OUT      # after benchmarks.cloak.judge

It adds to each record the gain in cosine similarity over the original's copy: the cloak's, and equal noise's.
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from transformers import Dinov2Model

MEAN, STD = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])


@torch.no_grad()
def main(out):
    model = Dinov2Model.from_pretrained("facebook/dinov2-small").eval()

    def embedding(path):
        pixels = torch.tensor((np.float32(Image.open(path).resize((224, 224))) / 255 - MEAN) / STD).permute(
            2, 0, 1
        )[None]
        return torch.nn.functional.normalize(model(pixels).pooler_output)[0]

    for path in sorted(copy.with_name("normal.json") for copy in Path(out).glob("*/sdxl-target.png")):
        record = json.loads(path.read_text())
        for family in ("sd", "sdxl"):
            names = "target", "view", "seen", "noisy"
            target, view, seen, noisy = (embedding(path.with_name(f"{family}-{name}.png")) for name in names)
            gains = {"dino": float((seen - view) @ target), "noise dino": float((noisy - view) @ target)}
            record["effects"][family] |= gains
        path.write_text(json.dumps(record))


if __name__ == "__main__":
    main(sys.argv[1])
