"""The images that the mark is measured on. The generator was neither trained nor tuned on any of them.

DATA holds `art/`, `illustrations/`, `imagenet/` and `photos/` (docs/benchmarks.md says where they are from).
WALLPAPERS is Debian's /usr/share/wallpapers, from `plasma-workspace-wallpapers`.
"""

from pathlib import Path

import PIL.Image

import ganmark
from stitchmark import Secret, edits
from stitchmark.imagefile import read_pixels
from stitchmark.pixels import flatten
from stitchmark.secret import SecretKey

PHOTOS = [
    "BytheWater",
    "ColorfulCups",
    "DarkestHour",
    "EveningGlow",
    "FallenLeaf",
    "Grey",
    "Kite",
    "OneStandsOut",
    "summer_1am",
]
CACHE = Path(__file__).parent / "cache"
MESSAGE = 0xC0FFEE42
_TUNING_ILLUSTRATIONS = ("elbre_hiking", "letta_character_1")


def secret(number):
    """Repeatable, and so of no use outside a benchmark."""
    return Secret((SecretKey(number.to_bytes(32)),))


def photos(wallpapers):
    return [next(Path(wallpapers, name).glob("contents/images/2560x1600.*")) for name in PHOTOS]


def small_photos(data):
    return sorted(Path(data).glob("photos/val_*.jpg"))


def paintings(data):
    return sorted(Path(data).glob("art/*/0[234].jpg"))


def illustrations(data):
    return [p for p in sorted(Path(data).glob("illustrations/*.png")) if p.stem not in _TUNING_ILLUSTRATIONS]


def imagenet(data):
    return [path for index, path in enumerate(sorted(Path(data, "imagenet").iterdir())) if index % 60]


def web_sized(path, longest=1024):
    pixels = flatten(read_pixels(path))
    return edits.fit(pixels, longest) if max(pixels.shape) > longest else pixels


def by_kind(data, wallpapers):
    return {"photos": photos(wallpapers), "paintings": paintings(data), "illustrations": illustrations(data)}


def with_small_photos(data, wallpapers):
    return {"small photos": small_photos(data)[2::4], **by_kind(data, wallpapers)}


def cached(folder, path, make):
    """A PNG of what `make` returns for the image at `path`. Delete CACHE after a change to the mark."""
    saved = CACHE / folder / f"{'-'.join(path.parts[-4:])}.png"
    if not saved.exists():
        saved.parent.mkdir(parents=True, exist_ok=True)
        PIL.Image.fromarray(make()).save(saved, compress_level=1)
    return saved


def marked_png(path):
    """The web-sized image with secret 1's default mark and a message."""
    return cached("marked", path, lambda: ganmark.mark(web_sized(path), secret(1), MESSAGE))


def marked(path):
    return read_pixels(marked_png(path))
