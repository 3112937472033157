"""Tell the kinds of suspect apart."""

import os
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from frontier.suspects.address import looks_like_url, parse_address
from frontier.suspects.client import Client
from frontier.suspects.endpoint import Endpoint
from frontier.suspects.feeding import Feeder, Range, checked_range
from frontier.suspects.keras_file import load_keras
from frontier.suspects.layout import MAX_SIDE
from frontier.suspects.local import keras_endpoint, saved_model_endpoint, signature_endpoint
from frontier.suspects.open_inference import open_inference_endpoint
from frontier.suspects.saved_model_file import find_saved_model, load_saved_model
from frontier.suspects.suspect import Suspect
from frontier.suspects.tf_serving import tf_serving_endpoint
from stitchmark.errors import InputError


def open_suspect(
    thing: Any,
    input_range: Range | None = None,
    input_size: tuple[int, int] | None = None,
    output: str | None = None,
) -> Suspect:
    """Open a suspect for questions.

    Args:
        thing: A Keras model, a loaded SavedModel, a path to either, a serving URL, or a callable
            that takes a float32 batch and returns scores or labels. A `Suspect` is returned as it is.
        input_range: The suspect's (low, high), if it differs from that of the points.
        input_size: The suspect's (height, width), if it differs and the suspect does not declare it.
        output: The output to read, if there are several and none is the evident choice.

    Example:
        >>> suspect = open_suspect(lambda pixels: pixels.mean(axis=(1, 2)) > 127, input_range=(0, 255))
        >>> suspect.ask(np.array([[[0.1]], [[0.9]]]), (0, 1))
        array([0, 1])
    """
    if isinstance(thing, Suspect):
        return thing
    bounds = None if input_range is None else checked_range(input_range, "input_range")
    size = None if input_size is None else _checked_size(input_size)
    endpoint = _endpoint(thing)
    return Suspect(endpoint, Feeder(endpoint.spec, bounds, size), None if output is None else str(output))


def _endpoint(thing: Any) -> Endpoint:
    if isinstance(thing, str) and looks_like_url(thing):
        client = Client(parse_address(thing))
        return (tf_serving_endpoint if client.address.protocol == "v1" else open_inference_endpoint)(client)
    if isinstance(thing, str | os.PathLike):
        return _file_endpoint(Path(thing))
    if isinstance(thing, keras.Model):
        return keras_endpoint(thing, f"Keras model {thing.name}")
    if isinstance(thing, tf.types.experimental.ConcreteFunction):
        return signature_endpoint(thing, "TensorFlow function")
    if hasattr(thing, "signatures") and (thing.signatures or not callable(thing)):
        return saved_model_endpoint(thing, "loaded SavedModel")
    if callable(thing):
        # Never its repr: that of a partial or a client can hold credentials.
        return Endpoint(f"callable {getattr(thing, '__name__', type(thing).__name__)}", thing)
    raise InputError(
        "A suspect must be a Keras model, a loaded SavedModel, a path to either, a serving URL or a "
        f"callable. Received: {type(thing).__name__}."
    )


def _file_endpoint(path: Path) -> Endpoint:
    if path.is_dir():
        folder = find_saved_model(path)
        return saved_model_endpoint(load_saved_model(folder), str(folder))
    if path.name == "saved_model.pb" and path.is_file():
        return _file_endpoint(path.parent)
    return keras_endpoint(load_keras(path), str(path))


def _checked_size(size: Any) -> tuple[int, int]:
    sides = np.asarray(size, object)
    if sides.shape != (2,) or not all(isinstance(s, int | np.integer) and 0 < s <= MAX_SIDE for s in sides):
        raise InputError(f"input_size must be (height, width), each in 1..{MAX_SIDE}. Received: {size!r}.")
    return int(sides[0]), int(sides[1])
