"""The bands of coarse brightness, where the picture would drown added signs. Part of the format.

There the mark moves each sample onto a secret lattice instead (Chen and Wornell's dither modulation, 2001),
so the picture's own detail is no noise to the reader. That outlasts thumbnails, heavy compression and
autoencoders, but not a change of contrast, which the spread bands do.
"""

import math

from ganmark.backend import Array, Backend

# By scale, the lattice's step in grey levels.
STEPS = {4: 2.1, 8: 4.0}
_SMOOTHING = {4: 0.5, 8: 0.6}


def angles(luma: Array, scale: int, xp: Backend) -> Array:
    """How much brighter each sample is than its surroundings, where a step is a whole turn.

    `luma` has twice as many samples a side as the band.
    """
    samples = xp.pool(xp.blur(luma, _SMOOTHING[scale]), 2)
    return (samples - xp.blur(samples, 1.0)) * (2 * math.pi / STEPS[scale])
