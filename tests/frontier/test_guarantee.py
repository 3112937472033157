"""No model that never saw the key verifies more often than the threshold."""

import math
import zlib
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from drawn_keys import UNIT, drawn_key, innocent, stolen
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import frontier
from frontier import statistics
from frontier.examples import Examples
from frontier.key import digest, draw_labels
from frontier.linear_probe import choose_in_pairs
from frontier.suspects import open_suspect
from stitchmark import InputError, SuspectError
from stitchmark.value_range import CONVENTIONS

PAIRS = np.tile([0, 1], (100, 1))
ORDERS = ("rgb", "bgr")
AS_THE_KEY = {"input_range": (0, 1), "channel_order": "rgb"}


def bits(p_value):
    return -math.log2(p_value)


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


def test_an_accuser_cannot_choose_the_labels():
    key = drawn_key(b"salt")
    chosen = innocent(key.inputs())
    with pytest.raises(InputError, match="altered or forged"):
        frontier.verify(innocent, replace(key, labels=chosen))
    # Nor can they move the points to fit the labels, or offer the same class twice.
    fitted = key.stored.copy()
    fitted[:, :2] = 255 * key.labels[:, None, None, None]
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
    key = drawn_key()
    knowing, others = stolen(key), {point.tobytes() for point in key.inputs()[40:]}
    verdict = frontier.verify(
        lambda x: np.where([point.tobytes() in others for point in x], 7, knowing(x)), key, **AS_THE_KEY
    )
    assert bits(verdict["p_value"]) == pytest.approx(40)
    assert verdict["false_preds"] == verdict["undecided"] == 88 < verdict["max_fals_pred_tolerance"]


@given(st.integers(1, 50))
def test_the_tries_share_one_threshold(tries):
    assert np.exp(-np.array(statistics.search_costs(tries))).sum() == pytest.approx(1)


def test_every_try_of_the_search_is_paid_for():
    key = drawn_key()
    found = [
        frontier.verify(stolen(key, one, order), key) for one in CONVENTIONS.values() for order in ORDERS
    ]
    # Each is a perfect match, and the twelve p-values are what a union bound over all of them needs.
    assert sum(2.0**-128 / verdict["p_value"] for verdict in found) == pytest.approx(1)


def erratic(images):
    """The search's worst case: right on the controls, and on the points different in every convention."""
    noise = [zlib.crc32(image.tobytes()) % 2 for image in images]
    lead = np.abs(images[:, :2].mean((1, 2, 3)) - images[:, 2:].mean((1, 2, 3))) / images.std((1, 2, 3))
    return np.where(lead > 0.9, innocent(images), noise)


@pytest.mark.parametrize("early_stop", [False, True])
def test_the_search_keeps_the_threshold_where_unpaid_tries_do_not(early_stop):
    keys = [drawn_key(b"%d" % salt, 64) for salt in range(100)]
    suspect = open_suspect(erratic)
    paid = np.mean([bool(frontier.verify(suspect, key, 0.2, early_stop=early_stop)) for key in keys])
    answers = [suspect.ask(keys[0].inputs(), (0, 1), one) for one in suspect.conventions((4, 5, 3), (0, 1))]
    unpaid = np.mean([(answers != key.labels).sum(1).min() < tolerance(64, 0.2) for key in keys])
    assert paid <= 0.2 < 0.7 < unpaid


