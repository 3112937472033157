"""The mark as a change to each chip: keyed layers, at the strengths that the generator and the budget give.

    public    24 waves, for a publishable detector
    sync      128 waves, to undo crops, scaling and rotation
    proof     in every band, a secret carrier at the phase that the picture gives; the verdict rests on it alone
    message   the message's codeword, on carriers that are bound to the picture in the same way

A reader depends on none of the shares and strengths here.
"""

import math
from typing import NamedTuple

import numpy as np

from ganmark import binding
from ganmark.backend import Array
from ganmark.bands import LATTICE, SPREAD, TO_YCC
from ganmark.message import PARITY
from ganmark.reading import Carriers, Correlation
from ganmark.shaping import Generator, gains

# Each spread band's share of their energy, and the proof's share of a band when there is a message.
BAND_SHARES = np.array([0.76, 0.04, 0.07, 0.05, 0.04, 0.04], np.float32)
PROOF_SHARE = 0.35
# The waves' shares of the finest band.
_PUBLIC, _SYNC = 0.2, 0.52
# How much a change of colour counts towards the limit, beside one of brightness.
_WEIGHTS = np.array([0.5 if band.channel else 1 for band in SPREAD], np.float32)
# Each column has a mean square of 1.
_TO_RGB = np.linalg.inv(TO_YCC)
_TO_RGB /= np.sqrt(np.square(_TO_RGB).mean(0))
# The steps towards the lattice. Each forgets a little, so that no energy goes to what is costly to reach.
_LATTICE_STEPS, _LATTICE_GAIN, _LEAK = 2, 1.2, 0.15
# The lattice's largest change, as a multiple of the limit, and its strength in a flat cell.
_LATTICE_PEAK, _FLAT_USE = 2.5, 0.5
_LATTICE_TURN = 0.58


class Payload(NamedTuple):
    """What one mark says. `has_message` is 1, or 0 to leave `codeword` out."""

    nonce: Array
    codeword: Array
    has_message: Array


def best_nonce(correlation: Correlation) -> Array:
    """The nonce that the picture's own detail matches best, which adds to the score at no cost."""
    xp = correlation.xp
    return xp.argmax(xp.total(correlation.scores(correlation.visible), 0))


def lattice_change(correlation: Correlation, payload: Payload, limit: Array, pull: Array) -> Array:
    """The change of brightness that takes each cell a share `pull` of the way to its nearest lattice point.

    The change moves the shapes that the lattice is bound to, and the limit cuts it, so it takes a few steps.
    """
    xp, carriers, luma = correlation.xp, correlation.carriers, correlation.pyramid.planes[0]
    seen = xp.minimum(2 * correlation.visible, 1.0)
    # The message turns each cell a little to one side of its lattice point, and a flat cell a quarter turn.
    aside = payload.has_message * (math.pi / 2 + seen * (_LATTICE_TURN - math.pi / 2))
    offset = carriers.dither + math.pi / 2 * (1 - carriers.flips(payload.nonce)[LATTICE])
    offset -= aside * xp.take(payload.codeword, carriers.slots[LATTICE])
    used = xp.maximum(seen, _FLAT_USE * payload.has_message)
    low, high = xp.maximum(-_LATTICE_PEAK * limit, -luma), xp.minimum(_LATTICE_PEAK * limit, 255 - luma)
    coarse, cells, change, turns = correlation.pyramid.coarse_luma, 0.0, 0.0, None
    start = binding.lattice_angles(coarse, xp)
    for _ in range(_LATTICE_STEPS):
        wanted = carriers.phases(binding.shapes_of(coarse, xp)[0])[LATTICE] - offset - start
        turns = xp.rint(wanted / (2 * math.pi)) if turns is None else turns
        missing = pull * (wanted - 2 * math.pi * turns) - (binding.lattice_angles(coarse, xp) - start)
        cells += _LATTICE_GAIN * binding.STEP / (2 * math.pi) * used * missing - _LEAK * cells
        smooth = xp.enlarge(xp.blur(xp.repeat(cells, 2), 0.4), xp.shape(luma))
        change = xp.minimum(xp.maximum(smooth, low), high)
        coarse = correlation.pyramid.coarse_luma + xp.pool(change, 4)
    return change


