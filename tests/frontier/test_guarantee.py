"""No model that never saw the key verifies more often than the threshold."""

import math
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import frontier
from frontier import statistics
from frontier.draw import digest, draw_labels
from frontier.examples import Examples
from frontier.value_range import ValueRange
from stitchmark import InputError

PAIRS = np.tile([0, 1], (100, 1))


def tolerance(coins, threshold):
    return statistics.tolerance(statistics.binomial_test(coins), math.log(threshold))


def test_the_tolerance_is_the_papers():
    assert tolerance(100, 0.05) == 42


@given(coins=st.integers(1, 300), share=st.floats(0, 1))
def test_tails_agree_with_exact_arithmetic(coins, share):
    errors = int(share * coins)
    exact = Fraction(sum(math.comb(coins, k) for k in range(errors + 1)), 2**coins)
    assert statistics.binomial_test(coins)[errors] == pytest.approx(math.log(exact), abs=1e-9)


def test_tails_hold_for_ten_thousand_points():
    assert statistics.binomial_test(10_000)[0] == pytest.approx(-10_000 * math.log(2))
    limit = tolerance(10_000, 1e-6)
    assert stats.binom.cdf(limit - 1, 10_000, 0.5) < 1e-6 <= stats.binom.cdf(limit, 10_000, 0.5)


def worst_accusation_rate(labels):
    """The worst innocent model knows every point and pair, and picks how often to answer the rival."""
    answers = np.tril(np.ones((101, 100), np.float32), -1)
    errors = labels @ (1 - answers).T + (1 - labels) @ answers.T
    return (errors < tolerance(100, 0.05)).mean(0).max()


def test_the_worst_innocent_model_stays_below_the_threshold():
    trials = 60_000
    drawn = np.float32([draw_labels(digest("test", [b"%d" % n]), PAIRS) for n in range(trials)])
    assert worst_accusation_rate(drawn) < 0.05
    # The same check catches a draw that forces exact halves, whose true worst case is 0.0545.
    halves = np.random.default_rng(0).permuted(np.tile(np.float32([0, 1] * 50), (trials, 1)), axis=1)
    assert worst_accusation_rate(halves) > 0.05


@pytest.mark.parametrize("threshold", [0.05, 1e-3, 1e-6])
def test_looking_after_every_answer_keeps_the_threshold(threshold):
    def chance_of_ever_verifying(test):
        undecided = np.ones(1)
        for coins in range(1, 401):
            undecided = np.convolve(undecided, [0.5, 0.5])
            undecided[test(coins) < math.log(threshold)] = 0
        return 1 - undecided.sum()

    assert chance_of_ever_verifying(statistics.sequential_test) < threshold
    assert chance_of_ever_verifying(statistics.binomial_test) > threshold


def innocent(points):
    return (points[:, 0] > 0.5).astype(int)


def drawn_key(salt, length=128):
    codes = np.random.default_rng(0).integers(0, 256, (length, 4), np.uint8)
    controls = Examples(np.uint8([[0] * 4, [255] * 4] * 8), np.array([0, 1] * 8), ValueRange.of(0, 1))
    return frontier.Key.draw(codes, np.tile([0, 1], (length, 1)), controls, salt)


def test_an_accuser_cannot_choose_the_labels():
    key = drawn_key(b"salt")
    chosen = innocent(key.inputs())
    with pytest.raises(InputError, match="altered or forged"):
        frontier.verify(innocent, replace(key, labels=chosen))
    # Nor can they move the points to fit the labels, or offer the same class twice.
    fitted = key.stored.copy()
    fitted[:, 0] = 255 * key.labels
    with pytest.raises(InputError, match="altered or forged"):
        frontier.verify(innocent, replace(key, stored=fitted))
    controls = Examples(key.control_codes, key.control_labels, key.value_range)
    with pytest.raises(InputError, match="altered or forged"):
        frontier.verify(innocent, frontier.Key.draw(key.stored, np.stack([chosen, chosen], 1), controls, b""))

    unhashed = frontier.Key.from_pairs((key.inputs(), chosen))
    verdict = frontier.verify(innocent, unhashed)
    assert verdict["success"] and not verdict["guaranteed"] and not verdict["third_party"]
    with pytest.raises(InputError, match="third party"):
        frontier.verify(innocent, unhashed, third_party=True)


def test_retrying_the_hash_earns_no_third_party_verdict():
    keys = [drawn_key(b"%d" % salt) for salt in range(4000)]
    answers = innocent(keys[0].inputs())
    best = max(keys, key=lambda key: np.sum(key.labels == answers))
    lucky = frontier.verify(innocent, best, 0.005)
    assert lucky["success"] and not lucky["third_party"]
    assert not frontier.verify(innocent, best, 0.005, third_party=True)


def test_answers_outside_the_pair_are_no_evidence_either_way():
    key = drawn_key(b"salt")
    known = {point.tobytes(): label for point, label in zip(key.inputs()[:40], key.labels, strict=False)}
    known |= {np.float32([level] * 4).tobytes(): level for level in (0, 1)}
    verdict = frontier.verify(
        lambda points: np.array([known.get(point.tobytes(), 7) for point in points]), key
    )
    assert verdict["p_value"] == pytest.approx(2.0**-40)
    assert verdict["false_preds"] == verdict["undecided"] == 88 < verdict["max_fals_pred_tolerance"]
