"""Call a Keras model of one input on a plain batch, however that input was declared."""

from typing import Any

import keras
import tensorflow as tf


def declared_inputs(model: keras.Model) -> list[tf.TensorSpec]:
    """What to feed the model. A subclassed model declares nothing."""
    specs = []
    for tensor in getattr(model, "inputs", None) or []:
        # A Sequential model records the size of the first batch that it saw, but takes any.
        batch_size = None if isinstance(model, keras.Sequential) else tensor.shape[0]
        # A mixed-precision model casts its input by itself.
        dtype = "float32" if "float16" in tensor.dtype else tensor.dtype
        specs.append(tf.TensorSpec((batch_size, *tensor.shape[1:]), dtype, tensor.name))
    return specs


def infer(model: keras.Model, batch: tf.Tensor, training: bool = False) -> Any:
    """The model's outputs, with the batch put in the list or dict that it expects."""
    functional = isinstance(model, keras.Function)
    nested = keras.tree.pack_sequence_as(model.input, [batch]) if functional else batch
    return model(nested, training=training)
