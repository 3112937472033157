"""The patterns of version 1 of the shield, which its licences still take off. Part of that stored format.

A class is a frequency, which a crop, a mirror or a change of sign leaves as it is. Red and green carry one of
JPEG's own waves, most of which even quality 10 keeps. Blue, which adds little to brightness, carries a finer
one: photos have almost no fine colour, so a network finds it before anything else.
"""

import hashlib
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import numpy as np

from stitchmark.secret import SecretKey

# (down, across), in half cycles per 8 cells.
_BRIGHT = np.array([(0, 3), (3, 0), (2, 2), (0, 4), (4, 0), (1, 3), (3, 1), (2, 3), (3, 2)])
_BLUE = np.array([(7, 0), (0, 7), (7, 7), (5, 0), (0, 5), (7, 4), (4, 7), (6, 2), (2, 6)])
_TILE = 16
# Trainers shrink large images, so the pattern grows with them: at most this many cells on the short side.
_CELLS = 64


def _words(key: SecretKey, purpose: str, count: int) -> np.ndarray:
    return np.frombuffer(hashlib.shake_256(key.derive(purpose)).digest(4 * count), "<u4")


def _plane(key: SecretKey, name: str, waves: np.ndarray, label: int, shape: tuple[int, int]) -> np.ndarray:
    """Classes 1 to 9 have one wave each. Later ones have four, in tiles."""
    down, across = np.ogrid[: shape[0], : shape[1]]
    if label <= len(waves):
        weave = np.full((2, 2), np.argsort(_words(key, name, len(waves)), kind="stable")[label - 1])
    else:
        weave = _words(key, f"{name}/{label}", 4).reshape(2, 2) % len(waves)
    turns = waves[weave[down // _TILE % 2, across // _TILE % 2]] * np.pi / 8
    return np.cos((down + 0.5) * turns[..., 0]) * np.cos((across + 0.5) * turns[..., 1]) > 0


@lru_cache(maxsize=1024)
def _cells(key: SecretKey, label: int, shape: tuple[int, int]) -> np.ndarray:
    if label:
        bright, blue = (_plane(key, *layer, label, shape) for layer in [("bright", _BRIGHT), ("blue", _BLUE)])
        return np.stack([bright, bright, blue], -1)
    # Class 0 gets broad patches, as any photo has. Clean images then look like class 0 to a trained model.
    starts = 4 + _words(key, "patches", 2) % 8
    down, across = ((np.arange(side) + start) // _TILE % 2 for side, start in zip(shape, starts, strict=True))
    return np.stack([down[:, None] == across] * 3, -1)


def folder_labels(folder: Path) -> Callable[[Path], int]:
    """A file's class as version 1 numbered it, when every folder counted and only `train` began splits."""
    splits = [folder / name for name in ("train", "test", "validation", "val")]
    roots = [root for root in splits if root.is_dir()] if splits[0].is_dir() else [folder]
    classes = [path for root in roots for path in root.iterdir() if path.is_dir() and path.name[0] != "."]
    names = sorted({path.name for path in classes})
    labels = {path: names.index(path.name) for path in classes}
    return lambda file: next((labels[parent] for parent in file.parents if parent in labels), -1)


def pattern(key: SecretKey, label: int, shape: tuple[int, int]) -> np.ndarray:
    """H×W×3, true where a value goes up. A grey image takes the first plane."""
    if min(shape) <= _CELLS:
        return _cells(key, label, shape)
    down, across = (np.arange(side) * _CELLS // min(shape) for side in shape)
    return _cells(key, label, (int(down[-1]) + 1, int(across[-1]) + 1))[down][:, across]
