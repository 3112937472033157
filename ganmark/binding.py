"""The rule that ties each cell of the mark to the picture under it. Part of the format.

In each band, a cell carries the mark at a phase that is a secret linear function of the shapes in and around
it. The reader computes that phase from the suspect. Two pictures whose shapes there are a distance d apart
agree in phase by exp(-d²/2) on average, so a copy keeps nearly all of its mark, and another picture none.

Shapes can be lifted off their colours and blended into another picture, so the lattices' phases depend on the
cell's tones too.
"""

import numpy as np

from ganmark.backend import Array, Backend

# A cell's shape is a square of this many samples, 4 chips apart, and one more number for its contrast.
_SAMPLES = 4
FEATURES = _SAMPLES**2 + 1
# The length of a shape, and the distance between contrasts that differ by a factor of e.
_SHAPE_LENGTH, _CONTRAST_DISTANCE = 2.8, 1.0
# In grey levels. Fainter shapes, which compression would change, all get about the same phase.
_FLOOR = 1.5
# Nor do they count as evidence: one sky is like another, and a forger could paint them in unseen.
_INVISIBLE, _VISIBLE = 1.0, 2.5
# By lattice, the distance that one level of brightness, blue difference and red difference makes. The coarser
# one is blind to colour, so that a grey copy keeps it.
TONE_DISTANCES = np.array([[1 / 10, 1 / 8, 1 / 8], [1 / 10, 0, 0]], np.float32)


def shapes_of(coarse_luma: Array, xp: Backend) -> tuple[Array, Array]:
    """By cell: `FEATURES` numbers that describe the picture there, and its contrast in grey levels."""
    detail = xp.blur(coarse_luma - xp.blur(coarse_luma, 1.2), 0.5)
    shapes = xp.windows(xp.pad(detail, 1, 1, 1, 1)[..., None], _SAMPLES, 2)
    shapes -= xp.mean(shapes, 2)[..., None]
    power = xp.mean(shapes * shapes, 2)
    size = xp.sqrt(power + _FLOOR**2)[..., None]
    features = [shapes * (_SHAPE_LENGTH / _SAMPLES / size), _CONTRAST_DISTANCE * xp.log(size)]
    return xp.concatenate(features, 2), xp.sqrt(power + 1e-6)


def tones_of(coarse_planes: list[Array], xp: Backend) -> Array:
    """By cell, the mean of each plane in and around it."""
    return xp.stack([xp.pool(xp.blur(plane, 1.0), 2) for plane in coarse_planes], 2)


def visibility_of(contrast: Array, xp: Backend) -> Array:
    """From 0 to 1, whether a cell shows enough to say which picture it is."""
    return xp.minimum(xp.maximum((contrast - _INVISIBLE) / (_VISIBLE - _INVISIBLE), 0.0), 1.0)
