"""What a data set holds: its splits and classes, whatever they are called."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from stitchmark.errors import InputError

UNLABELLED = -1

_ROLES = {"train": "train|training", "test": "test|testing", "validation": "val|valid|validation|dev|eval"}
_NAMES_SHOWN = 20


class MissingSplitError(InputError):
    """The source has no split of that name."""


def role_of(name: str) -> str | None:
    """`train`, `test` or `validation`, for a name such as `Train`, `seg_test`, `val2017` or `trainset`."""
    for role, words in _ROLES.items():
        if re.fullmatch(rf"(.+[-_ ])?({words})([-_ ]?(set|data|images|\d+))?", name, re.IGNORECASE):
            return role
    return None


def in_order(splits: Iterable[str]) -> list[str]:
    """Training, test and validation splits, and then any others."""
    return sorted(splits, key=lambda name: ([*_ROLES, None].index(role_of(name)), name))


def find_split(wanted: str, splits: Collection[str], source: object) -> str:
    """The one of `splits` that is `wanted`, in any spelling."""
    if wanted in splits:
        return wanted
    role = role_of(wanted) if re.fullmatch("|".join(_ROLES.values()), wanted, re.IGNORECASE) else None
    match [name for name in splits if role and role_of(name) == role]:
        case [name]:
            return name
        case []:
            raise MissingSplitError(f"{source} has no {wanted!r} split. It has: {', '.join(splits)}.")
        case several:
            raise InputError(f"{source} has several {role} splits: {', '.join(several)}. Merge them.")


@dataclass(frozen=True)
class Split:
    """One split of a data set. What only a full pass over a stream could tell is None.

    Attributes:
        size: The number of images.
        labels: The classes that have images here.
        unlabelled: Why the images have no labels, or "" if they have.
    """

    size: int | None
    labels: frozenset[int] | None = None
    unlabelled: str = ""


@dataclass(frozen=True)
class Layout:
    """What was found in a data set. `str` of it says so in a few lines.

    Attributes:
        name: The source, for messages.
        splits: Each split under its stored name, the training split first.
        classes: The classes' names, in the order of their labels.
        extras: The other arrays of an .npz, or a folder's files that are in no split.
        path: The folder or the .npz, if the source is one.
    """

    name: str
    splits: Mapping[str, Split]
    classes: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()
    path: Path | None = None

    @property
    def folder(self) -> Path | None:
        """`path`, if that is a folder."""
        return self.path if self.path and self.path.is_dir() else None

    def require_classes(self, every_split: bool = False) -> None:
        """Refuse data that no classifier could learn from.

        Args:
            every_split: Ask for labels in all splits, and not only in the training split.

        Raises:
            InputError: Labels are missing, or all training images are in one class.
        """
        training = find_split("train", self.splits, self.name)
        for name in self.splits if every_split else [training]:
            if cause := self.splits[name].unlabelled:
                raise InputError(f"{self.name} has no labels for its {name} split: {cause}.")
        if (labels := self.splits[training].labels) is not None and len(labels) == 1:
            only = self.classes[min(labels)] if self.classes else min(labels)
            raise InputError(f"{self.name} needs two classes or more, but has only one to train on: {only}.")

    def summary(self) -> dict[str, object]:
        """Give the findings for JSON.

        Returns:
            `splits`, with each one's size, and `classes`.
        """
        return {"splits": {name: split.size for name, split in self.splits.items()}, "classes": self.classes}

    def __str__(self) -> str:
        def told(name: str, split: Split) -> str:
            size = "streamed" if split.size is None else f"{split.size:,} image{'s' * (split.size != 1)}"
            return f"{name} ({size}{split.unlabelled and f' without labels: {split.unlabelled}'})"

        lines = [f"Splits of {self.name}: {', '.join(told(*item) for item in self.splits.items())}."]
        if self.classes:
            named = (name if name == str(n) else f"{n} {name}" for n, name in enumerate(self.classes))
            lines.append(f"Classes ({len(self.classes)}): {shortened(list(named))}.")
        if self.extras:
            lines.append(f"In no split: {shortened(self.extras)}.")
        return "\n".join(lines)


def shortened(names: Collection[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(list(names)[:_NAMES_SHOWN]) + more
