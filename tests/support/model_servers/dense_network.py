"""What the real servers serve. Their environments have neither TensorFlow nor stitchmark."""

import io
from itertools import batched

import numpy as np
from PIL import Image


def predict(model, batch):
    """The output's name and value.

    Args:
        model: `weights` is an .npz of kernels and biases in turn. `answer` is "FP32" or "FP16" for scores,
            "index", or a list of class names.
    """
    if batch.dtype == object:
        batch = np.array([Image.open(io.BytesIO(file)) for file in batch.flat])
    values = batch.reshape(len(batch), -1) / np.float32(255 if batch.dtype == np.uint8 else 1)
    with np.load(model["weights"]) as weights:
        for layer, (kernel, bias) in enumerate(batched(weights.values(), 2, strict=True)):
            values = (np.maximum(values, 0) if layer else values) @ kernel + bias
    match model.get("answer", "FP32"):
        case "index":
            return "label", values.argmax(axis=1)
        case [*names]:
            return "label", np.array(names, object)[values.argmax(axis=1)]
        case datatype:
            return "scores", values.astype({"FP32": np.float32, "FP16": np.float16}[datatype])
