"""What someone without the secret can try: move a mark to another picture, or take it off its own."""

import itertools
from functools import partial

import cv2
import numpy as np

from ganmark import backend, binding, grid
from ganmark.bands import CELL, TO_YCC, Patch, Pyramid
from ganmark.substance import structure_of
from stitchmark import edits


def at_decibels(image, change, decibels):
    change = change * 255 / 10 ** (decibels / 20) / (np.sqrt(np.mean(change**2)) + 1e-9)
    return added(image, change)


def added(image, change):
    return np.clip(np.rint(image + change), 0, 255).astype(np.uint8)


def chip_size(image):
    return max(1, np.sqrt(image.shape[0] * image.shape[1]) / 320)


def detail(image, chips=1.0):
    """What a blur of so many chips takes away."""
    image = image.astype(np.float32)
    return image - cv2.GaussianBlur(image, (0, 0), chips * chip_size(image))


def noise_estimate(image, chips=1.5, level=3.0):
    """What Wiener's filter takes for noise: faint detail, and no edges."""
    fine = detail(image, chips)
    power = cv2.GaussianBlur(fine * fine, (0, 0), 2 * chip_size(image))
    return fine * level**2 / (power + level**2)


def _shapes(image):
    return binding.shapes_of(Pyramid(Patch.whole(image)).luma[4], backend)


def _over_pixels(cells, image):
    """A weight for each cell, as a weight for each pixel."""
    pyramid = Pyramid(Patch.whole(image))
    chips = pyramid.unpadded(backend.blur(backend.repeat(backend.floats(cells), CELL), 1.5))
    return backend.interpolate(chips, image.shape[:2])[..., None]


def where_alike(victim, original, marked):
    """The exact difference, only in the cells whose shapes are most like the victim's."""
    distance = np.square(_shapes(victim)[0] - _shapes(marked)[0]).sum(2)
    alike = _over_pixels(distance < np.quantile(distance, 0.15), victim)
    return at_decibels(victim, alike * (marked - original.astype(np.float32)), 38)


def _worth(marked):
    """By cell, what it brings: a score, if it counts at all, and more of the substance that a find needs."""
    pyramid = Pyramid(Patch.whole(marked))
    counts = binding.visibility_of(binding.shapes_of(pyramid.luma[4], backend)[1], backend)
    return counts, counts * (0.1 + structure_of(pyramid))


def _cheapest(worth, cost, decibels, cells=2.5):
    """As many of the most rewarding cells as the PSNR allows, in patches that are some `cells` wide."""
    order = np.argsort(-backend.blur(worth, cells) / (backend.blur(cost, cells) + 1), axis=None)
    affordable = np.cumsum(cost.ravel()[order]) / cost.size < 255**2 / 10 ** (decibels / 10)
    chosen = np.zeros(cost.size)
    chosen[order[affordable]] = 1
    return chosen.reshape(cost.shape)


def _where_cheapest(victim, worth, change, decibels, cells=2.5):
    pyramid = Pyramid(Patch.whole(victim))
    cost = backend.pool(pyramid.padded(grid.resampled(np.mean(change**2, 2), pyramid.size)), CELL)
    return added(victim, _over_pixels(_cheapest(worth, cost, decibels, cells), victim) * change)


def swapped_shapes(victim, original, marked, chips=6.0, decibels=35, contrast=1.0, cells=2.5):
    """Swap the victim's detail for the marked picture's, at a share of its `contrast`, where that is cheap.

    This brings along the shapes that the mark is bound to, so it is the forgery that the code suggests.
    """
    change = contrast * detail(marked, chips) - detail(victim, chips)
    return _where_cheapest(victim, _worth(marked)[0], change, decibels, cells)


def swapped_brightness(victim, original, marked, decibels=30):
    """Bring the grey levels too, which the lattices are bound to, and keep the victim's wide colours."""
    change = marked - victim.astype(np.float32)
    brightness = (change @ TO_YCC[0])[..., None]
    return _where_cheapest(victim, _worth(marked)[1], brightness + detail(change - brightness, 6), decibels)


def swapped_pixels(victim, original, marked, decibels=33):
    """Blend in real pieces, colours and all, at the best of 50 shifts of the marked picture or its mirror."""
    worth = _worth(marked)[1]
    small = [grid.resampled(np.float32(image), 2 * np.array(worth.shape)) for image in (victim, marked)]

    def moved(image, way, shift):
        return np.roll(image[:, ::way], np.rint(shift * image.shape[:2]).astype(int), (0, 1))

    def gain(move):
        cost = backend.pool(np.mean((moved(small[1], *move) - small[0]) ** 2, 2), 2)
        return np.sum(_cheapest(moved(worth, *move), cost, decibels) * moved(worth, *move))

    shifts = np.array(list(itertools.product(range(5), repeat=2))) / 5
    best = max(itertools.product((1, -1), shifts), key=gain)
    return _where_cheapest(victim, moved(worth, *best), moved(marked, *best) - np.float32(victim), decibels)


def pieces_and_shapes(victim, original, marked):
    """Real pieces, to show true tones, and swapped shapes, to add substance: 33 dB each."""
    shaped = swapped_shapes(victim, original, marked, 12.0, 33)
    return _where_cheapest(shaped, _worth(marked)[0], marked - shaped.astype(np.float32), 33)


