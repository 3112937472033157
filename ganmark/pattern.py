"""The mark as a change to each chip: keyed layers, at the strengths that the generator and the budget give.

    public    24 waves, for a publishable detector
    sync      128 waves, to undo crops, scaling and rotation
    proof     in every band, a secret carrier at the phase that the picture gives; it gives the verdict
    message   the message's codeword, on carriers that are bound to the picture in the same way

A reader depends on none of the shares and strengths here.
"""

import math
from typing import NamedTuple

import numpy as np

from ganmark import binding, lattice
from ganmark.backend import Array, Backend
from ganmark.bands import BANDS, CELL, SPREAD, TO_YCC, Band, Pyramid
from ganmark.generator import Generator, gains
from ganmark.keyed import MarkKey
from ganmark.message import PARITY
from ganmark.reading import Carriers, Correlation

# Each spread band's share of their energy, and the proof's share of a band when there is a message.
BAND_SHARES = np.array([0.8, 0.07, 0.05, 0.04, 0.04], np.float32)
PROOF_SHARE = 0.35
# The public waves need the mean square that published detectors were trained on. The sync waves get this
# share of what that leaves of the finest band.
_PUBLIC_ENERGY, _MOST_PUBLIC, _SYNC = 0.31, 0.31, 0.72
# How much a change of colour counts towards the limit, beside one of brightness.
_COLOUR_WEIGHT = 0.5
_IS_COLOUR = np.array([band.channel > 0 for band in SPREAD], np.float32)
# Each column has a mean square of 1.
_TO_RGB = np.linalg.inv(TO_YCC)
_TO_RGB /= np.sqrt(np.square(_TO_RGB).mean(0))
# The steps towards the lattice. Each forgets a little, so that no energy goes to what is costly to reach.
_LATTICE_STEPS, _LATTICE_GAIN, _LEAK = 2, 1.2, 0.15
# The lattice's largest change, as a multiple of the limit, and its strength in a flat cell.
_LATTICE_PEAK, _FLAT_USE = 2.5, 0.5
_MESSAGE_TURN = {4: 0.7, 8: 0.58}


class Payload(NamedTuple):
    """What one mark says. `has_message` is 1, or 0 to leave `codeword` out."""

    nonce: Array
    codeword: Array
    has_message: Array


def best_nonce(correlation: Correlation) -> Array:
    """The nonce that the picture's own detail matches best, which adds to the score at no cost."""
    xp = correlation.xp
    return xp.argmax(xp.total(correlation.scores(correlation.visible), 0))


def lattice_change(
    correlation: Correlation, payload: Payload, scale: int, luma: Array, limit: Array, pull: Array
) -> Array:
    """The change to `luma` that takes each sample a share `pull` of the way to its nearest lattice point.

    The change moves the shapes that the lattice is bound to, and the limit cuts it, so it takes a few steps.
    """
    xp, carriers, index = correlation.xp, correlation.carriers, BANDS.index(Band(0, scale))
    times, seen = CELL // scale, xp.minimum(2 * correlation.visible, 1.0)
    # The message turns a sample a little to one side of its lattice point, and a flat one a quarter turn.
    aside = xp.repeat(
        payload.has_message * (math.pi / 2 + seen * (_MESSAGE_TURN[scale] - math.pi / 2)), times
    )
    offset = aside * xp.take(payload.codeword, carriers.slots[index]) - carriers.dither[index - len(SPREAD)]
    flip = math.pi / 2 * (1 - carriers.flips(payload.nonce)[index])
    gain = xp.repeat(xp.maximum(seen, _FLAT_USE * payload.has_message), times) * _LATTICE_GAIN
    low, high = xp.maximum(-_LATTICE_PEAK * limit, -luma), xp.minimum(_LATTICE_PEAK * limit, 255 - luma)
    change = amounts = start = turns = 0.0
    for step in range(_LATTICE_STEPS):
        half = xp.pool(luma + change, 2)
        quarter = xp.pool(half, 2)
        angles = lattice.angles({4: half, 8: quarter}[scale], scale, xp)
        wanted = offset + xp.repeat(carriers.phases(binding.shapes_of(quarter, xp)[0])[index] + flip, times)
        if not step:
            start, turns = angles, 2 * math.pi * xp.rint((wanted - angles) / (2 * math.pi))
        missing = (pull * (wanted - turns - start) - (angles - start)) * (
            lattice.STEPS[scale] / (2 * math.pi)
        )
        amounts = (1 - _LEAK) * amounts + gain * missing
        smooth = xp.enlarge(xp.blur(xp.repeat(amounts, 2), 0.4), xp.shape(luma))
        change = xp.minimum(xp.maximum(smooth, low), high)
    return change


def spread_chips(
    carriers: Carriers, coarse_luma: Array, payload: Payload, key: MarkKey, energy: Array
) -> list[Array]:
    """By spread band, chips of variance up to 1. `energy` is the mean square that all of them will have."""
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
    public = xp.minimum(_PUBLIC_ENERGY / (BAND_SHARES[0] * energy), _MOST_PUBLIC)
    waves = sum(
        weight**0.5 * xp.take(PARITY, payload.nonce & bits) * carriers.pyramid.cut(plane, 1)
        for weight, bits, plane in [(_SYNC * (1 - public), 1, key.sync_plane), (public, 2, key.public_plane)]
    )
    finest, *others = filtered(chips, xp)
    return [waves + ((1 - _SYNC) * (1 - public)) ** 0.5 * finest, *others]


def filtered(chips: list[Array], xp: Backend) -> list[Array]:
    """Compression discards what is sharp in the finest band, and the reader what is smooth in the others."""
    return [
        1.56 * xp.blur(chips[0], 0.5),
        *(1.2 * (plane - 0.7 * xp.blur(plane, 1.0)) for plane in chips[1:]),
    ]


def shaped(
    pyramid: Pyramid,
    chips: list[Array],
    generator: Generator,
    limit: Array,
    energy: Array,
) -> Array:
    """The chips as H×W×3 RGB with a mean square of `energy`, or less where `limit` does not allow it.

    A picture with no colour at all stays grey.
    """
    xp, strengths = pyramid.xp, gains(generator, pyramid, limit)
    # The generator says where each band goes. How much it gets is fixed.
    room = xp.pool(limit, 4)[..., None]
    strengths *= xp.sqrt(BAND_SHARES * xp.mean(room) / (xp.mean(strengths**2 * room, (0, 1)) + 1e-9))
    colourful = xp.floats(xp.mean(abs(pyramid.planes[3]) + abs(pyramid.planes[4])) > 0.02)
    strengths *= 1 - _IS_COLOUR * (1 - colourful)
    seen = xp.sqrt(xp.total(strengths**2 * (1 - _IS_COLOUR * (1 - _COLOUR_WEIGHT)), 2) + 1e-9)
    shares = [strengths[..., index] / seen for index in range(len(SPREAD))]
    half = xp.shape(chips[1])
    unit = [chips[0] * xp.interpolate(shares[0], pyramid.sides)]
    for fine, coarse in [(1, 3), (2, 4)]:
        colour = chips[fine] * xp.interpolate(shares[fine], half) + xp.enlarge(
            chips[coarse] * shares[coarse], half
        )
        unit.append(xp.enlarge(colour, pyramid.sides))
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
