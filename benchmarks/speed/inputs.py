"""The files that the timings work on, cut from one large photo."""

from PIL import Image, ImageOps

from benchmarks import held_out

SIZES = {"small.png": (768, 512), "small.jpg": (768, 512), "large.jpg": (4000, 3000)}


def prepare(folder, photo):
    with Image.open(photo) as whole:
        for name, size in SIZES.items():
            ImageOps.fit(whole.convert("RGB"), size).save(folder / name, quality=92)
    held_out.secret(1).save(folder / "secret")
