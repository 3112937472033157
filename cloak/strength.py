"""How strong a change must be to reach a given LPIPS."""

import math
from collections.abc import Callable

# LPIPS grows about as this power of a change's strength.
GROWTH = 1.5


def next_strength(tried: list[tuple[float, float]], wanted: float) -> float:
    """Follow the power law through the last two (strength, LPIPS) pairs to `wanted`."""
    (strength, distance), power = tried[-1], GROWTH
    if distance <= 0:
        return 4 * strength
    if len(tried) > 1 and tried[-2][1] > 0 and tried[-2][0] != strength:
        power = math.log(distance / tried[-2][1]) / math.log(strength / tried[-2][0])
    return strength * min(max((wanted / distance) ** (1 / min(max(power, 0.4), 3)), 0.2), 5)


def strength_for(
    wanted: float, distance: Callable[[float], float], *, most: float = math.inf, tries: int = 6
) -> tuple[float, float]:
    """The strength up to `most` whose `distance` came closest to `wanted`, and that distance."""
    tried = [(1.0, distance(1.0))]
    while abs(tried[-1][1] - wanted) > 0.03 * wanted and len(tried) < tries:
        strength = min(next_strength(tried, wanted), most)
        if strength == tried[-1][0]:
            break
        tried.append((strength, distance(strength)))
    return min(tried, key=lambda pair: abs(pair[1] - wanted))
