"""The generator: shapes the keyed chips into a watermark that suits one picture."""

import io
import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from ganmark.backend import Array
from ganmark.bands import SPREAD, Pyramid
from stitchmark.atomic import write_file
from stitchmark.errors import InputError

_INPUTS, _WIDTH = 8, 10
# Kernels and biases of the three layers. The last has a gain for each band.
_SHAPES = [
    (3, 3, _INPUTS, _WIDTH),
    (_WIDTH,),
    (3, 3, _WIDTH, _WIDTH),
    (_WIDTH,),
    (1, 1, _WIDTH, len(SPREAD)),
    (len(SPREAD),),
]


@dataclass(frozen=True, eq=False)
class Generator:
    """A small convolutional network that looks at a picture and picks each band's strength at each place.

    The keyed chips are only multiplied by those strengths, so marks of different secrets have no part in
    common, and a reader needs none of these weights. Make one with `train_generator`.

    Attributes:
        weights: The kernel and the bias of each layer.
    """

    weights: list[Array]

    @classmethod
    def untrained(cls, seed: int = 0) -> Generator:
        """A generator to start training from. It gives every place the same gain.

        Args:
            seed: For the hidden layers' weights.

        Returns:
            The generator.
        """
        rng = np.random.default_rng(seed)
        spreads = (0.12, 0, 0.12, 0, 0, 0)
        return cls(
            [rng.normal(0, sd, sides).astype(np.float32) for sd, sides in zip(spreads, _SHAPES, strict=True)]
        )

    def write(self, path: str | os.PathLike[str]) -> None:
        """Save the weights as an .npz, which `read` loads.

        Args:
            path: A file that does not exist yet.
        """
        file = io.BytesIO()
        np.savez(file, *self.weights)
        write_file(path, file.getvalue())

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Generator:
        """Load a generator.

        Args:
            path: A file from `write`.

        Returns:
            The generator.

        Raises:
            InputError: The file holds something else, such as a generator for version 1 of the mark.
        """
        try:
            with np.load(path) as arrays:
                weights = [array.astype(np.float32) for array in arrays.values()]
        except (ValueError, TypeError, EOFError) as error:
            raise InputError(f"{path} does not hold a generator's weights.") from error
        if [array.shape for array in weights] != _SHAPES or not all(np.isfinite(a).all() for a in weights):
            raise InputError(
                f"{path} holds no generator for version 2 of the mark. Make one with `train_generator`."
            )
        return cls(weights)


def gains(generator: Generator, pyramid: Pyramid, limit: Array) -> Array:
    """By band in the last axis, at the coarsest scale, factors from e⁻² to e²."""
    xp, planes = pyramid.xp, pyramid.planes

    def activity(scale: int, *channels: Array) -> Array:
        return xp.log(xp.pool(sum(abs(plane - xp.box(plane, 3)) for plane in channels), 4 // scale) + 0.3)

    colour = xp.log(abs(planes[3]) + abs(planes[4]) + 4) - 2.5
    seen = [pyramid.luma[4] / 64 - 2, colour, activity(2, *planes[1:3]), activity(4, *planes[3:])]
    seen += [activity(scale, pyramid.luma[scale]) for scale in (1, 2)]
    values = xp.stack([*seen, 2 * xp.log(xp.pool(limit, 4) + 0.4), activity(4, pyramid.luma[4])], 2)
    for layer in (0, 2):
        values = xp.convolve(values, generator.weights[layer]) + generator.weights[layer + 1]
        values = xp.maximum(values, 0.2 * values)
    return xp.exp(2 * xp.tanh(xp.convolve(values, generator.weights[4]) + generator.weights[5]))


@cache
def shipped_generator() -> Generator:
    return Generator.read(Path(__file__).with_name("generator.npz"))
