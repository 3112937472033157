"""A classifier's graph in three parts: a fixed stem, the body that carries the mark, and a fixed head.

The stem of a large network runs once for each input, and its output is kept. The head stays as it is, so
that the mark lies in the embeddings and outlives a new head. The parts are found in the traced graph, and so
in nested and subclassed models alike. They take the weights as arguments: neither the model's weights nor
its trainable flags are touched.
"""

import itertools
import math
from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from frontier.classifier import Classifier, finite
from frontier.examples import Examples
from stitchmark.errors import InputError

# Multiplications for one input, from which on it pays to keep the stem's output.
_LARGE = 50e6
_BODY_SHARE = 1 / 8
_LEARNT = ("kernel", "bias", "gamma", "beta", "embeddings")
_PRODUCTS = ("Conv", "MatMul", "Einsum")


def learnt_weights(model: keras.Model) -> list[keras.Variable]:
    """The trainable weights and the frozen ones, without statistics such as batch normalisation's."""
    return [
        weight
        for weight in model.weights
        if "float" in weight.dtype and (weight.trainable or weight.name.endswith(_LEARNT))
    ]


class NetworkParts:
    """`weights` are the body's, and `large` says whether there is a stem.

    The head is the dense layers at the end, or without `whole_head` only the last of them.
    """

    def __init__(self, classifier: Classifier, whole_head: bool = True) -> None:
        self.classifier = classifier
        learnt = learnt_weights(classifier.model)

        def call(inputs: tf.Tensor, *values: tf.Tensor) -> tf.Tensor:
            with keras.StatelessScope(list(zip(learnt, values, strict=True))):
                return classifier.logits(inputs)

        specs = [tf.TensorSpec(weight.shape, weight.dtype) for weight in learnt]
        whole = tf.compat.v1.wrap_function(call, [classifier.spec, *specs])
        inputs, *slots = whole.inputs[: 1 + len(learnt)]
        [logits] = whole.outputs
        cut, embeddings = _joints(inputs, logits, whole_head)
        self.large = cut is not inputs
        in_stem, in_body = _ancestors(cut), _ancestors(logits if embeddings is inputs else embeddings)
        trained = [slot.op in in_body and slot.op not in in_stem for slot in slots]
        self.weights = [weight for weight, wanted in zip(learnt, trained, strict=True) if wanted]
        if not self.weights:
            raise InputError("The model has no weights that could learn a key.")
        self._fixed = [
            None if wanted else tf.constant(w.numpy()) for w, wanted in zip(learnt, trained, strict=True)
        ]
        self._stem = whole.prune([inputs, *slots], cut) if self.large else None
        self._rest = whole.prune([cut, *slots], [embeddings, logits])

    def _all(self, body: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        given = iter(body)
        return [tf.convert_to_tensor(next(given)) if fixed is None else fixed for fixed in self._fixed]

    def stem(self, inputs: np.ndarray | Examples) -> np.ndarray:
        """What the body takes."""
        if not (run := self._stem):
            return inputs.inputs() if isinstance(inputs, Examples) else inputs
        values = self._all(self.weights)
        return self.classifier.in_batches(lambda batch: run(batch, *values), inputs)

    def rest(self, activations: tf.Tensor, body: Sequence[tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
        """(embeddings, logits) with `body` in place of `weights`."""
        embeddings, logits = self._rest(activations, *self._all(body))
        return tf.cast(embeddings, tf.float32), logits

    def logits(self, activations: np.ndarray, body: Sequence[tf.Tensor]) -> np.ndarray:
        body = [tf.convert_to_tensor(weight) for weight in body]
        return finite(self.classifier.in_batches(lambda batch: self.rest(batch, body)[1], activations))

    def embeddings(self, activations: np.ndarray) -> np.ndarray:
        body = [tf.convert_to_tensor(weight) for weight in self.weights]
        found = self.classifier.in_batches(lambda batch: self.rest(batch, body)[0], activations)
        return found.reshape(len(found), -1)


def _ancestors(tensor: tf.Tensor) -> set[tf.Operation]:
    found, waiting = set(), [tensor.op]
    while waiting:
        if (operation := waiting.pop()) not in found:
            found.add(operation)
            waiting += [source.op for source in operation.inputs]
    return found


def _size(tensor: tf.Tensor) -> int:
    """The number of values, leaving out axes of unknown length such as the batch's."""
    return math.prod(length or 1 for length in tensor.shape) if tensor.shape.rank else 1


def _joints(inputs: tf.Tensor, logits: tf.Tensor, whole_head: bool) -> tuple[tf.Tensor, tf.Tensor]:
    """The tensors at which the stem and the body end."""
    needed, flowing = _ancestors(logits), {inputs.op}
    path: list[tf.Operation] = []
    for operation in logits.graph.get_operations():
        if operation in needed and any(source.op in flowing for source in operation.inputs):
            flowing.add(operation)
            path.append(operation)
    kernels = {
        operation: _size(operation.inputs[1])
        for operation in path
        if any(kind in operation.type for kind in _PRODUCTS) and operation.inputs[1].op not in flowing
    }
    return _cut(inputs, path, kernels), _embeddings(inputs, kernels, whole_head)


def _cut(inputs: tf.Tensor, path: list[tf.Operation], kernels: dict[tf.Operation, int]) -> tf.Tensor:
    """The last tensor that everything passes through and that leaves the body enough of the arithmetic."""
    work = {op: size * _size(op.outputs[0]) / (op.outputs[0].shape[-1] or 1) for op, size in kernels.items()}
    last_use = {source.ref(): index for index, op in enumerate(path) for source in op.inputs}
    total = left = sum(work.values())
    cut, live = inputs, {inputs.ref()}
    for index, operation in enumerate(path if total > _LARGE else []):
        if left < _BODY_SHARE * total:
            break
        if len(live) == 1 and left < total:
            tensor = next(iter(live)).deref()
            by_example = tensor.shape.rank in (3, 4) and tensor.shape[0] is None
            if by_example and tensor.shape[1:].is_fully_defined() and _size(tensor) <= _size(inputs):
                cut = tensor
        left -= work.get(operation, 0)
        live = {
            one for one in live | {out.ref() for out in operation.outputs} if last_use.get(one, 0) > index
        }
    return cut


def _embeddings(inputs: tf.Tensor, kernels: dict[tf.Operation, int], whole_head: bool) -> tf.Tensor:
    """What the dense layers at the end take. If they are most of the network, only the last is its head."""
    head = list(itertools.takewhile(lambda op: op.type == "MatMul", reversed(kernels)))
    if not head or len(kernels) == 1:
        return inputs
    small = sum(kernels[op] for op in head) < sum(kernels.values()) * 2 / 3
    return head[-1 if small and whole_head else 0].inputs[0]
