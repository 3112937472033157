"""Choose the shield for a data set, and find again which shield a data set has."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import batched

import cv2
import numpy as np
from scipy import fft

from ganmark.shielding import textures
from ganmark.shielding.levels import cells_of, pattern_level, require_usable, restored
from ganmark.shielding.licence import NO_DECOY, TAGS, Licence, tagged_key
from stitchmark.data import Example, Source, layout_of, singles
from stitchmark.errors import InputError
from stitchmark.secret import Secret, SecretKey, require_secret

# A network learns coarse waves in time if a class has so many images for each unit of their own power there.
_AMPLE, _FEWEST = 3.0, 2000
_SURVEYED_IMAGES, _THUMBNAIL = 100, (8, 8)
_SAMPLED_CLASSES, _SAMPLED_IMAGES = 4, 16
_FFT_SIZE, _MOST_TRIES = 256, 512


def _coarse_power(grey: np.ndarray) -> float:
    """The picture's own mean square in JPEG's coefficients that the coarse waves take."""
    side = textures.BLOCK
    grey = grey[: grey.shape[0] // side * side, : grey.shape[1] // side * side]
    blocks = fft.dctn(grey.reshape(len(grey) // side, side, -1, side), axes=(1, 3), norm="ortho")
    return float(np.square(blocks[:, textures.COARSE[:, 0], :, textures.COARSE[:, 1]]).mean())


class _Survey:
    """What the choice of a shield rests on: the size of each class, and the look of its first images."""

    def __init__(self) -> None:
        self.sizes = Counter[int]()
        self._thumbnails: defaultdict[int, list[np.ndarray]] = defaultdict(list)
        self._powers: list[float] = []
        self._has_colour = False

    def add(self, example: Example) -> None:
        self.sizes[example.label] += 1
        if self.sizes[example.label] <= _SURVEYED_IMAGES:
            cells = cells_of(example.pixels)
            self._has_colour |= cells.shape[2] == 3
            grey = cells.mean(2)
            self._thumbnails[example.label].append(cv2.resize(grey, _THUMBNAIL, interpolation=cv2.INTER_AREA))
            self._powers.append(_coarse_power(grey))

    @property
    def affords_coarse(self) -> bool:
        needed = max(_AMPLE * float(np.mean(self._powers)), _FEWEST)
        return self._has_colour and self.sizes.total() / len(self.sizes) >= needed

    @property
    def central_class(self) -> int:
        """The one most like the others, which a network can hardly tell but by its lack of a pattern."""
        labels = sorted(self._thumbnails)
        means = np.array([np.mean(self._thumbnails[label], 0) for label in labels])
        return labels[np.square(means - means.mean(0)).sum((1, 2)).round(3).argmin()]


def licence_for(source: Source, secret: Secret) -> Licence:
    """Choose the shield for this data. The same data and secret always give the same licence.

    Args:
        source: The data before shielding: any labelled source of `stitchmark.load`.
        secret: The owner's secret.

    Returns:
        The licence, with which `shield` and `write_shielded` put the shield on. `unshield` takes it off, and
        also a shield that this secret put on the same data before a rotation or with an earlier release.

    Raises:
        InputError: Labels are missing, there is only one class, or an image is under 16 px.
    """
    keys, layout = require_secret(secret).keys, layout_of(source)
    layout.require_classes(every_split=True)
    digest, survey = hashlib.sha256(), _Survey()
    for order, split in enumerate(layout.splits):
        for example in singles(source, split):
            require_usable(example)
            digest.update(repr((example.pixels.shape, example.label)).encode())
            digest.update(example.pixels.tobytes())
            if order == 0:
                survey.add(example)
    if len(survey.sizes) < 2:
        raise InputError(f"{layout.name} needs two classes or more, but has only one to train on.")
    coarse, decoy = survey.affords_coarse, survey.central_class
    tags = [int.from_bytes(key.derive(f"shield/2/tag/{digest.hexdigest()}")) % TAGS for key in keys]
    licences = [Licence(SecretKey(key.derive(f"shield/1/{digest.hexdigest()}")), version=1) for key in keys]
    licences += [Licence(tagged_key(*pair), coarse, decoy) for pair in zip(keys, tags, strict=True)]
    return replace(licences[-1], earlier=tuple(licences[:-1]))


def _sample(examples: Iterable[Example]) -> list[list[Example]]:
    """The first few images of each of the lowest few classes."""
    classes: defaultdict[int, list[Example]] = defaultdict(list)
    for example in examples:
        require_usable(example)
        if len(classes[example.label]) < _SAMPLED_IMAGES:
            classes[example.label].append(example)
        if len(classes) > _SAMPLED_CLASSES:
            del classes[max(classes)]
    return [classes[label] for label in sorted(classes)]


def _closest(licences: Iterable[Licence], examples: Sequence[Example]) -> Licence:
    return max(licences, key=lambda licence: sum(pattern_level(example, licence) for example in examples))


def _opens(licence: Licence, examples: Iterable[Example]) -> bool:
    return all(restored(example, licence) is not None for example in examples)


def _likeliest_first(keys: list[SecretKey], classes: list[list[Example]]) -> list[SecretKey]:
    """By how strong each class's images are at the fine frequencies that a key would give it."""
    scores = np.zeros(len(keys))
    for examples in classes:
        cells = [cells_of(example.pixels)[..., [0, -1]].astype(np.float32) for example in examples]
        spectra = np.sum([abs(fft.fft2(c - c.mean((0, 1)), [_FFT_SIZE] * 2, (0, 1))) for c in cells], 0)
        fine = textures.waves([key.material for key in keys], examples[0].label)[:, 1:]
        down, across = np.rint(fine.T * _FFT_SIZE / textures.TURN).astype(int)
        scores += sum(spectra[down, slant * across, [[0], [1]]].sum(0) for slant in (1, -1))
    return [keys[index] for index in np.argsort(-scores)[:_MOST_TRIES]]


