"""Suspects that run in this process."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from frontier.suspects.endpoint import ColumnKind, Endpoint, InputSpec, only_input, serving_signature
from frontier.suspects.outputs import by_name


def keras_endpoint(model: keras.Model, description: str) -> Endpoint:
    """Run a Keras model as a graph, traced once for each shape of point."""
    spec = InputSpec()
    # A subclassed model declares no input.
    inputs = getattr(model, "inputs", None)
    if inputs:
        _, tensor = only_input({tensor.name: tensor for tensor in inputs})
        spec = InputSpec(tuple(tensor.shape), tensor.dtype)
    functional = isinstance(model, keras.Function)
    column_kinds: dict[str, ColumnKind | None] = {}
    graphs: dict[tuple[int, ...], Callable[[tf.Tensor], Any]] = {}

    def forward(batch: tf.Tensor) -> dict[str, tf.Tensor]:
        nested = keras.tree.pack_sequence_as(model.input, [batch]) if functional else batch
        reply = model(nested, training=False)
        if functional and isinstance(reply, list | tuple) and len(set(model.output_names)) == len(reply):
            reply = dict(zip(model.output_names, reply, strict=True))
        outputs = by_name(reply)
        column_kinds.update({name: _column_kind(output) for name, output in outputs.items()})
        return outputs

    def call(batch: np.ndarray) -> Any:
        shape = batch.shape[1:]
        if shape not in graphs:
            signature = tf.TensorSpec((spec.fixed_batch, *shape), spec.dtype)
            graphs[shape] = tf.function(forward).get_concrete_function(signature)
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
    shape = None if spec.shape.rank is None else tuple(spec.shape.as_list())

    def call(batch: np.ndarray, _owner: Any = owner) -> Any:
        tensor = tf.constant(batch)
        args, kwargs = tf.nest.map_structure(lambda item: tensor if item is spec else item, declared)
        return signature(*args, **kwargs)

    return Endpoint(description, call, InputSpec(shape, spec.dtype.name))
