"""The guarantee: nothing is returned whose LPIPS, as saved, is over the budget at either scale."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from cloak.preprocess import resampled, trainer_view
from cloak.strength import next_strength
from stitchmark import metrics
from stitchmark.errors import InputError

_TRIES = 6


class Saved(Protocol):
    @property
    def pixels(self) -> np.ndarray:
        """As whoever opens the result will get them."""


def added(artwork: np.ndarray, change: np.ndarray) -> np.ndarray:
    """The artwork plus a float32 RGB change of any size. Alpha and wholly transparent pixels stay."""
    result = np.atleast_3d(artwork.copy())
    shown = result[..., 3] > 0 if result.shape[2] == 4 else True
    for channel in range(min(result.shape[2], 3)):  # One at a time, to hold little of a large image.
        plane = resampled(255 * change[..., channel, None], artwork.shape)[..., 0]
        plane += result[..., channel]
        np.copyto(result[..., channel], np.rint(plane.clip(0, 255, plane), plane), "unsafe", shown)
    return result.reshape(artwork.shape)


def without_cast(view: np.ndarray, change: np.ndarray) -> np.ndarray:
    """`change` with no mean in any channel, once it is clipped. Where it is zero, it stays so."""
    for _ in range(3):
        shown = np.clip(view + change, 0, 1) - view
        change = change - np.abs(change) * shown.mean((0, 1)) / (np.abs(shown).mean((0, 1)) + 1e-9)
    return change


def full_size_lpips(artwork: np.ndarray, changed: np.ndarray, side: int, at_scale: float) -> float:
    return at_scale if min(artwork.shape[:2]) == side else metrics.lpips(artwork, changed)


def within_budget[S: Saved](
    artwork: np.ndarray,
    change: np.ndarray,
    save: Callable[[np.ndarray], S],
    budget: float,
    side: int,
    stepped: Callable[[], None],
) -> tuple[S, float, float]:
    """Weaken `change` until what `save` makes of it is within `budget`.

    Returns:
        That result, with its exact LPIPS at full size and at the trainer's scale.
    """
    view = trainer_view(artwork, side)
    # The two sizes give different distances, so each has its own curve to follow.
    tried_at_scale: list[tuple[float, float]] = []
    tried_in_full: list[tuple[float, float]] = []
    strength = 0.98
    for attempt in range(_TRIES + 1):
        saved = save(added(artwork, strength * change))
        stepped()
        worst = at_scale = metrics.lpips(view, trainer_view(saved.pixels, side))
        tried = tried_at_scale
        if at_scale <= budget:  # The check at full size takes minutes on a large image, so it comes last.
            tried = tried_in_full
            worst = full_size_lpips(artwork, saved.pixels, side, at_scale)
            if worst <= budget:
                return saved, worst, at_scale
        tried.append((strength, worst))
        strength = next_strength(tried, (0.97 - 0.02 * attempt) * budget) if attempt < _TRIES - 1 else 0
    raise InputError(
        f"The result must stay within LPIPS {budget}, but saving and finishing it cost {worst:.3f} with no "
        "cloak at all. Raise the budget, or start from a PNG."
    )
