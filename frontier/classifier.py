"""The owner's Keras model as a differentiable map from its inputs to logits."""

from collections.abc import Callable
from functools import cached_property

import keras
import numpy as np
import tensorflow as tf
from scipy import stats

from frontier.examples import Examples
from stitchmark.errors import InputError
from stitchmark.keras_inputs import declared_inputs, infer
from stitchmark.scores import are_probabilities, as_logits, behind_activation

_VALUES_A_BATCH = 2_500_000
# A graph takes longer to trace than it saves on fewer batches.
_BATCHES_FOR_A_GRAPH = 16


def input_shape(model: keras.Model) -> tuple[int | None, ...] | None:
    """The shape of one input, where the model declares it. Refuses a model that cannot be marked."""
    if (backend := keras.backend.backend()) != "tensorflow":
        raise InputError(
            f"Keras is running on {backend}, and marking needs its TensorFlow backend. Save the model as "
            "`.keras`, and mark that file with KERAS_BACKEND=tensorflow. The result loads on any backend."
        )
    if not isinstance(model, keras.Model):
        raise InputError(
            f"Making a key needs gradients and weights, so a Keras model. Received: {type(model).__name__}. "
            "Load it with keras.saving.load_model; a SavedModel can only be verified."
        )
    inputs = declared_inputs(model)
    if len(inputs) > 1:
        raise InputError(f"The model must have one input, but has {len(inputs)}.")
    if inputs and not inputs[0].dtype.is_floating:
        raise InputError(f"FGSM needs a model with a float input, but this one takes {inputs[0].dtype.name}.")
    return tuple(inputs[0].shape[1:]) if inputs else None


class Classifier:
    """In inference mode: batch normalisation keeps its statistics; dropout and augmentation are off."""

    def __init__(self, model: keras.Model, examples: Examples) -> None:
        self.model = model
        self.shape = examples.shape
        self.spec = tf.TensorSpec((None, *self.shape), tf.float32)
        self.batch_size = int(np.clip(_VALUES_A_BATCH // np.prod(self.shape), 8, 256))
        try:
            output = self._output(tf.constant(examples.inputs(slice(16))))
        except InputError:
            raise
        except (ValueError, TypeError, tf.errors.InvalidArgumentError) as error:
            raise InputError(f"The model does not take inputs of shape {self.shape}: {error}") from error
        scores = behind_activation(output).numpy()
        if scores.ndim != 2:
            raise InputError(f"The model must return one score a class, but returns shape {scores.shape}.")
        self.classes = max(2, scores.shape[1])
        if examples.labels.max() >= self.classes:
            raise InputError(f"The model has {self.classes} classes, but a label is {examples.labels.max()}.")
        _refuse_multi_label(model, np.asarray(output, np.float32))
        self._gives_probabilities = are_probabilities(scores)

    def _output(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        outputs = keras.tree.flatten(infer(self.model, inputs, training))
        if len(outputs) != 1:
            raise InputError(f"The model must have one output, but has {len(outputs)}. Wrap the one to mark.")
        return outputs[0]

    def logits(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        """(N, classes). A single output counts as two classes."""
        return as_logits(behind_activation(self._output(inputs, training)), self._gives_probabilities)

    @cached_property
    def _graph(self) -> Callable[[tf.Tensor], tf.Tensor]:
        return tf.function(self.logits, autograph=False).get_concrete_function(self.spec)

    def predict(self, inputs: np.ndarray | Examples) -> np.ndarray:
        many = len(inputs) > _BATCHES_FOR_A_GRAPH * self.batch_size
        return finite(self.in_batches(self._graph if many else self.logits, inputs))

    def in_batches(
        self, function: Callable[[tf.Tensor], tf.Tensor], rows: np.ndarray | Examples
    ) -> np.ndarray:
        take = rows.inputs if isinstance(rows, Examples) else rows.__getitem__
        return np.concatenate([function(tf.constant(take(at))) for at in self.batches(len(rows))])

    def batches(self, count: int) -> list[slice]:
        return [slice(start, start + self.batch_size) for start in range(0, count, self.batch_size)]


def finite(logits: np.ndarray) -> np.ndarray:
    if not np.isfinite(logits).all():
        raise InputError("The model returns NaN or infinite scores.")
    return logits


def _refuse_multi_label(model: keras.Model, output: np.ndarray) -> None:
    """Sigmoids that were trained to pick one class are a common slip, and harmless."""
    if output.ndim != 2 or output.shape[1] == 1 or output.min() < 0 or output.max() > 1:
        return
    loss = getattr(model, "loss", None)
    picks_one = "categorical" in str(getattr(loss, "name", loss)) or are_probabilities(output)
    if not picks_one and np.mean((output > 0.5).sum(1) > 1) > 0.25:
        raise InputError(
            "This is a multi-label model: it says yes to several classes at once, and a key needs a choice "
            "of one. Mark one of its outputs as a binary classifier, "
            "`keras.Model(model.input, model.output[:, :1])`, and check what that does to the others."
        )


def require_fit(logits: np.ndarray, examples: Examples) -> None:
    """Refuse data that the model gets wrong in whole or by the class: it is not as the owner uses it."""
    answers, totals = logits.argmax(1), np.bincount(examples.labels)
    classes = np.flatnonzero(totals)
    if len(classes) == 1:
        raise InputError("The data has a single class; a key needs at least two.")
    right = np.bincount(examples.labels, answers == examples.labels)
    accuracy, chance = right.sum() / len(examples), 1 / len(classes)
    if accuracy < chance + 0.1 * (1 - chance):
        raise InputError(
            f"The model gets only {accuracy:.0%} of the data right. Check that it is trained, that its "
            "classes are these and in this order, and which input range it expects."
        )
    missed = (right < 0.1 * totals) & (stats.binom.cdf(right, totals, 0.4) < 0.01 / len(classes))
    if missed.any():
        calls = [
            (label, np.bincount(answers[examples.labels == label]).argmax())
            for label in np.flatnonzero(missed).tolist()
        ]
        listed = "; ".join(f"{examples.name(ours)} as class {theirs}" for ours, theirs in calls[:5])
        raise InputError(
            f"The model nearly always gets {len(calls)} of the data's classes wrong. It answers {listed}. "
            "Number the classes in the model's order (folders count in sorted order), or leave out those "
            "that it does not know."
        )


def copy_model(model: keras.Model, examples: Examples) -> keras.Model:
    """An independent copy with the same weights. It is not compiled."""
    copy = keras.models.clone_model(model)
    Classifier(copy, examples)  # its first call builds a subclassed model
    copy.set_weights(model.get_weights())
    return copy
