"""Bounds on the chance of a score where there is no mark. They hold for every image."""

import math

from scipy import special

_ONE_SUM, _SEVERAL_SUMS = 3.18, 4.47


def log_tail(z: float, tries: float) -> float:
    """log of a bound on the chance that any of `tries` scores reaches `z` without the mark.

    A score is Σ sᵢrᵢ/‖r‖ with secret fair signs sᵢ. For every r, so for every image, its tail is at most
    3.18 times the normal one (Bentkus and Dzindzalieva, 2015).
    """
    return min(0.0, math.log(_ONE_SUM * tries) + float(special.log_ndtr(-z)))


def combined(length: float, count: int) -> float:
    """The one score for which `log_tail` bounds `count` scores, on separate signs, of Euclidean `length`.

    That length's tail is at most 2e³/9 times the tail of χ with `count` degrees of freedom (Pinelis, 1994).
    It is the best of all weightings of the scores, negative ones included, so none has to be counted.
    """
    half = length**2 / 2
    # U(1-a, 1-a, x) is eˣ·Γ(a, x), which stays finite where the tail itself underflows.
    scaled = special.hyperu(1 - count / 2, 1 - count / 2, max(half, 1e-6))
    log_chance = math.log(_SEVERAL_SUMS / _ONE_SUM * scaled) - half - math.lgamma(count / 2)
    return max(0.0, -float(special.ndtri_exp(min(log_chance, -1e-9))))
