"""Target styles: the bundled ones, a user's own, and which lies furthest from an artist's."""

import functools
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from importlib import resources

import numpy as np
from keras import ops

from cloak.networks.features import FeatureNetwork, feature_network, moments
from cloak.preprocess import scaled, to_unit
from cloak.styles import generated
from stitchmark import pixels
from stitchmark.errors import InputError
from stitchmark.imagefile import read_pixels
from stitchmark.networks.once import once

CUSTOM = "custom"
_COMPARED_SIDE = 192

_BUNDLED: dict[str, Callable[[], np.ndarray]] = {
    "starry-night": lambda: read_pixels(resources.files(__name__).joinpath("starry-night.jpg").read_bytes()),
    "facets": generated.facets,
    "dots": generated.dots,
    "woodcut": generated.woodcut,
}
STYLES = tuple(_BUNDLED)

type StyleSource = Style | str | pixels.Image


@dataclass(frozen=True, eq=False)
class Style:
    """`name` is one of `STYLES`, or "custom". `pixels` is a uint8 RGB square."""

    name: str
    pixels: np.ndarray = field(repr=False)

    @classmethod
    def of(cls, source: StyleSource) -> Style:
        """Make a style.

        Args:
            source: A name from `STYLES`, or any image, of which the middle square is used.

        Returns:
            The style.

        Raises:
            InputError: The name is unknown, or the image is one flat colour.

        Example:
            >>> cloak.Style.of("woodcut").pixels.shape
            (512, 512, 3)
        """
        if isinstance(source, Style):
            return source
        if isinstance(source, str):
            return _bundled(source)
        square = middle_square(source, generated.SIDE)
        if square.std((0, 1)).max() < 2:
            raise InputError("A style needs some brushwork, but this image is one flat colour. Take another.")
        return cls(CUSTOM, square)


@functools.cache
def _bundled(name: str) -> Style:
    if name not in _BUNDLED:
        raise InputError(f"A style is an image or one of {', '.join(STYLES)}, but got {name!r}.")
    return Style(name, middle_square(_BUNDLED[name](), generated.SIDE))


def middle_square(image: pixels.Image, side: int) -> np.ndarray:
    array = pixels.as_array(image)
    short = min(array.shape[:2])
    top, left = ((length - short) // 2 for length in array.shape[:2])
    return scaled(pixels.flatten(np.ascontiguousarray(array[top : top + short, left : left + short])), side)


def _signature(image: pixels.Image, network: FeatureNetwork) -> np.ndarray:
    """Each layer's covariance at unit length, so that contrast alone does not count as style."""
    maps = network(to_unit(middle_square(image, _COMPARED_SIDE))[None])
    spreads = (ops.convert_to_numpy(spread).ravel() for _, spread in moments(maps).values())
    return np.concatenate([spread / (np.linalg.norm(spread) + 1e-6) for spread in spreads])


@once
def _bundled_signatures(network: FeatureNetwork) -> np.ndarray:
    return np.stack([_signature(_bundled(name).pixels, network) for name in STYLES])


def choose_style(works: Iterable[pixels.Image], vgg19: str | os.PathLike[str] | None = None) -> Style:
    """Find the bundled style that is least like an artist's own.

    Args:
        works: Images of theirs. One is enough.
        vgg19: As in `Settings`.

    Returns:
        The style that is furthest from the nearest of `works`.

    Raises:
        InputError: There are no works.
    """
    network = feature_network(vgg19)
    likeness = [_bundled_signatures(network) @ _signature(work, network) for work in works]
    if not likeness:
        raise InputError("Choosing a style needs at least one readable artwork, but got none.")
    return _bundled(STYLES[np.argmin(np.max(likeness, 0))])