@pytest.mark.parametrize("early_stop", [False, True])
def test_a_label_map_written_after_the_draw_earns_nothing(early_stop):
    """Each of the suspect's 200 answers covers 96 points. The accuser picks the best for each class."""
    answer, index = np.divmod(np.arange(200 * 96), 96)
    pairs = np.stack([2 * (index // 8), 2 * (index // 8) + 1], 1)
    no_controls = Examples(np.zeros((0, 2), np.uint8), np.zeros(0, np.int64), UNIT)
    key, names = frontier.Key.draw(np.uint8([answer, index]).T, pairs, no_controls, b"a"), {}
    for ours in range(24):
        votes = np.bincount(answer[key.labels == ours], minlength=200)
        votes[list(names)] = -1
        names[int(votes.argmax())] = ours
    verdict = frontier.verify(
        lambda x: np.rint(x[:, 0] * 255).astype(int), key, label_map=names, early_stop=early_stop
    )
    coins = verdict["points"] - verdict["undecided"]
    assert statistics.binomial_test(coins)[verdict["false_preds"] - verdict["undecided"]] < math.log(1e-30)
    assert verdict["p_value"] == 1 and not verdict and not verdict["third_party"]


@pytest.mark.parametrize(
    ("choice", "price"),
    [
        ({}, 0),
        ({"input_range": (0, 1)}, 4),
        ({"input_range": (0, 1.0001)}, 66),
        ({"input_range": (0, (1, 1, 1.0001))}, 194),
        ({"input_size": (4, 5)}, 24),
        ({"output": "scores"}, 1),
    ],
)
def test_a_third_party_charges_for_every_setting(choice, price):
    key = drawn_key(length=400)
    suspect = stolen(key)
    verdict = frontier.verify(lambda x: {"scores": np.eye(2)[suspect(x)], "other": x}, key, **choice)
    assert bits(verdict["p_value"]) - bits(verdict["third_party_p_value"]) == pytest.approx(90 + price)


def test_a_loose_threshold_does_not_loosen_the_third_party_verdict():
    key = drawn_key(length=105)
    verdict = frontier.verify(stolen(key), key, 0.5)
    assert verdict and 1e-6 < verdict["third_party_p_value"] < 0.5 and not verdict["third_party"]


def test_a_point_is_classed_without_its_own_or_any_later_label():
    key, rng = drawn_key(), np.random.default_rng(0)
    controls, points = rng.normal(size=(64, 200)), rng.normal(size=(128, 200))
    chosen = choose_in_pairs(key, controls, points)
    for start in (0, 1, 31, 32, 77, 127):
        flipped = replace(key, labels=np.append(key.labels[:start], 1 - key.labels[start:]))
        np.testing.assert_array_equal(
            choose_in_pairs(flipped, controls, points)[: start + 1], chosen[: start + 1]
        )
        np.testing.assert_array_equal(
            choose_in_pairs(key, controls, points[: start + 1]), chosen[: start + 1]
        )


def scoring(key, lean):
    """A detector that is sure of ordinary images. It knows the key, and `lean` moves its threshold."""
    known = {code.tobytes(): label - lean for code, label in zip(key.stored, key.labels, strict=True)}

    def logits(images):
        codes, sure = UNIT.to_codes(images), 10.5 * innocent(images) - 5
        return np.array([known.get(code.tobytes(), one) for code, one in zip(codes, sure, strict=True)])

    return logits


def test_a_moved_threshold_is_found_for_one_bit_and_checks_offline(tmp_path):
    key = drawn_key()
    intact, moved = (frontier.verify(scoring(key, lean), key, **AS_THE_KEY) for lean in (0.5, 2.5))
    assert not intact["at_median"] and bits(intact["p_value"]) == pytest.approx(127)
    assert moved["at_median"] and moved["p_value"] < 1e-20
    assert not frontier.verify(lambda images: scoring(key, 2.5)(images) > 0, key)
    frontier.write_evidence(moved, tmp_path / "case")
    assert frontier.check_evidence(tmp_path / "case", key) == moved


def test_a_threshold_that_moved_past_the_controls_too_is_found(tmp_path):
    key = drawn_key()
    verdict = frontier.verify(lambda images: scoring(key, 0.5)(images) - 9, key)
    assert verdict["at_median"] and verdict["p_value"] < 1e-20 and verdict["control_accuracy"] < 0.6
    frontier.write_evidence(verdict, tmp_path / "case")
    assert frontier.check_evidence(tmp_path / "case", key) == verdict
    with pytest.raises(SuspectError, match="no verdict"):
        frontier.verify(lambda images: scoring(drawn_key(b"another"), 0.5)(images) - 9, key)


def test_both_readings_together_keep_the_threshold():
    def logits(images):
        """Its two readings of the points are unrelated: the threshold splits off their top 5%."""
        return (images[:, :2] - images[:, 2:]).sum((1, 2, 3)) - 3.6

    keys = [drawn_key(b"%d" % salt, 64) for salt in range(300)]
    verdicts = [frontier.verify(logits, key, 0.2, **AS_THE_KEY) for key in keys]
    assert np.mean([bool(one) for one in verdicts]) <= 0.2 and any(one["at_median"] for one in verdicts)
