"""A suspect that answers points with labels, and telling the kinds of suspect apart."""

import os
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from frontier.suspects.answers import ColumnReader, by_name, checked_rows, choose, probe_points, read_rows
from frontier.suspects.endpoint import BatchTooLarge, Endpoint, quote
from frontier.suspects.http import Client, looks_like_url, parse_address
from frontier.suspects.inputs import MAX_SIDE, Feeder, Range, checked_range, spread
from frontier.suspects.keras_model import keras_endpoint, load_keras
from frontier.suspects.saved_model import (
    find_saved_model,
    load_saved_model,
    saved_model_endpoint,
    signature_endpoint,
)
from frontier.suspects.servers import open_inference_endpoint, tf_serving_endpoint
from stitchmark.errors import InputError, StitchmarkError, SuspectError

MAX_FIXED_BATCH_VALUES = 2**28


class Suspect:
    """A model under test. `open_suspect` makes one.

    Attributes:
        queries: Images sent so far, with probes and the padding of a fixed batch size.
        classes: The number of classes once a score for each has been seen, else None.
        description: A short name that holds no credentials.
    """

    def __init__(self, endpoint: Endpoint, feeder: Feeder, output: str | None) -> None:
        self.queries = 0
        self.classes: int | None = None
        self.description = quote(endpoint.description, 200)
        self._endpoint = endpoint
        self._feeder = feeder
        self._output = output
        self._max_rows = endpoint.max_rows
        self._form: str | None = None
        self._column: ColumnReader | None = None

    def ask(self, points: np.ndarray, value_range: Range) -> np.ndarray:
        """The suspect's label for each point: shape (N,), int64 class indices or str names.

        Args:
            points: Shape (N, ...), as the owner's model takes them.
            value_range: The (low, high) that they live in, each a number or one number a channel.

        Raises:
            SuspectError: A query failed, or an answer is not usable.
        """
        bounds = checked_range(value_range, "value_range")
        points = np.asarray(points, np.float32)
        if points.ndim < 2 or 0 in points.shape[1:]:
            raise InputError(f"points must have shape (N, ...). Received shape {points.shape}.")
        if not len(points):
            return np.empty(0, np.int64)
        answers = self._answers(points, bounds)
        if answers.dtype.kind != "f":
            return answers

        def probe() -> np.ndarray:
            low, high = spread(bounds, points.shape[1:])
            probes = low + probe_points(points.shape[1:]) * (high - low)
            return self._answers(probes.astype(np.float32), bounds)

        self._column = self._column or ColumnReader(self._endpoint.column_kinds.get(str(self._output)))
        return self._column.read(answers, probe)

    def _answers(self, points: np.ndarray, bounds: np.ndarray) -> np.ndarray:
        fixed = self._endpoint.spec.fixed_batch
        sample = self._feeder.prepare(points[:1], bounds)
        values = max(points[0].size, len(sample.flat[0]) if sample.dtype == object else sample.size)
        if fixed and fixed * values > MAX_FIXED_BATCH_VALUES:
            raise SuspectError(
                f"A batch holds at most 2^28 values. The suspect insists on {fixed} points of {values} each."
            )
        parts = []
        done = 0
        while done < len(points):
            rows = fixed or max(1, min(self._max_rows, self._endpoint.max_values // values))
            batch = self._feeder.prepare(points[done : done + rows], bounds)
            count = len(batch)
            if fixed:
                batch = batch[np.arange(fixed) % count]
            try:
                parts.append(self._answer_batch(batch)[:count])
                done += count
            except BatchTooLarge:
                if fixed or count == 1:
                    raise
                self._max_rows = count // 2
        return np.concatenate(parts)

    def _answer_batch(self, batch: np.ndarray) -> np.ndarray:
        self.queries += len(batch)
        try:
            reply = self._endpoint.call(batch)
        except BatchTooLarge:
            self.queries -= len(batch)
            raise
        except StitchmarkError:
            raise
        except Exception as error:
            # TensorFlow puts the cause after a long trace.
            cause = error.message.strip()[-300:] if isinstance(error, tf.errors.OpError) else error
            raise SuspectError(
                f"The suspect failed on a {batch.dtype} batch of shape {batch.shape}: "
                f"{type(error).__name__}: {quote(cause)}"
            ) from error
        outputs = by_name(reply)
        self._output = choose(outputs, self._output)
        rows = checked_rows(outputs[self._output], len(batch))
        answers = read_rows(rows)
        width = rows.shape[1]
        form = {"f": "a float", "U": "a name"}.get(answers.dtype.kind, "an index")
        form = f"{width} scores" if width > 1 else form
        if self._form not in (None, form):
            raise SuspectError(f"The suspect answered with {self._form} an image, and then with {form}.")
        self._form = form
        self.classes = width if width > 1 else None
        return answers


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
