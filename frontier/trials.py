"""A trial: the key put to a suspect under one input convention. And the search for the right convention.

Each trial pays for its share of the threshold beforehand, so the search may look at the labels.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from frontier import statistics
from frontier.key import CONTROLS
from frontier.label_maps import learn_label_map, translate
from frontier.linear_probe import choose_in_pairs, class_separation
from frontier.suspects.answers import FeatureMaps
from frontier.suspects.endpoint import Rejected
from frontier.transcript import Recorder, Settings
from stitchmark.errors import InputError, SuspectError

# A convention or a map whose controls trail the best by more than this is not the suspect's.
_CONTROL_MARGIN = 0.15
# With this few errors, no other convention could do much better.
_CLEAN_ERROR_RATE = 0.1
_FIRST_HEAT = 64
_VOTES_A_CLASS = 10


@dataclass(frozen=True)
class Outcome:
    """A trial's count. `cost` is the logarithm of the factor that its p-value has paid for choices."""

    trial: Trial
    points: int
    coins: int
    errors: int
    label_map: dict[str, int] | None
    cost: float
    at_median: bool = False

    @property
    def log_p(self) -> float:
        return self.trial.test(self.coins)[self.errors] + self.cost

    @property
    def matches(self) -> int:
        return self.coins - self.errors

    def settles(self, bar: float, early_stop: bool) -> bool:
        """Whether nothing is to be gained by asking more."""
        return self.log_p < bar and (early_stop or self.matches >= (1 - _CLEAN_ERROR_RATE) * self.points)


