"""Suspects that run in this process."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from frontier.suspects.endpoint import ColumnKind, Endpoint, InputSpec, only_input, serving_signature
from frontier.suspects.outputs import by_name
from stitchmark.keras_inputs import declared_inputs, infer


def keras_endpoint(model: keras.Model, description: str) -> Endpoint:
    """Run a Keras model as a graph, traced once for each shape of point."""
    spec = InputSpec()
    if inputs := declared_inputs(model):
        _, declared = only_input({tensor.name: tensor for tensor in inputs})
        spec = _input_spec(declared)
    column_kinds: dict[str, ColumnKind | None] = {}
    graphs: dict[tuple[int, ...], Callable[[tf.Tensor], Any]] = {}

    def forward(batch: tf.Tensor) -> dict[str, tf.Tensor]:
        reply = infer(model, batch)
        names = getattr(model, "output_names", ())
        if isinstance(reply, list | tuple) and len(set(names)) == len(names) == len(reply):
            reply = dict(zip(names, reply, strict=True))
        outputs = by_name(reply)
        column_kinds.update({name: _column_kind(output) for name, output in outputs.items()})
        return outputs

    def call(batch: np.ndarray) -> Any:
        shape = batch.shape[1:]
        if shape not in graphs:
            signature = tf.TensorSpec((spec.fixed_batch, *shape), spec.dtype)
            graphs[shape] = tf.function(forward, autograph=False).get_concrete_function(signature)
        return graphs[shape](tf.constant(batch))

    return Endpoint(description, call, spec, column_kinds=column_kinds)


def _column_kind(output: Any) -> ColumnKind | None:
    if not tf.is_symbolic_tensor(output):
        return None
    op = output.op
    while op.type in ("Identity", "Cast", "Reshape", "Squeeze"):
        op = op.inputs[0].op
    if op.type == "Sigmoid":
        return "probability"
    return "logit" if op.type in ("BiasAdd", "MatMul") else None


def saved_model_endpoint(loaded: Any, description: str) -> Endpoint:
    """Call a loaded SavedModel through its serving signature."""
    _, signature = serving_signature(loaded.signatures)
    return signature_endpoint(signature, description, owner=loaded)


def signature_endpoint(signature: Any, description: str, owner: Any = None) -> Endpoint:
    """Call a concrete function. `owner` holds its variables, and is kept alive."""
    declared = signature.structured_input_signature
    specs = [spec for spec in tf.nest.flatten(declared) if isinstance(spec, tf.TensorSpec)]
    _, spec = only_input({spec.name or str(index): spec for index, spec in enumerate(specs)})

    def call(batch: np.ndarray, _owner: Any = owner) -> Any:
        tensor = tf.constant(batch)
        args, kwargs = tf.nest.map_structure(lambda item: tensor if item is spec else item, declared)
        return signature(*args, **kwargs)

    return Endpoint(description, call, _input_spec(spec))


def _input_spec(spec: tf.TensorSpec) -> InputSpec:
    return InputSpec(None if spec.shape.rank is None else tuple(spec.shape.as_list()), spec.dtype.name)
