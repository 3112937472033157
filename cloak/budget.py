"""The guarantee: nothing is returned whose LPIPS, as saved, is over the budget at either scale."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import cv2
import numpy as np

from cloak import tiles
from cloak.canvas import Canvas
from cloak.preprocess import resampled, to_uint8, to_unit, trainer_view
from cloak.settings import DEFAULT_BUDGET
from cloak.visibility import LpipsTo, lpips_map
from stitchmark import metrics, pixels
from stitchmark.errors import InputError

# LPIPS grows about as this power of a change's strength.
GROWTH = 1.5
# LPIPS is a mean, so blank paper would pay for any damage to the lines. A patch may cost this many budgets.
LOCAL_BUDGETS = 3
# How far a cloak may be scaled up from how it was optimised, at the default budget.
STRONGEST = 1.6
_AIM, _ENOUGH, _TRIES = 0.975, 0.9, 7
_SAMPLE = {"number": 0, "across": 4, "tile": 96}


class Saved(Protocol):
    """A result, with its pixels as whoever opens it will get them."""

    @property
    def pixels(self) -> np.ndarray: ...


@dataclass(frozen=True)
class Fitted[S: Saved]:
    saved: S
    coordinates: np.ndarray
    lpips_full: float
    lpips_at_scale: float


def next_strength(tried: list[tuple[float, float]], wanted: float) -> float:
    """Follow the power law through the last two (strength, LPIPS) pairs to `wanted`."""
    (strength, distance), power = tried[-1], GROWTH
    if distance <= 0:
        return 4 * strength
    if len(tried) > 1 and tried[-2][1] > 0 and tried[-2][0] != strength:
        power = math.log(distance / tried[-2][1]) / math.log(strength / tried[-2][0])
    return strength * min(max((wanted / distance) ** (1 / min(max(power, 0.4), 3)), 0.2), 5)


def strength_for(
    wanted: float, distance: Callable[[float], float], *, start: float = 1, most: float = math.inf
) -> tuple[float, float]:
    """The strength up to `most` whose `distance` came closest to `wanted`, and that distance."""
    tried = [(start, distance(start))]
    while abs(tried[-1][1] - wanted) > 0.02 * wanted and len(tried) < _TRIES:
        strength = min(next_strength(tried, wanted), most)
        if strength == tried[-1][0]:
            break
        tried.append((strength, distance(strength)))
    return min(tried, key=lambda pair: abs(pair[1] - wanted))


def added(artwork: np.ndarray, change: np.ndarray) -> np.ndarray:
    """The artwork plus a float32 RGB change of any size. Alpha and wholly transparent pixels stay."""
    result = np.atleast_3d(artwork.copy())
    shown = result[..., 3] > 0 if result.shape[2] == 4 else True
    for channel in range(min(result.shape[2], 3)):  # One at a time, to hold little of a large image.
        plane = resampled(255 * change[..., channel, None], artwork.shape)[..., 0]
        plane += result[..., channel]
        np.copyto(result[..., channel], np.rint(plane.clip(0, 255, plane), plane), "unsafe", shown)
    return result.reshape(artwork.shape)


def exact_lpips(artwork: np.ndarray, changed: np.ndarray, side: int) -> tuple[float, float]:
    """At full size, and at a short side of `side`."""
    at_scale = metrics.lpips(trainer_view(artwork, side), trainer_view(changed, side))
    return at_scale if min(artwork.shape[:2]) == side else metrics.lpips(artwork, changed), at_scale


def _sample(image: np.ndarray) -> np.ndarray:
    large = min(image.shape[:2]) > _SAMPLE["tile"] and math.prod(image.shape[:2]) > 384**2
    return to_unit(pixels.flatten(tiles.mosaic(image, **_SAMPLE) if large else image))


def _ceiling(
    canvas: Canvas, coordinates: np.ndarray, cells: np.ndarray, strength: float, limit: float
) -> np.ndarray:
    """H×W: the strength at which each patch of 32 px reaches `limit`. `cells` is LPIPS at strength 1."""

    def headroom(cells: np.ndarray) -> np.ndarray:
        patches = cv2.dilate(cv2.blur(cells, (2, 2)), np.ones((3, 3), np.uint8))
        return cv2.resize((limit / (patches + 1e-4)) ** (1 / GROWTH), canvas.shape[1::-1])

    ceiling, view = headroom(cells), to_unit(canvas.view(canvas.side))
    # Where the limit binds, the power law is only a first guess. LPIPS levels off.
    for _ in range(3 if ceiling.min() < 0.9 * strength else 0):
        gain = np.minimum(strength, ceiling)
        left = headroom(lpips_map(view, canvas.seen(gain[..., None] * coordinates, canvas.side)))
        ceiling = gain * left
        if left.min() > 0.93:
            break
    return ceiling


def within_budget[S: Saved](
    canvas: Canvas,
    coordinates: np.ndarray,
    save: Callable[[np.ndarray], S],
    budget: float,
    stepped: Callable[[], None],
) -> Fitted[S]:
    """Scale a cloak until what `save` makes of it just fits `budget`, and no patch is far over it.

    The exact LPIPS of a large file takes minutes. So the search runs on a sample of it, and the exact
    figures check the result. If they differ, they correct the sample for another search.
    """
    artwork, side = canvas.artwork, canvas.side
    cells = lpips_map(to_unit(canvas.view(side)), canvas.seen(coordinates, side))
    most = STRONGEST * (budget / DEFAULT_BUDGET) ** (1 / GROWTH)
    strength = min(next_strength([(1, float(cells.mean()))], budget), most)
    ceiling = _ceiling(canvas, coordinates, cells, strength, LOCAL_BUDGETS * budget)

    def scaled(strength: float) -> np.ndarray:
        return np.minimum(strength, ceiling)[..., None] * coordinates

    def samples(image: np.ndarray) -> list[np.ndarray]:
        return [_sample(image), _sample(trainer_view(image, side))]

    distances, corrections = [LpipsTo(sample) for sample in samples(artwork)], np.ones(2)
    tried: dict[float, tuple[S, np.ndarray]] = {}

    def estimate(strength: float) -> float:
        if strength not in tried:
            saved = save(added(artwork, canvas.change(scaled(strength))))
            found = [distance(each) for distance, each in zip(distances, samples(saved.pixels), strict=True)]
            tried[strength] = saved, np.array(found)
            stepped()
        return float(max(corrections * tried[strength][1]))

    # The map is of the whole picture, so it can correct the smaller sample before any exact figure does.
    drawn = _sample(to_uint8(canvas.seen(coordinates, side)))
    corrections *= np.clip(cells.mean() / (distances[1](drawn) + 1e-9), 0.5, 2)
    for attempt in range(_TRIES):
        aim = (_AIM - 0.015 * attempt**2) * budget
        last = attempt == _TRIES - 1 or (attempt and strength < 0.01)
        strength = 0 if last else strength_for(aim, estimate, start=strength, most=most)[0]
        expected = estimate(strength)
        saved, estimates = tried[strength]
        exact = exact_lpips(artwork, saved.pixels, side)
        room_left = attempt == 0 and max(exact) < _ENOUGH * budget < expected
        if max(exact) <= budget and not room_left:
            return Fitted(saved, scaled(strength), *exact)
        if last:
            break
        corrections = np.array(exact) / (estimates + 1e-9)
        tried = {strength: tried[strength]}
    raise InputError(
        f"The result must stay within LPIPS {budget}, but saving and finishing it cost {max(exact):.3f} with "
        "no cloak at all. Raise the budget, or start from a PNG."
    )
