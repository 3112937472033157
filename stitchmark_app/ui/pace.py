"""How long a work will take, before any has been timed on this machine."""

import functools
import timeit

import numpy as np

import cloak
from stitchmark_app.ui.state import Choices, Work

_SIDE = 1024
# Time for a unit of `cost` over time for the product below, with the cloak and without. Both are rough.
_PRODUCTS_A_UNIT = {True: 350, False: 10}


def cost(work: Work, choices: Choices) -> float:
    width, height = work.size
    if choices.cloak:
        return sum(cloak.Settings(**choices.cloak_options).costs(width, height).values())
    return 1 + width * height / 1.5e6


def guessed_pace(choices: Choices) -> float:
    return _PRODUCTS_A_UNIT[choices.cloak] * _product_seconds()


@functools.cache
def _product_seconds() -> float:
    """The cloak's time goes into convolutions, which run about as fast as a product of matrices."""
    matrix = np.ones((_SIDE, _SIDE), np.float32)
    return min(timeit.repeat(lambda: matrix @ matrix, number=1, repeat=8))
