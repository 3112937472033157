"""The style cloak as Porotect (POSCO AI & Big Data Academy, 2023) describes it, beside our default.

    python examples/cloak_porotect.py --image painting.jpg

Porotect style-transfers a work, then has Adam move its VGG feature maps to that target while LPIPS keeps the
change faint. Our default adds Stable Diffusion's encoder to the loss. Each cloak is judged on both networks.
"""

from pathlib import Path

import keras
from absl import app, flags
from PIL import Image

import cloak
import stitchmark
from cloak.preprocess import trainer_view
from stitchmark.imagefile import read_pixels

SAMPLE = stitchmark.sample_path().with_name("coffee.jpg")
IMAGE = flags.DEFINE_string("image", str(SAMPLE), "The artwork. By default a bundled photo.")
SIDE = flags.DEFINE_integer("side", 256, "The short side that the work is shrunk to. Trainers use 512.")
OUT = flags.DEFINE_string("out", "stitchmark-example/cloak", "The folder for the pictures.")
# Porotect's own target, Picasso's Weeping Woman, is under copyright. It names Van Gogh as another.
STYLE = "starry-night"
LOSSES = {"porotect": ["vgg"], "default": ["sd", "vgg"]}


def run():
    keras.utils.set_random_seed(0)
    work, out = trainer_view(read_pixels(IMAGE.value), SIDE.value), Path(OUT.value)
    out.mkdir(parents=True, exist_ok=True)
    print("loss      LPIPS  effect on VGG (noise)  on Stable Diffusion (noise)")
    for name, encoders in LOSSES.items():
        result = cloak.apply(work, STYLE, encoders=encoders, side=SIDE.value)
        on_vgg = cloak.measure(work, result.image, STYLE, judge="vgg", side=SIDE.value)
        effects = (f"{found.effect:.1%} ({found.noise_effect:.1%})" for found in (on_vgg, result))
        print(f"{name:9} {result.lpips:.3f}  {next(effects):22} {next(effects)}")
        Image.fromarray(result.image).save(out / f"{name}.png")
    Image.fromarray(result.target).save(out / "target.png")
    print(f"The feature network was {result.features}. Both cloaks and their target are in {out}.")
    print("Porotect publishes no effect, only a difference in similarity of 0.004 from Glaze.")


def main(argv):
    if argv[1:]:
        raise app.UsageError(f"Unexpected arguments: {argv[1:]}")
    try:
        run()
    except (stitchmark.StitchmarkError, OSError) as error:
        raise app.UsageError(str(error), exitcode=2) from error


if __name__ == "__main__":
    app.run(main)
