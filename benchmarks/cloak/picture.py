"""Draw docs/images/cloak.jpg from one work's folder, after benchmarks.cloak.judge.

python -m benchmarks.cloak.picture OUT/art-monet-06
"""

import sys
from pathlib import Path

from PIL import Image, ImageDraw

from benchmarks.cloak.judge import SQUARE, middle
from cloak.preprocess import trainer_view
from stitchmark.imagefile import read_pixels

GAP, CAPTION = 6, 24


def main(folder):
    pictures = {
        "Original": middle(trainer_view(read_pixels(folder / "original.jpg"))),
        "Cloaked": middle(trainer_view(read_pixels(folder / "normal.jpg"))),
        "Autoencoder's copy: original": read_pixels(folder / "sd-view.png"),
        "Autoencoder's copy: cloaked": read_pixels(folder / "sd-seen.png"),
        "Target": read_pixels(folder / "sd-target.png"),
    }
    sheet = Image.new("RGB", (len(pictures) * (SQUARE + GAP) - GAP, SQUARE + CAPTION), "white")
    for index, (caption, picture) in enumerate(pictures.items()):
        left = index * (SQUARE + GAP)
        sheet.paste(Image.fromarray(picture), (left, 0))
        ImageDraw.Draw(sheet).text((left + 2, SQUARE + 4), caption, "black", font_size=13)
    sheet.save(Path(__file__).parents[2] / "docs/images/cloak.jpg", quality=93, subsampling=0)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
