"""What a thief does to a stolen model."""

import contextlib
import io
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from scipy.special import softmax

from frontier.classifier import Classifier, copy_model
from frontier.examples import Examples
from frontier.finetune import LARGEST_RATE, safe_rate
from frontier.key import Key
from frontier.network_parts import NetworkParts, learnt_weights
from frontier.suspects import open_suspect
from frontier.watermarking import Marker, MarkingData, Settings
from stitchmark.augment import augmented
from stitchmark.networks import small

type Predict = Callable[[np.ndarray], np.ndarray]
# A thief who trains gives one result after another, each trained further than the last.
type Attempts = Iterator[Predict]

FINE_TUNING_RATE = 5e-4
RECOVERY_EPOCHS = 0.5
_ROUNDS, _MIN_STEPS, _HEAD_STEPS = 3, 30, 600
_CALIBRATION_EXAMPLES = 128


def _kernels(model: keras.Model) -> list[keras.Variable]:
    return [weight for weight in model.weights if len(weight.shape) > 1 and "kernel" in weight.name]


class Trainee(keras.Model):
    """Lets `fit` train a classifier on its logits."""

    def __init__(self, classifier: Classifier, update_statistics: bool) -> None:
        super().__init__()
        self.inner, self._logits, self._update = classifier.model, classifier.logits, update_statistics
        self.built = True

    def call(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        return self._logits(inputs, training and self._update)


@dataclass(frozen=True)
class Thief:
    """Holds the stolen model and labelled data. The model itself is never changed.

    The key is known only to leave its source examples out of `extract`'s data.
    """

    stolen: Classifier
    data: Examples
    key: Key
    extraction_epochs: float
    seed: int

    @cached_property
    def _parts(self) -> NetworkParts:
        return NetworkParts(self.stolen)

    @cached_property
    def _activations(self) -> np.ndarray:
        return self._parts.stem(self.data)

    @cached_property
    def _rate(self) -> float:
        """A rate that suits a small network wrecks a large one, and a thief would find that out."""
        weights, batch = learnt_weights(self.stolen.model), self.data[:32]

        def logits_with(values: Sequence[tf.Tensor]) -> tf.Tensor:
            with keras.StatelessScope(list(zip(weights, values, strict=True))):
                return self.stolen.logits(tf.constant(batch.inputs()))

        safe = safe_rate(logits_with, [tf.constant(weight.numpy()) for weight in weights], batch.labels)
        return FINE_TUNING_RATE * max(0.1, safe / LARGEST_RATE)

    def _copy(self) -> Classifier:
        copy = Classifier(copy_model(self.stolen.model, self.data), self.data)
        for weight in learnt_weights(copy.model):
            weight.trainable = True
        return copy

    def _batches(self, data: Examples, targets: np.ndarray, reach: int) -> tf.data.Dataset:
        rows = tf.data.Dataset.from_tensor_slices((data.stored, targets)).shuffle(len(data), self.seed)
        batches = rows.batch(min(32 if self._parts.large else 128, self.stolen.batch_size))
        if data.stored.dtype == np.uint8:
            batches = batches.map(
                lambda codes, y: (data.value_range.from_levels(tf.cast(codes, tf.float32)), y)
            )
        return augmented(batches, reach) if data.pictures else batches

    def _train(self, copy: Classifier, epochs: float, boost: float = 1) -> Attempts:
        """Every layer learns, frozen or not. A large network keeps its statistics, as is usual."""
        batches = self._batches(self.data, self.data.labels, 2)
        trainee = Trainee(copy, update_statistics=not self._parts.large)
        for _ in range(_ROUNDS):
            small.train(
                trainee, batches, max(epochs, _MIN_STEPS / len(batches)), learning_rate=boost * self._rate
            )
            yield copy.predict
            epochs = max(epochs, 1)

    def leave_unchanged(self) -> Attempts:
        yield self.stolen.predict

    def fine_tune(self) -> Attempts:
        return self._train(self._copy(), 1)

    def replace_last_layer(self) -> Attempts:
        """A new last layer, and then all layers trained."""
        if not self._parts.large:
            head = _kernels((copy := self._copy()).model)[-1]
            head.assign(keras.initializers.GlorotUniform(self.seed)(head.shape))
            yield next(self._train(copy, 1, 2))
        # Random weights wreck a pretrained backbone, and learn too little from small data: fit them first.
        head = _kernels((copy := self._copy()).model)[-1]
        kernel, bias = self._fit_head(NetworkParts(self.stolen, whole_head=False))
        if head.shape[-1] == 1:
            kernel, bias = np.diff(kernel), np.diff(bias)
        if head.shape == kernel.shape:
            head.assign(kernel)
            for weight in copy.model.weights:
                if weight.path == head.path.removesuffix("kernel") + "bias":
                    weight.assign(bias)
        else:
            head.assign(keras.initializers.GlorotUniform(self.seed)(head.shape))
        yield from self._train(copy, 1, 2)

    def _fit_head(self, parts: NetworkParts) -> tuple[np.ndarray, np.ndarray]:
        """The kernel and bias of a logistic regression on the embeddings."""
        embeddings = parts.embeddings(self._activations)
        mean, scale = embeddings.mean(0), float(np.sqrt(embeddings.var(0).mean())) or 1.0
        head = keras.Sequential([keras.Input(mean.shape), keras.layers.Dense(self.stolen.classes)])
        rows = tf.data.Dataset.from_tensor_slices(((embeddings - mean) / scale, self.data.labels))
        batches = rows.shuffle(len(embeddings), self.seed).batch(128)
        kernel, bias = small.train(head, batches, max(3, _HEAD_STEPS / len(batches))).get_weights()
        return kernel / scale, bias - mean @ kernel / scale

    def replace_head(self) -> Attempts:
        """A new linear head on the backbone, which stays frozen."""
        kernel, bias = self._fit_head(self._parts)
        yield lambda inputs: self._parts.embeddings(self._parts.stem(inputs)) @ kernel + bias

    def prune(self, share: float) -> Attempts:
        """Zero each layer's smallest weights, then train the rest to win accuracy back."""
        copy = self._copy()
        for kernel in _kernels(copy.model)[1:]:
            size = np.abs(kernel.numpy())
            kept = (size > np.quantile(size, share)).astype(size.dtype)
            kernel.assign(kernel * kept)
            kernel.constraint = lambda weights, kept=kept: weights * kept
        return self._train(copy, RECOVERY_EPOCHS)

    def quantise(self) -> Attempts:
        copy = self._copy()
        for kernel in _kernels(copy.model):
            step = max(np.abs(kernel.numpy()).max() / 127, 1e-12)
            kernel.assign(np.round(kernel.numpy() / step) * step)
        yield copy.predict

    def convert_to_int8(self) -> Attempts:
        """TFLite with 8-bit weights and activations. One scale wrecks a table's raw columns, so the second
        attempt leaves the activations to be scaled as they come."""
        rows = self.data.inputs(slice(_CALIBRATION_EXAMPLES))
        for calibration in (lambda: ([row[None]] for row in rows), None):
            converter = tf.lite.TFLiteConverter.from_keras_model(self.stolen.model)
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
            converter.representative_dataset = calibration
            with tempfile.TemporaryDirectory() as folder:
                # The converter reports its steps on stdout, and warns of settings that we do not use.
                with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
                    (path := Path(folder, "int8.tflite")).write_bytes(converter.convert())
                yield partial(open_suspect(path).ask, value_range=self.data.value_range.bounds)

    def lower_rank(self, share: float) -> Attempts:
        """Keep `share` of the singular values of each inner layer, and train only if that costs too much."""
        copy = self._copy()
        for kernel in _kernels(copy.model)[1:-1]:
            left, values, right = np.linalg.svd(kernel.numpy().reshape(-1, kernel.shape[-1]), False)
            values[max(1, round(share * len(values))) :] = 0
            kernel.assign(((left * values) @ right).reshape(kernel.shape))
        yield copy.predict
        yield from self._train(copy, RECOVERY_EPOCHS)

    def overwrite(self) -> Attempts:
        """Mark it with a key as long as the owner's, whatever that costs."""
        copy = self._copy()
        settings = Settings(l=min(len(self.key), len(self.data) // 2), max_loss=0.49, seed=self.seed)
        Marker(copy.model, MarkingData(self.data, self.data[:64], ""), settings).mark(copy.model, None)
        yield copy.predict

    def filter_inputs(self, edit: Callable[[np.ndarray], np.ndarray]) -> Attempts:
        def predict(inputs: np.ndarray) -> np.ndarray:
            codes = self.data.value_range.to_codes(inputs)
            images = codes[..., 0] if codes.shape[3:] == (1,) else codes
            edited = np.stack([edit(image) for image in images]).reshape(codes.shape)
            return self.stolen.predict(self.data.value_range.from_levels(edited))

        yield predict

    def extract(self, scores: bool, disjoint: bool = False) -> Attempts:
        """Train another architecture from scratch on nothing but the stolen model's answers."""
        rows = np.arange(len(self.data))
        if disjoint:
            rows = np.setdiff1d(rows, self.data.nearest(self.key.inputs()))
        data, shape = self.data[rows], self.stolen.shape
        logits = self._parts.logits(self._activations, self._parts.weights)[rows]
        answers = softmax(logits, axis=1) if scores else logits == logits.max(1, keepdims=True)
        sample = data.inputs(slice(1024))
        axis = None if data.pictures else -1
        spread = sample.var(None if data.pictures else tuple(range(sample.ndim - 1)))
        mean = sample.mean(None if data.pictures else tuple(range(sample.ndim - 1)))
        build = small.convnet if self.stolen.model.name == "residual_net" else small.residual_net
        body = (build if data.pictures else small.dense_net)((*shape, 1)[:3], self.stolen.classes)
        scale = keras.layers.Normalization(axis, mean, spread + 1e-12)
        student = keras.Sequential([keras.Input(shape), scale, keras.layers.Reshape((*shape, 1)[:3]), body])
        batches, loss = (
            self._batches(data, answers.astype(np.float32), 1),
            keras.losses.CategoricalCrossentropy(from_logits=True),
        )
        for _ in range(2):
            small.train(student, batches, self.extraction_epochs, loss=loss)
            yield Classifier(student, data).predict
