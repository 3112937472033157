"""Which works the cloak is fitted and tuned on, and which it is measured on. No work is in both."""

from pathlib import Path

# The last three paintings are among the darkest in the collection.
MEASURED = (
    "art/cezanne/01.jpg",
    "art/hokusai/03.jpg",
    "art/kandinsky/01.jpg",
    "art/monet/04.jpg",
    "art/munch/09.jpg",
    "art/vermeer/01.jpg",
    "art/munch/03.jpg",
    "art/van_gogh/10.jpg",
    "art/vermeer/08.jpg",
    "illustrations/revoy_E06.png",
    "illustrations/elbre_welding.png",
    "illustrations/letta_character_40.png",
)


def tuning(data: Path) -> list[Path]:
    works = sorted([*data.glob("art/*/*.jpg"), *data.glob("illustrations/*.png")])
    return [path for path in works if path.relative_to(data).as_posix() not in MEASURED]
