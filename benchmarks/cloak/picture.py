"""Draw docs/images/cloak.jpg from one work's folder of cloak_effect.py.

python -m benchmarks.cloak.picture OUT/normal-512/art-monet-04
"""

import sys
from pathlib import Path

from PIL import Image, ImageDraw, ImageOps

SIDE, GAP, CAPTION = 248, 6, 24
PANELS = {
    "original.*": "Original",
    "cloaked.*": "Cloaked",
    "view-trip.png": "Autoencoder's copy: original",
    "seen-trip.png": "Autoencoder's copy: cloaked",
}


def main(folder):
    sheet = Image.new("RGB", (len(PANELS) * (SIDE + GAP) - GAP, SIDE + CAPTION), "white")
    for index, (pattern, caption) in enumerate(PANELS.items()):
        left = index * (SIDE + GAP)
        sheet.paste(ImageOps.fit(Image.open(next(folder.glob(pattern))), (SIDE, SIDE)), (left, 0))
        ImageDraw.Draw(sheet).text((left + 2, SIDE + 4), caption, "black", font_size=14)
    sheet.save(Path(__file__).parents[2] / "docs/images/cloak.jpg", quality=93, subsampling=0)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