def spread_chips(
    carriers: Carriers, coarse_luma: Array, payload: Payload, sync: Array, public: Array
) -> list[Array]:
    """By spread band, chips of variance up to 1. `sync` and `public` are one period of those waves."""
    xp, flips = carriers.xp, carriers.flips(payload.nonce)
    shapes, contrast = binding.shapes_of(coarse_luma, xp)
    phases = carriers.phases(shapes)
    cos, sin = flips * xp.cos(phases), flips * xp.sin(phases)
    # A flat cell is no evidence, so all of its strength goes to the message.
    share = (1 - payload.has_message * (1 - PROOF_SHARE)) * xp.minimum(
        2 * binding.visibility_of(contrast, xp), 1.0
    )
    proof, rest = xp.sqrt(share), xp.sqrt(payload.has_message * (1 - share))
    layers = carriers.chips(proof * cos, proof * sin), carriers.chips(-rest * sin, rest * cos), carriers.slots
    chips = [
        first + second * xp.take(payload.codeword, slots)
        for first, second, slots in zip(*layers, strict=False)
    ]
    # The waves are read up to their sign. Flipping it by picture makes them cancel in an average.
    waves = sum(
        weight**0.5 * xp.take(PARITY, payload.nonce & bits) * carriers.pyramid.cut(plane, 1)
        for weight, bits, plane in [(_SYNC, 1, sync), (_PUBLIC, 2, public)]
    )
    # Compression discards what is sharp at the finest scale, and the reader what is smooth at the others.
    finest = waves + 1.56 * (1 - _SYNC - _PUBLIC) ** 0.5 * xp.blur(chips[0], 0.5)
    return [finest, *((plane - 0.7 * xp.blur(plane, 1.0)) * 1.2 for plane in chips[1:])]


def shaped(
    correlation: Correlation,
    chips: list[Array],
    generator: Generator,
    limit: Array,
    colourful: Array,
    energy: Array,
) -> Array:
    """The chips as H×W×3 RGB with a mean square of `energy`, or less where `limit` does not allow it.

    `colourful` is 1 where the colour may change and 0 where it may not, in samples of 4 chips.
    """
    xp, pyramid = correlation.xp, correlation.pyramid
    strengths = gains(generator, pyramid, limit, correlation.visible)
    # The generator says where each band goes. How much it gets is fixed.
    room = xp.pool(limit, 4)[..., None]
    strengths *= xp.sqrt(BAND_SHARES * xp.mean(room) / (xp.mean(strengths**2 * room, (0, 1)) + 1e-9))
    strengths *= xp.stack([colourful if band.channel else 0 * colourful + 1 for band in SPREAD], 2)
    seen = xp.sqrt(xp.total(strengths**2 * _WEIGHTS, 2) + 1e-9)
    shares = [strengths[..., index] / seen for index in range(len(SPREAD))]
    half = xp.shape(chips[1])
    middle = [chips[index] * xp.interpolate(shares[index], half) for index in (1, 2, 3)]
    for channel in (1, 2):
        middle[channel] += xp.enlarge(chips[3 + channel] * shares[3 + channel], half)
    unit = [xp.enlarge(plane, pyramid.sides) for plane in middle]
    unit[0] += chips[0] * xp.interpolate(shares[0], pyramid.sides)
    wish = xp.sqrt(limit) * xp.interpolate(seen, pyramid.sides)
    # Every ninth chip is enough to find the scale.
    some, scale = np.s_[::3, ::3], 1.0
    power = xp.mean(xp.mix(xp.merge([plane[some] for plane in unit]), _TO_RGB) ** 2, 2) / xp.mean(
        pyramid.valid[4]
    )
    for _ in range(5):
        scale *= xp.sqrt(energy / (xp.mean(power * xp.minimum(scale * wish[some], limit[some]) ** 2) + 1e-2))
    strength = xp.minimum(scale * wish, limit)
    return xp.mix(xp.merge([plane * strength for plane in unit]), _TO_RGB)