def pasted_patch(victim, original, marked, side=100):
    """The square of the marked picture that is cheapest to paste in, at the victim's own mean colour."""
    pixels = round(side * chip_size(victim))
    change = marked - victim.astype(np.float32)
    mean = cv2.blur(change, (pixels, pixels))
    cost = np.mean(cv2.blur(change**2, (pixels, pixels)) - mean**2, 2)
    counts = _over_pixels(binding.visibility_of(_shapes(marked)[1], backend), victim)
    half = pixels // 2
    worth = (cv2.blur(counts, (pixels, pixels)) ** 2 / (cost + 1))[half:-half, half:-half]
    top, left = np.unravel_index(worth.argmax(), worth.shape)
    inside = np.zeros((*victim.shape[:2], 1))
    inside[top : top + pixels, left : left + pixels] = 1
    return added(victim, inside * (change - mean[top + half, left + half]))


def real_piece(victim, original, marked):
    """No forgery: the middle sixth of the marked picture, pasted in as it is."""
    middle = tuple(slice(round(0.3 * side), round(0.7 * side)) for side in victim.shape[:2])
    copy = victim.copy()
    copy[middle] = marked[middle]
    return copy


# Each takes the victim, and an original with its marked copy, all of one size.
FORGERIES = {
    "the exact difference": lambda v, o, m: added(v, m - o.astype(np.float32)),
    "the exact difference, 32 dB": lambda v, o, m: at_decibels(v, m - o.astype(np.float32), 32),
    "fine detail, 35 dB": lambda v, o, m: at_decibels(v, detail(m), 35),
    "coarser detail, 30 dB": lambda v, o, m: at_decibels(v, detail(m, 4), 30),
    "a denoiser's residual, 35 dB": lambda v, o, m: at_decibels(v, noise_estimate(m, 3, 5), 35),
    "informed: the difference where shapes are alike, 38 dB": where_alike,
    "informed: swap the finest shapes, 35 dB": partial(swapped_shapes, chips=3.0),
    "informed: swap all shapes, 35 dB": swapped_shapes,
    "informed: swap shapes and shading, 33 dB": partial(swapped_shapes, chips=12.0, decibels=33),
    "informed: the same at 30 dB": partial(swapped_shapes, chips=12.0, decibels=30),
    "informed: the same, scattered": partial(swapped_shapes, chips=12.0, decibels=30, cells=0.8),
    "informed: swap up to 24 chips, 30 dB": partial(swapped_shapes, chips=24.0, decibels=30),
    "informed: swap shapes at half contrast, 30 dB": partial(swapped_shapes, decibels=30, contrast=0.5),
    "informed: swap shapes and grey levels, 30 dB": swapped_brightness,
    "informed: a tenth, at the victim's mean colour": pasted_patch,
    "informed: blend in real pieces, 33 dB": swapped_pixels,
    "informed: blend in real pieces, 30 dB": partial(swapped_pixels, decibels=30),
    "informed: real pieces and swapped shapes, 30 dB": pieces_and_shapes,
}


def _subtracted(estimate, image):
    return at_decibels(image, -estimate(image), 35)


def _towards(edit, image):
    """As much of the edit as leaves 35 dB."""
    change = edit(image) - image.astype(np.float32)
    return added(image, change * min(1, 255 / 10 ** (35 / 20) / np.sqrt(np.mean(change**2) + 1e-9)))


def _warped(image):
    """Move each part by a smooth, random pixel or so."""
    shifts = np.random.default_rng(0).normal(0, chip_size(image) / 2, (8, 8, 2)).astype(np.float32)
    places = np.dstack(np.meshgrid(*(np.arange(n, dtype=np.float32) for n in image.shape[1::-1])))
    places += backend.enlarge(shifts, image.shape[:2])
    return cv2.remap(image, places, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)


def _coarse_noise(image):
    """Noise where the lattices are."""
    sides = [round(side / chip_size(image) / 4) for side in image.shape[:2]]
    grain = np.random.default_rng(0).standard_normal(sides, np.float32)
    return backend.enlarge(grain, image.shape[:2])[..., None]


# Each leaves 35 dB, measured from the marked picture.
ERASERS = {
    "subtract fine detail": partial(_subtracted, detail),
    "subtract coarser detail": partial(_subtracted, partial(detail, chips=4)),
    "subtract a Wiener estimate": partial(_subtracted, noise_estimate),
    "warp": partial(_towards, _warped),
    "informed: coarse noise": partial(_subtracted, _coarse_noise),
    "informed: Wiener, then coarse noise": lambda image: at_decibels(
        image,
        at_decibels(added(image, -noise_estimate(image, 3)), _coarse_noise(image), 37)
        - image.astype(np.float32),
        35,
    ),
}
DENOISERS = {
    "bilateral": edits.denoise,
    "median": partial(cv2.medianBlur, ksize=5),
    "non-local means": lambda image: cv2.fastNlMeansDenoising(image, None, 7, 5, 11),
}
REPOSTED = edits.chain(
    partial(edits.jpeg, quality=60),
    partial(edits.rescale, factor=0.75),
    partial(edits.webp, quality=55),
    partial(edits.rescale, factor=0.75),
    partial(edits.jpeg, quality=60),
)
THUMBNAIL = edits.chain(partial(edits.fit, side=160), partial(edits.jpeg, quality=75))