class Trial:
    def __init__(self, recorder: Recorder, settings: Settings, convention: int, cost: float = 0.0) -> None:
        self.convention = convention
        self.test = statistics.sequential_test if settings.early_stop else statistics.binomial_test
        self._recorder, self._key, self._settings, self._cost = recorder, recorder.key, settings, cost
        self._given_map = settings.label_map if isinstance(settings.label_map, dict) else None

    def _controls(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        return self._recorder.answers(self.convention, "controls", count), self._key.control_labels[:count]

    def _learns_map(self) -> bool:
        if self._settings.label_map is None and len(self._key.control_labels):
            return self._controls(1)[0].dtype.kind == "U"
        return self._settings.label_map == "auto"

    @cached_property
    def _learnt_map(self) -> dict[str, int]:
        """Fixed without the labels: the key's class names if the suspect uses those, else by vote."""
        classes = len(np.unique(self._key.control_labels))
        answers, labels = self._controls(max(CONTROLS, _VOTES_A_CLASS * classes))
        voted, named = (
            learn_label_map(answers, labels),
            {name: n for n, name in enumerate(self._key.class_names)},
        )
        by_vote, by_name = (np.mean(translate(answers, names) == labels) for names in (voted, named))
        return named if named and by_name >= by_vote - _CONTROL_MARGIN else voted

    @cached_property
    def control_accuracy(self) -> float | None:
        """On the first controls. None if there are too few to tell."""
        if not len(self._key.control_labels):
            return None
        answers, labels = self._controls(CONTROLS)
        if self._recorder.record.embeddings:
            return class_separation(answers, labels)
        names = learn_label_map(answers, labels) if self._learns_map() else self._given_map
        return float(np.mean(translate(answers, names) == labels))

    @property
    def chance(self) -> float:
        counts = np.unique_counts(self._key.control_labels[:CONTROLS]).counts
        return 0.5 if self._recorder.record.embeddings else counts.max() / counts.sum()

    def is_fed_rightly(self) -> bool:
        """The owner's model gets every control right, so any working classifier is far above guessing."""
        return self.control_accuracy is None or self.control_accuracy >= self.chance + (1 - self.chance) / 3

    def count(self, points: int) -> Outcome:
        """The outcome on the key's first `points`, whose order was fixed before the draw."""
        key, answers = self._key, self._recorder.answers(self.convention, "points", points)
        if self._recorder.record.embeddings:
            return self._outcome(choose_in_pairs(key, self._controls(len(key.control_labels))[0], answers))
        if self._given_map is None or key.pairs is None:
            names = self._learnt_map if self._learns_map() else self._given_map
            return self._outcome(translate(answers, names), names)
        # A given map may have been written with the labels in view, and the controls' cannot have been.
        cost = statistics.label_map_cost(len(np.unique(answers)), len(np.unique(key.pairs)))
        maps = [(self._given_map, cost)] + ([(self._learnt_map, 0.0)] if len(key.control_labels) else [])
        outcomes = [
            self._outcome(translate(answers, names), names, cost + statistics.BIT) for names, cost in maps
        ]
        return min(outcomes, key=lambda outcome: outcome.log_p)

    def at_median(self) -> Outcome:
        """The outcome if the half of the points that scores higher counts as the second class.

        A thief can move a detector's threshold past all of the points. The median is found without labels.
        """
        return replace(self._outcome(self._upper_half("points", len(self._key))), at_median=True)

    def ranks_controls_rightly(self) -> bool:
        """As `is_fed_rightly`, for a threshold that has moved past the controls too."""
        try:
            classes = self._upper_half("controls", CONTROLS)
        except Rejected:
            return False
        return len(classes) > 0 and bool(np.mean(classes == self._key.control_labels[:CONTROLS]) >= 2 / 3)

    def _upper_half(self, part: Literal["controls", "points"], count: int) -> np.ndarray:
        leads = self._recorder.answers(self.convention, part, count, leads=True)[:, 0]
        ranks = np.argsort(np.argsort(leads, stable=True))  # quantised scores tie
        return (ranks >= len(ranks) // 2).astype(int)

    def _outcome(
        self, classes: np.ndarray, names: dict[str, int] | None = None, cost: float = 0.0
    ) -> Outcome:
        """An answer outside its point's pair says nothing about the coin, so it is not counted as one."""
        key, asked = self._key, len(classes)
        coins = asked if key.pairs is None else int((key.pairs[:asked] == classes[:, None]).any(axis=1).sum())
        errors = coins - int((classes == key.labels[:asked]).sum())
        return Outcome(self, asked, coins, errors, names, self._cost + cost)

    def run(self, bar: float) -> Outcome:
        """The outcome on the whole key, or with `early_stop` on as much as it takes to get below `bar`."""
        if not self._settings.early_stop:
            return self.count(len(self._key))
        points, missing = 0, self._cost - bar
        while True:
            # No answer is worth more than one bit, so fewer than this cannot settle it.
            points += max(math.ceil(missing / statistics.BIT), points // 16, 1)
            outcome = self.count(points)
            missing = outcome.log_p - bar
            if missing < 0 or points >= len(self._key):
                return outcome


def settle_reading(recorder: Recorder, settings: Settings) -> None:
    """Find a convention that the suspect accepts, and whether it gives classes, from the controls alone."""
    key, record = recorder.key, recorder.record
    record.embeddings = bool(settings.embeddings)
    if record.embeddings and not (len(key.control_labels) and key.pairs is not None):
        raise InputError("Only a key from `watermark` can be tested on embeddings.")
    if not len(key.control_labels):
        if settings.label_map == "auto":
            raise InputError("Learning a label map needs control images, and this key has none.")
        return
    may_embed = settings.embeddings is settings.label_map is None and key.pairs is not None
    for convention in range(len(record.conventions)):
        record.first = convention
        try:
            recorder.answers(convention, "controls", 1)
            if may_embed and record.classes not in (None, key.control_labels.max() + 1):
                record.embeddings = not Trial(recorder, settings, convention).is_fed_rightly()
            return
        except FeatureMaps:
            if not may_embed:
                raise
            record.embeddings = True
            return
        except Rejected:
            continue
    raise SuspectError(record.rejected[0])


def search(recorder: Recorder, settings: Settings, bar: float) -> Outcome:
    """The best outcome over the conventions, and over the two readings of a suspect with two classes."""
    record = recorder.record
    offered = range(record.first, len(record.conventions))
    costs = [cost + record.two_scores * statistics.BIT for cost in statistics.search_costs(len(offered))]
    trials = [Trial(recorder, settings, one, cost) for one, cost in zip(offered, costs, strict=True)]
    outcome = _search_conventions(trials, len(recorder.key), settings, bar)
    if outcome is None:
        for trial in filter(Trial.ranks_controls_rightly, trials if record.two_scores else []):
            if (found := trial.at_median()).log_p < bar:
                return found
        raise _misfed(trials[0], len(trials))
    if not record.two_scores or outcome.settles(bar, settings.early_stop):
        return outcome
    tried = filter(_passes_controls, dict.fromkeys([trials[0], outcome.trial]))
    moved = [found for trial in tried if (found := trial.at_median()).log_p < bar]
    return min([outcome, *moved], key=lambda one: one.log_p)


def _search_conventions(
    trials: list[Trial], key_length: int, settings: Settings, bar: float
) -> Outcome | None:
    """The outcome under the first convention, or under the suspect's own. None if it works under none."""
    outcomes = []
    if settings.early_stop or _passes_controls(trials[0]):
        outcomes.append(first := trials[0].run(bar))
        if first.settles(bar, settings.early_stop):
            return first
    working = [trial for trial in trials if _passes_controls(trial)]
    if working:
        outcomes.append(_race(working, key_length).run(bar))
    if verified := [outcome for outcome in outcomes if outcome.log_p < bar]:
        return min(verified, key=lambda outcome: outcome.log_p)
    if not working:
        return None
    return max(outcomes, key=lambda outcome: outcome.trial.control_accuracy or 0)


def _passes_controls(trial: Trial) -> bool:
    try:
        return trial.is_fed_rightly()
    except Rejected:
        return False


def _race(trials: list[Trial], key_length: int) -> Trial:
    """Successive halving: those that match fewest labels drop out, and the rest get twice the points."""
    best = max(trial.control_accuracy or 0 for trial in trials)
    trials = [trial for trial in trials if (trial.control_accuracy or 0) >= best - _CONTROL_MARGIN]
    points = _FIRST_HEAT
    while len(trials) > 1:
        trials.sort(key=lambda trial: -trial.count(points).matches)
        trials, points = trials[: (len(trials) + 1) // 2 if points < key_length else 1], 2 * points
    return trials[0]


def _misfed(trial: Trial, conventions: int) -> SuspectError:
    tried = (
        f", and none of {conventions - 1} other ranges and channel orders works" if conventions > 1 else ""
    )
    return SuspectError(
        f"The suspect gets only {trial.control_accuracy:.0%} of the ordinary control images right (guessing "
        f"gives {trial.chance:.0%}){tried}, so there is no verdict. It is being fed wrongly or does another "
        "task: set its input range or input size, set the label map to 'auto' if it renumbered its classes, "
        "or set `embeddings` if it returns those."
    )