def _with_decoy(licence: Licence, examples: Iterable[Example]) -> Licence:
    """The decoy is the class whose first images mostly lack the pattern."""
    seen, lacking = Counter[int](), Counter[int]()
    for example in examples:
        if seen[example.label] < _SAMPLED_IMAGES:
            seen[example.label] += 1
            lacking[example.label] += restored(example, licence) is None
    bare = (label for label in seen if 2 * lacking[label] > seen[label])
    return replace(licence, decoy=next(bare, NO_DECOY))


def recover_licence(source: Source, secret: Secret) -> Licence:
    """Find the licence of shielded data, with the secret alone. It takes a few seconds for each key.

    Args:
        source: The shielded data, or a part of it that is not all of the decoy class.
        secret: The secret that shielded it, before or after rotations.

    Returns:
        A licence that opens this data.

    Raises:
        InputError: No key of the secret made this shield.
    """
    require_secret(secret)
    classes = _sample(singles(source))
    firsts = [example for examples in classes for example in examples[:2]]
    for key in reversed(secret.keys):
        likely = _likeliest_first([tagged_key(key, tag) for tag in range(TAGS)], classes)
        for keys in batched(likely, 32, strict=False):
            licence = _closest((Licence(key, coarse) for key in keys for coarse in (False, True)), firsts)
            if sum(_opens(licence, examples) for examples in classes) >= max(1, len(classes) - 1):
                return _with_decoy(licence, singles(source))
    raise InputError(
        "This data has no shield that this secret made, or its images, sizes or class numbers have changed. "
        "A version 1 shield needs its licence, which `ganmark.licence_for` gives for the clean data."
    )


def fitting_licence(source: Source, given: Licence | Secret | None) -> Licence:
    """The licence for shielded data: the one given, one of its earlier ones, or one that a secret made."""
    if isinstance(given, Secret):
        return recover_licence(source, given)
    if not isinstance(given, Licence):
        raise InputError(f"`licence` must be a ganmark.Licence or a Secret, but is a {type(given).__name__}.")
    if not given.earlier:
        return given
    sample = [example for examples in _sample(singles(source)) for example in examples]
    licences = [given, *given.earlier]
    return _closest([licence for licence in licences if _opens(licence, sample)] or [given], sample)
