"""A first guess at this machine's speed, for the time that is shown before anything was protected."""

import functools
import timeit

import numpy as np

_SIDE = 1024
# On the machine of docs/protect.md: time for a unit of `Settings.costs`, over time for the product below.
_PRODUCTS_A_UNIT = 210


@functools.cache
def guessed_pace() -> float:
    """The cloak's time goes into convolutions, which run about as fast as a product of matrices."""
    matrix = np.ones((_SIDE, _SIDE), np.float32)
    return _PRODUCTS_A_UNIT * min(timeit.repeat(lambda: matrix @ matrix, number=1, repeat=8))
