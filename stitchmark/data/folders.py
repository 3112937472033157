"""A folder of images as a data set: which folders are splits, and which are classes."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from stitchmark.data.layout import UNLABELLED, Layout, Split, find_split, in_order, role_of
from stitchmark.data.walk import children, folded, is_image, walk
from stitchmark.errors import InputError
from stitchmark.imagefile import read_pixels


@dataclass(frozen=True)
class _Level:
    """What lies in one folder: an image, if there is any, and the folders that could be splits or classes."""

    path: Path
    image: Path | None
    folders: list[Path]

    @classmethod
    def of(cls, path: Path) -> _Level:
        image, folders = None, []
        for child in children(path):
            if not child.is_dir():
                image = image or (child if is_image(child) else None)
            # An empty folder is a class that has no images yet. One full of other files is none.
            elif child.resolve() != path.resolve() and (_has_images(child) or not any(walk(child))):
                folders.append(child)
        return cls(path, image, folders)

    @property
    def only_folder(self) -> Path | None:
        return self.folders[0] if len(self.folders) == 1 and not self.image else None


def _has_images(folder: Path) -> bool:
    return any(map(is_image, walk(folder)))


class ImageFolder:
    """Classes are numbered in the sorted order of their folders, as Keras does.

    They are gathered from every split, so that a class missing from one does not renumber the rest.
    """

    def __init__(self, path: Path) -> None:
        if not _has_images(path):
            raise InputError(f"{path} holds no images.")
        self.path, self._splits = path, _splits(_unwrapped(_Level.of(path)))
        first, *others = self._splits
        known = {folded(folder.name): folder.name for folder in self._splits[first].folders}
        self._unlabelled = {name: _why_unlabelled(self._splits[name], known) for name in self._splits}
        labelled = [name for name in others if not self._unlabelled[name]]
        names = {folder.name for folder in self._splits[first].folders if not self._unlabelled[first]}
        # One class may be `Cat` in one split and `cat` in the next.
        spelling = {
            folder: folder.name if folder.name in names else known.get(folded(folder.name), folder.name)
            for name in ([] if self._unlabelled[first] else [first]) + labelled
            for folder in self._splits[name].folders
        }
        self.classes = tuple(sorted(set(spelling.values())))
        numbers = {name: number for number, name in enumerate(self.classes)}
        self.labels = {folder: numbers[name] for folder, name in spelling.items()}

    def images(self, split: str) -> Iterator[tuple[Path, int]]:
        """A split's files with their labels."""
        name = find_split(split, self._splits, self.path)
        level = self._splits[name]
        for folder in [level.path] if self._unlabelled[name] else level.folders:
            for file in filter(is_image, walk(folder, lambda inner: inner.resolve() == level.path.resolve())):
                yield file, self.labels.get(folder, UNLABELLED)

    def layout(self) -> Layout:
        splits = {}
        for name, cause in self._unlabelled.items():
            labels = [label for _, label in self.images(name)]
            splits[name] = Split(len(labels), frozenset(labels), cause)
        roots = {level.path for level in self._splits.values()}
        others = (file for file in walk(self.path) if not is_image(file) or roots.isdisjoint(file.parents))
        extras = tuple(file.relative_to(self.path).as_posix() for file in others)
        return Layout(str(self.path), splits, self.classes, extras, self.path)


def _unwrapped(level: _Level) -> _Level:
    """An unpacked archive often has its data set one folder further down."""
    while (only := level.only_folder) and not role_of(only.name) and not (inner := _Level.of(only)).image:
        level = inner
    return level


def _splits(top: _Level) -> dict[str, _Level]:
    filled = {folder.name: folder for folder in top.folders if _has_images(folder)}
    roles = {name: role for name in filled if (role := role_of(name))}
    training = [_Level.of(filled[name]) for name, role in roles.items() if role == "train"]
    # `train` is also a vehicle. Beside `bus` it is a class, unless it holds classes itself.
    holds_classes = any(
        not level.image and (len(roles) > 1 or level.path.name.lower() in ("train", "training"))
        for level in training
    )
    if not (holds_classes or (roles and len(roles) == len(filled) and (training or not top.image))):
        return {"train": top}
    splits = {}
    for name in in_order(filled):
        level = _Level.of(filled[name])
        doubled = level.only_folder and folded(level.only_folder.name) == folded(name)  # seg_train/seg_train
        splits[name] = _Level.of(level.folders[0]) if doubled else level
    if len(roles) == 1:
        _refuse_doubtful(top.path, splits)
    return splits


def _refuse_doubtful(path: Path, splits: dict[str, _Level]) -> None:
    (first, training), *others = splits.items()
    classes = {folded(folder.name) for folder in training.folders}
    for name, level in others:
        if not level.image and classes.isdisjoint(folded(folder.name) for folder in level.folders):
            raise InputError(
                f"In {path}, {first} and {name} could be splits or classes: both hold folders, but of "
                f"other names. If {first} is a split, name it as the source. If it is a class, rename it."
            )


def _why_unlabelled(level: _Level, known: dict[str, str]) -> str:
    if level.image and any(map(_has_images, level.folders)):
        return f"{level.image} lies beside the class folders, and belongs in one of them"
    if level.image:
        return f"{level.path} has no class folders"
    if (only := level.only_folder) and folded(only.name) not in known:  # test/unknown, val/images
        return f"{only} is none of the training classes"
    return ""


def list_images(folder: Path, split: str) -> tuple[list[Path], list[int]]:
    """A split's files, and their labels."""
    files, labels = zip(*ImageFolder(folder).images(split), strict=True)
    return list(files), list(labels)


def read_named(file: Path) -> np.ndarray:
    """The file's pixels, or an error that says which of the many files is at fault."""
    try:
        return read_pixels(file)
    except InputError as error:
        raise InputError(f"{file}: {error}") from None


def fit_pixels(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Scale and centre-crop to (height, width), without squashing."""
    if pixels.shape[:2] == size:
        return pixels
    return np.asarray(ImageOps.fit(Image.fromarray(pixels), size[::-1]))
