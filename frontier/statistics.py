"""How unlikely a suspect's answers are if every key label was a fair coin that it never saw.

Each test gives log p for 0, 1, ... `coins` errors. Logarithms, because 2**-10000 is no float.
A cost is the logarithm of the factor that a p-value pays for a choice. Over all that could have been chosen,
the factors' reciprocals add up to at most 1, so by the union bound the choice may look at the labels.
"""

import math
import sys

import numpy as np
from scipy import special, stats

BIT = math.log(2)
# The sequential test bets on these chances of a match, with these weights. Most weight is on an intact
# copy, so that one is verified within 32 queries; the rest reaches down to a faint, extracted mark.
_MATCH_RATES = np.array([0.96, 0.9, 0.8, 0.7, 0.64, 0.6, 0.57])
_WEIGHTS = np.array([0.4, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1])


def binomial_test(coins: int) -> np.ndarray:
    """log P(Binomial(coins, 1/2) <= errors)."""
    return np.minimum(np.logaddexp.accumulate(stats.binom.logpmf(np.arange(coins + 1), coins, 0.5)), 0.0)


def sequential_test(coins: int) -> np.ndarray:
    """A p-value that stays valid however often one looks and whenever one stops.

    It is one over a mixture of likelihood ratios against the fair coin. That mixture is a martingale, so
    by Ville's inequality it ever reaches 1/α with probability at most α.
    """
    errors = np.arange(coins + 1)[:, None]
    log_ratios = (coins - errors) * np.log(2 * _MATCH_RATES) + errors * np.log(2 * (1 - _MATCH_RATES))
    return np.minimum(-special.logsumexp(log_ratios, axis=1, b=_WEIGHTS), 0.0)


def search_costs(tries: int) -> list[float]:
    """The first try has half of the threshold, and the others share the rest."""
    return [0.0] if tries == 1 else [BIT] + [BIT + math.log(tries - 1)] * (tries - 1)


def label_map_cost(answers: int, classes: int) -> float:
    """Each of the suspect's distinct `answers` could have been mapped to any of the classes, or to none."""
    return answers * math.log(classes + 1)


def tolerance(log_p_values: np.ndarray, log_threshold: float) -> int:
    """The paper's θ: a suspect verifies with fewer errors than this. 42 for 100 coins at 0.05."""
    return int(np.searchsorted(log_p_values, log_threshold))


def from_log(log_p: float) -> float:
    """Round up to the smallest float, never down to an impossible 0."""
    return max(math.exp(min(log_p, 0.0)), sys.float_info.min)
