"""What a thief does to a stolen model. Each method returns the result as a map from 8-bit codes to logits."""

from collections.abc import Callable
from dataclasses import dataclass

import keras
import numpy as np
import tensorflow as tf
from scipy.special import softmax

from frontier.classifier import Classifier, Trainable, copy_model
from frontier.examples import Examples
from frontier.marking import mark_classifier
from frontier.value_range import LEVELS, ValueRange
from stitchmark.augment import augmented
from stitchmark.networks import small

Predict = Callable[[np.ndarray], np.ndarray]
FINE_TUNING_RATE = 5e-4
RECOVERY_EPOCHS = 0.5


def _kernels(model: keras.Model) -> list[keras.Variable]:
    return [weight for weight in model.weights if len(weight.shape) > 1 and "kernel" in weight.name]


@dataclass(frozen=True)
class Thief:
    """Holds the stolen model and labelled data. The model itself is never changed."""

    stolen: Classifier
    data: Examples
    extraction_epochs: float
    seed: int

    def _copy(self) -> Classifier:
        return Classifier(copy_model(self.stolen.model, self.data), self.data)

    def _batches(self, targets: np.ndarray) -> tf.data.Dataset:
        rows = tf.data.Dataset.from_tensor_slices((self.data.codes, targets))
        batches = rows.shuffle(len(targets), self.seed).batch(min(128, self.stolen.batch_size))
        return batches.map(lambda codes, y: (tf.cast(codes, tf.float32), y))

    def _train(self, copy: Classifier, epochs: float, rate: float = FINE_TUNING_RATE) -> Predict:
        batches = self._batches(self.data.labels)
        small.train(
            Trainable(copy), augmented(batches) if copy.takes_images else batches, epochs, learning_rate=rate
        )
        return copy.predict

    def fine_tune(self) -> Predict:
        return self._train(self._copy(), 1)

    def replace_last_layer(self) -> Predict:
        copy = self._copy()
        head = _kernels(copy.model)[-1]
        head.assign(keras.initializers.GlorotUniform(self.seed)(head.shape))
        return self._train(copy, 1, 2 * FINE_TUNING_RATE)

    def prune(self, share: float) -> Predict:
        """Zero each layer's smallest weights, then train the rest to win accuracy back."""
        copy = self._copy()
        for kernel in _kernels(copy.model)[1:]:
            size = np.abs(kernel.numpy())
            kept = (size > np.quantile(size, share)).astype(size.dtype)
            kernel.assign(kernel * kept)
            kernel.constraint = lambda weights, kept=kept: weights * kept
        return self._train(copy, RECOVERY_EPOCHS)

    def quantise(self) -> Predict:
        copy = self._copy()
        for kernel in _kernels(copy.model):
            step = max(np.abs(kernel.numpy()).max() / 127, 1e-12)
            kernel.assign(np.round(kernel.numpy() / step) * step)
        return copy.predict

    def lower_rank(self, share: float) -> Predict:
        """Keep `share` of the singular values of each inner layer."""
        copy = self._copy()
        for kernel in _kernels(copy.model)[1:-1]:
            left, values, right = np.linalg.svd(kernel.numpy().reshape(-1, kernel.shape[-1]), False)
            values[max(1, round(share * len(values))) :] = 0
            kernel.assign(((left * values) @ right).reshape(kernel.shape))
        return copy.predict

    def overwrite(self) -> Predict:
        copy = self._copy()
        mark_classifier(copy, self.data, seed=self.seed)
        return copy.predict

    def filter_inputs(self, edit: Callable[[np.ndarray], np.ndarray]) -> Predict:
        def predict(codes: np.ndarray) -> np.ndarray:
            images = codes[..., 0] if codes.shape[3:] == (1,) else codes
            return self.stolen.predict(np.stack([edit(image) for image in images]).reshape(codes.shape))

        return predict

    def extract(self, scores: bool) -> Predict:
        """Train another architecture from scratch on nothing but the stolen model's answers."""
        shape = self.stolen.shape
        build = small.convnet if self.stolen.model.name == "residual_net" else small.residual_net
        body = (build if self.stolen.takes_images else small.dense_net)((*shape, 1)[:3], self.stolen.classes)
        student = keras.Sequential([keras.Input(shape), keras.layers.Reshape((*shape, 1)[:3]), body])
        unit = Examples(self.data.codes, self.data.labels, ValueRange.of(0, 1))
        logits = self.stolen.predict(self.data.codes)
        targets = (
            softmax(logits, axis=1) if scores else np.eye(self.stolen.classes, dtype="f4")[logits.argmax(1)]
        )
        batches = self._batches(targets).map(lambda levels, y: (levels / LEVELS, y))
        loss = keras.losses.CategoricalCrossentropy(from_logits=True)
        batches = augmented(batches, 1) if self.stolen.takes_images else batches
        small.train(student, batches, self.extraction_epochs, loss=loss)
        return Classifier(student, unit).predict
