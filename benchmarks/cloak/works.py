"""Which works the cloak is fitted on, tuned on and measured on. No measured work is in another set.

WALLPAPERS is Debian's /usr/share/wallpapers, from `plasma-workspace-wallpapers`.
"""

from pathlib import Path

MEASURED = (
    "art/munch/01.jpg",
    "illustrations/elbre_welding.png",
    "art/vermeer/05.jpg",
    "art/cezanne/10.jpg",
    "art/van_gogh/14.jpg",
    "art/monet/06.jpg",
    "art/kandinsky/04.jpg",
    "illustrations/letta_character_40.png",
    "illustrations/revoy_E06.png",
    "art/van_gogh/10.jpg",
    "art/hokusai/09.jpg",
    "art/monet/15.jpg",
)
MEASURED_WALLPAPER = "EveningGlow"  # The speed benchmarks use it.
TUNING = (
    "art/cezanne/01.jpg",
    "art/monet/04.jpg",
    "art/vermeer/01.jpg",
    "art/munch/09.jpg",
    "art/kandinsky/01.jpg",
    "art/munch/03.jpg",
)


def largest(wallpaper: Path) -> Path:
    return max(wallpaper.glob("contents/images/*"), key=lambda path: int(path.stem.split("x")[0]))


def fitting(data: Path, wallpapers: Path) -> dict[str, list[Path]]:
    def of(pattern: str) -> list[Path]:
        found = sorted(data.glob(pattern))
        return [path for path in found if path.relative_to(data).as_posix() not in MEASURED + TUNING]

    return {
        "painting": of("art/*/*.jpg"),
        "drawing": of("illustrations/*.png"),
        "photo": of("photos/*"),
        "wallpaper": [
            largest(each) for each in sorted(wallpapers.iterdir()) if each.name != MEASURED_WALLPAPER
        ],
    }
