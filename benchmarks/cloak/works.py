"""Which works the cloak is fitted and tuned on, and which it is measured on. No work is in both."""

from pathlib import Path

MEASURED = (
    "art/cezanne/01.jpg",
    "illustrations/elbre_welding.png",
    "art/monet/04.jpg",
    "illustrations/revoy_E06.png",
    "art/vermeer/01.jpg",
    "illustrations/letta_character_40.png",
    "art/munch/09.jpg",
    "art/kandinsky/01.jpg",
)


def tuning(data: Path) -> list[Path]:
    works = sorted([*data.glob("art/*/*.jpg"), *data.glob("illustrations/*.png")])
    return [path for path in works if path.relative_to(data).as_posix() not in MEASURED]
