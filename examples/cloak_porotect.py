"""The style cloak as Porotect (POSCO AI & Big Data Academy, 2023) describes it, beside our default.

    python examples/cloak_porotect.py --image painting.jpg

Porotect style-transfers a work, then has Adam move its VGG feature maps to that target while LPIPS keeps the
change faint. Our default aims at Stable Diffusion's and SDXL's encoders too. Each is judged on all three.
"""

from pathlib import Path

from absl import app, flags
from PIL import Image

import cloak
import stitchmark
from cloak.preprocess import trainer_view
from stitchmark.imagefile import read_pixels

SAMPLE = stitchmark.sample_path().with_name("coffee.jpg")
IMAGE = flags.DEFINE_string("image", str(SAMPLE), "The artwork. By default a bundled photo.")
SIDE = flags.DEFINE_integer(
    "side", 128, "The short side at which Stable Diffusion sees it. Trainers use 512."
)
OUT = flags.DEFINE_string("out", "stitchmark-example/cloak", "The folder for the pictures.")
# Porotect's own target, Picasso's Weeping Woman, is under copyright. It names Van Gogh as another.
STYLE = "starry-night"
LOSSES = {"porotect": ["vgg"], "default": ["sd", "sdxl", "vgg"]}


def run():
    work, out = trainer_view(read_pixels(IMAGE.value), 2 * SIDE.value), Path(OUT.value)
    out.mkdir(parents=True, exist_ok=True)
    print("loss      LPIPS  effect on VGG (noise)  on Stable Diffusion    on SDXL")
    for name, encoders in LOSSES.items():
        result = cloak.apply(work, STYLE, encoders=encoders, side=SIDE.value)
        on_vgg = cloak.measure(work, result.image, STYLE, judge="vgg", side=SIDE.value)
        effects = (f"{e.effect:.1%} ({e.noise_effect:.1%})" for e in (on_vgg, *result.effects.values()))
        print(f"{name:9} {result.lpips:.3f} ", *(f"{effect:22}" for effect in effects))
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
