"""The owner's Keras model as a differentiable map from 8-bit levels to logits."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from frontier.examples import Examples
from stitchmark.errors import InputError
from stitchmark.keras_inputs import declared_inputs, infer
from stitchmark.scores import are_probabilities, as_logits, behind_activation

_VALUES_A_BATCH = 2_500_000


def input_shape(model: Any) -> tuple[int | None, ...] | None:
    """The shape of one input, where the model declares it."""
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


def traced(function: Callable[..., tf.Tensor], *inputs: tf.TensorSpec) -> Callable[..., tf.Tensor]:
    """One graph for every batch size. Plain Python control flow needs no AutoGraph, which is slow."""
    graph = tf.function(function, autograph=False).get_concrete_function(*inputs)
    return lambda *arrays: graph(*map(tf.constant, arrays))


class Classifier:
    """In inference mode: batch normalisation keeps its statistics; dropout and augmentation are off."""

    def __init__(self, model: keras.Model, examples: Examples) -> None:
        self.model = model
        self.value_range = examples.value_range
        self.shape = examples.codes.shape[1:]
        self.batch_size = int(np.clip(_VALUES_A_BATCH // np.prod(self.shape), 8, 256))
        self._gives_probabilities = False
        self._inspect(examples)
        self._predict = traced(self.logits, self.spec)

    @property
    def spec(self) -> tf.TensorSpec:
        return tf.TensorSpec((None, *self.shape), tf.float32)

    @property
    def takes_images(self) -> bool:
        return len(self.shape) == 2 or (len(self.shape) == 3 and self.shape[-1] in (1, 3))

    def _scores(self, levels: tf.Tensor, training: bool = False) -> tf.Tensor:
        outputs = keras.tree.flatten(infer(self.model, self.value_range.from_levels(levels), training))
        if len(outputs) != 1:
            raise InputError(f"The model must have one output, but has {len(outputs)}. Wrap the one to mark.")
        return behind_activation(outputs[0])

    def _inspect(self, examples: Examples) -> None:
        try:
            scores = self._scores(tf.constant(examples.codes[:16], tf.float32)).numpy()
        except InputError:
            raise
        except (ValueError, TypeError, tf.errors.InvalidArgumentError) as error:
            raise InputError(f"The model does not take inputs of shape {self.shape}: {error}") from error
        if scores.ndim != 2:
            raise InputError(f"The model must return one score a class, but returns shape {scores.shape}.")
        self.classes = max(2, scores.shape[1])
        if examples.labels.max() >= self.classes:
            raise InputError(f"The model has {self.classes} classes, but a label is {examples.labels.max()}.")
        self._gives_probabilities = are_probabilities(scores)

    def logits(self, levels: tf.Tensor, training: bool = False) -> tf.Tensor:
        """(N, classes) for float32 inputs on the scale 0..255. A single output counts as two classes."""
        return as_logits(self._scores(levels, training), self._gives_probabilities)

    def predict(self, levels: np.ndarray) -> np.ndarray:
        logits = np.concatenate([self._predict(levels[at].astype(np.float32)) for at in self.batches(levels)])
        if not np.isfinite(logits).all():
            raise InputError("The model returns NaN or infinite scores.")
        return logits

    def batches(self, rows: Any) -> list[slice]:
        return [slice(start, start + self.batch_size) for start in range(0, len(rows), self.batch_size)]

    def accuracy(self, examples: Examples) -> float:
        return float(np.mean(self.predict(examples.codes).argmax(1) == examples.labels))


class Trainable(keras.Model):
    """Lets `fit` train the owner's model on levels and logits, leaving its optimiser and loss alone."""

    def __init__(self, classifier: Classifier, inference_mode: bool = False) -> None:
        super().__init__()
        self.inner, self._logits, self._inference_mode = classifier.model, classifier.logits, inference_mode
        self.built = True

    def call(self, levels: tf.Tensor, training: bool = False) -> tf.Tensor:
        return self._logits(levels, training and not self._inference_mode)


def copy_model(model: keras.Model, examples: Examples) -> keras.Model:
    """An independent copy with the same weights. It is not compiled."""
    copy = keras.models.clone_model(model)
    Classifier(copy, examples)  # its first call builds a subclassed model
    copy.set_weights(model.get_weights())
    return copy
