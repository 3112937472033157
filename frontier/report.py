"""What marking did to a model's answers, and whether that is within the owner's limit."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class MarkingReport:
    """What `watermark` measured, on the inputs as the model's owner gives them. It prints as a summary.

    Attributes:
        accuracy_before: The unmarked model's accuracy.
        accuracy_after: The marked model's.
        measured_on: Which data that is, in words.
        key_errors: How many of the key's points the marked model gets wrong.
        examples: How many examples were measured.
        answers_changed: The share of them that now get another answer, better or worse.
        worst_class: The class whose recall fell most, by its name if the data gave one.
        recall_before: That class's recall in the unmarked model.
        recall_after: And in the marked one.
        strength: The share of the change in weights that was kept. `max_loss` may have lowered it.
        input_range: The range that pictures were given in, as text. None for other data.
    """

    accuracy_before: float
    accuracy_after: float
    measured_on: str
    key_errors: int
    examples: int
    answers_changed: float
    worst_class: str
    recall_before: float
    recall_after: float
    strength: float
    input_range: str | None

    def __str__(self) -> str:
        lost = (
            f"Class {self.worst_class} lost most: its recall went from {self.recall_before:.1%} to "
            f"{self.recall_after:.1%}."
            if self.recall_after < self.recall_before
            else "No class lost recall."
        )
        return (
            f"Input range: {self.input_range or 'the values as given'}.\n"
            f"Accuracy on {self.measured_on} ({self.examples:,} examples): {self.accuracy_before:.2%} before "
            f"marking, {self.accuracy_after:.2%} after.\n"
            f"{self.answers_changed:.1%} of the answers changed. {lost}\n"
            f"Key errors: {self.key_errors}, at strength {self.strength:.2g}."
        )


@dataclass(frozen=True)
class Change:
    """A model's answers to the same labelled examples, before and after."""

    labels: np.ndarray
    before: np.ndarray
    after: np.ndarray

    def recalls(self, answers: np.ndarray) -> np.ndarray:
        return np.bincount(self.labels, answers == self.labels) / np.maximum(np.bincount(self.labels), 1)

    @property
    def worst_class(self) -> int:
        return int(np.argmax(self.recalls(self.before) - self.recalls(self.after)))

    def loss(self, standard_errors: float = 0) -> float:
        """The fall in accuracy or in mean recall, whichever is larger, less so many standard errors.

        Mean recall counts too, since a model can gain accuracy by giving up its rare class.
        """
        lost = (self.before == self.labels).astype(float) - (self.after == self.labels)
        totals = np.bincount(self.labels)
        by_class = lost * len(lost) / (np.count_nonzero(totals) * totals[self.labels])
        return max(one.mean() - standard_errors * one.std() / np.sqrt(len(one)) for one in (lost, by_class))
