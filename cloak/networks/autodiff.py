"""Tracing and gradients: all that the cloak asks of TensorFlow itself."""

import functools
from collections.abc import Callable
from typing import Any

import keras

type Tensor = Any


def traced(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` of float32 tensors as a graph, which is traced once for images of every size."""
    import tensorflow as tf

    def spec(tensor: Tensor) -> tf.TensorSpec:
        return tf.TensorSpec((1, None, None, tensor.shape[3]) if tensor.ndim == 4 else tensor.shape)

    graph = tf.function(function, autograph=False)

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        concrete = graph.get_concrete_function(*keras.tree.map_structure(spec, arguments))
        return concrete(*keras.tree.map_structure(tf.convert_to_tensor, arguments))

    return call


def traced_gradient(loss: Callable[..., Tensor]) -> Callable[..., tuple[Tensor, Tensor | None]]:
    """`loss`, and its gradient with respect to its first argument, or None if that does not reach it."""
    import tensorflow as tf

    def gradient(images: Tensor, *others: Any) -> tuple[Tensor, Tensor | None]:
        with tf.GradientTape() as tape:
            tape.watch(images)
            value = loss(images, *others)
        return value, tape.gradient(value, images)

    return traced(gradient)
