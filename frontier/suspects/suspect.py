"""A suspect that answers points with labels or embeddings, and telling the kinds of suspect apart."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from frontier.suspects.answers import (
    ColumnReader,
    checked_rows,
    choose,
    probe_points,
    read_embeddings,
    read_outputs,
    read_rows,
)
from frontier.suspects.endpoint import BatchTooLarge, Endpoint, Rejected, quote
from frontier.suspects.http import Client, looks_like_url, parse_address
from frontier.suspects.inputs import (
    ChannelOrder,
    Convention,
    Feeder,
    channels_first,
    checked_range,
    checked_size,
    spread,
)
from frontier.suspects.runtimes import onnx_endpoint, tflite_endpoint
from frontier.suspects.servers import open_inference_endpoint, tf_serving_endpoint, upload_endpoint
from stitchmark.errors import InputError, StitchmarkError, SuspectError
from stitchmark.value_range import CONVENTIONS, Bounds, ValueRange

MAX_FIXED_BATCH_VALUES = 2**28


class LoadedSavedModel(Protocol):
    signatures: object


type SuspectSource = Suspect | str | os.PathLike[str] | LoadedSavedModel | Callable[[np.ndarray], object]


@dataclass(frozen=True)
class SuspectOptions:
    """What the user said about a suspect, as `open_suspect` describes it. None leaves a choice open."""

    input_range: ValueRange | None = None
    channel_order: ChannelOrder | None = None
    input_size: tuple[int, int] | None = None
    output: str | None = None
    upload: str | None = None


class Suspect:
    """A model under test. `open_suspect` makes one.

    Attributes:
        queries: Images sent so far, with probes and the padding of a fixed batch size.
        classes: The number of classes once a score for each has been seen, else None.
        outputs: The number of outputs, once it has answered.
        convention: The range and channel order that were given.
        description: A short name that holds no credentials.
        address: Its path or URL, if it has one, without credentials.
        sha256: The digest of its files, or of a Keras model's weights.
    """

    def __init__(self, endpoint: Endpoint, options: SuspectOptions) -> None:
        self.queries = 0
        self.classes: int | None = None
        self.outputs = 1
        self.description = quote(endpoint.description, 200)
        self.address, self.sha256 = endpoint.address, endpoint.sha256
        self.options = options
        self._endpoint = endpoint
        self.convention = Convention(options.input_range, options.channel_order or "rgb")
        self._output = options.output
        self._max_rows = endpoint.max_rows
        self._form: str | None = None
        self._column: ColumnReader | None = None

    def ask(
        self, points: np.ndarray, value_range: Bounds, convention: Convention | None = None
    ) -> np.ndarray:
        """Ask for labels.

        Args:
            points: Shape (N, ...), as the owner's model takes them.
            value_range: The (low, high) that they live in, each a number or one number a channel.
            convention: How to send them, in place of the range and channel order that were given.

        Returns:
            Shape (N,): int64 class indices, or str names.

        Raises:
            SuspectError: A query failed, or an answer is not usable.
        """
        own, feeder = checked_range(value_range, "value_range"), self._feeder(convention)
        points = _checked_points(points)
        if not len(points):
            return np.empty(0, np.int64)
        answers = self._in_batches(points, own, feeder, self._labels)
        if answers.dtype.kind != "f":
            return answers

        def probe() -> np.ndarray:
            low, high = spread(own, points.shape[1:])
            probes = low + probe_points(points.shape[1:]) * (high - low)
            return self._in_batches(probes.astype(np.float32), own, feeder, self._labels)

        self._column = self._column or ColumnReader(self._endpoint.column_kinds.get(str(self._output)))
        return self._column.read(answers, probe)

    def embed(
        self, points: np.ndarray, value_range: Bounds, convention: Convention | None = None
    ) -> np.ndarray:
        """As `ask`, but returns the output as one float32 vector a point."""
        own = checked_range(value_range, "value_range")
        return self._in_batches(_checked_points(points), own, self._feeder(convention), self._embeddings)

    @property
    def scores_two_classes(self) -> bool:
        """Whether its answers so far were one float an image, or two scores."""
        return self._form in ("a float", "2 scores")

    def leads(
        self, points: np.ndarray, value_range: Bounds, convention: Convention | None = None
    ) -> np.ndarray:
        """As `ask`, but returns a float32 column that rises with the second of two classes."""
        own = checked_range(value_range, "value_range")
        return self._in_batches(_checked_points(points), own, self._feeder(convention), self._leads)

    def conventions(self, shape: tuple[int, ...], value_range: Bounds) -> list[Convention]:
        """The usual ways to send pictures of `shape` that the options leave open, the given one first.

        No two send the same values, so a suspect that takes image files has only its channel order open.
        """
        own, options = checked_range(value_range, "value_range"), self.options
        sample = own.from_levels(np.random.default_rng(0).integers(0, 256, (1, *shape))).astype(np.float32)
        ranges = [options.input_range] if options.input_range else [None, *CONVENTIONS.values()]
        orders: list[ChannelOrder] = [options.channel_order] if options.channel_order else ["rgb", "bgr"]
        sent = {self.convention: self._feeder(None).prepare(sample, own)}
        for convention in (Convention(one, order) for order in orders for one in ranges):
            try:
                batch = self._feeder(convention).prepare(sample, own)
            except InputError:  # It is for colour images, and these are grey.
                continue
            if not any(_same(batch, other) for other in sent.values()):
                sent[convention] = batch
        return list(sent)

    def _feeder(self, convention: Convention | None) -> Feeder:
        return Feeder(self._endpoint.spec, convention or self.convention, self.options.input_size)

    def _in_batches(
        self, points: np.ndarray, own: ValueRange, feeder: Feeder, read: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        fixed = self._endpoint.spec.fixed_batch
        sample = feeder.prepare(points[:1], own)
        values = max(points[0].size, len(sample.flat[0]) if sample.dtype == object else sample.size)
        if fixed and fixed * values > MAX_FIXED_BATCH_VALUES:
            raise SuspectError(
                f"A batch holds at most 2^28 values. The suspect insists on {fixed} points of {values} each."
            )
        parts = []
        done = 0
        while done < len(points):
            rows = fixed or max(1, min(self._max_rows, self._endpoint.max_values // values))
            batch = feeder.prepare(points[done : done + rows], own)
            count = len(batch)
            if fixed:
                batch = batch[np.arange(fixed) % count]
            try:
                parts.append(read(batch)[:count])
                done += count
            except BatchTooLarge:
                if fixed or count == 1:
                    raise
                self._max_rows = count // 2
        return np.concatenate(parts)

    def _call(self, batch: np.ndarray, embeddings: bool) -> Any:
        """The chosen output for one batch."""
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
            cause = str(getattr(error, "message", error)).strip()[-300:]
            # A callable that lost its connection has said nothing about these values.
            raise (SuspectError if isinstance(error, OSError) else Rejected)(
                f"The suspect failed on a {batch.dtype} batch of shape {batch.shape}: "
                f"{type(error).__name__}: {quote(cause)}"
            ) from error
        outputs = read_outputs(reply, self.options.output)
        self._output, self.outputs = choose(outputs, self._output, embeddings), len(outputs)
        return outputs[self._output]

    def _labels(self, batch: np.ndarray) -> np.ndarray:
        return self._read(batch)[1]

    def _leads(self, batch: np.ndarray) -> np.ndarray:
        rows = self._read(batch)[0].astype(np.float32)
        return np.diff(rows) if rows.shape[1] == 2 else rows

    def _read(self, batch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = checked_rows(self._call(batch, embeddings=False), len(batch))
        answers = read_rows(rows)
        width = rows.shape[1]
        form = {"f": "a float", "U": "a name"}.get(answers.dtype.kind, "an index")
        self._keep_form(f"{width} scores" if width > 1 else form)
        self.classes = width if width > 1 else None
        return rows, answers

    def _embeddings(self, batch: np.ndarray) -> np.ndarray:
        vectors = read_embeddings(
            self._call(batch, embeddings=True), len(batch), channels_first(batch.shape[1:])
        )
        self._keep_form(f"{vectors.shape[1]} scores")
        return vectors

    def _keep_form(self, form: str) -> None:
        if self._form not in (None, form):
            raise SuspectError(f"The suspect answered with {self._form} an image, and then with {form}.")
        self._form = form


def _checked_points(points: np.ndarray) -> np.ndarray:
    points = np.asarray(points, np.float32)
    if points.ndim < 2 or 0 in points.shape[1:]:
        raise InputError(f"points must have shape (N, ...). Received shape {points.shape}.")
    return points


def _same(batch: np.ndarray, other: np.ndarray) -> bool:
    return np.allclose(batch, other, atol=1e-3) if batch.dtype.kind == "f" else np.array_equal(batch, other)


def open_suspect(
    thing: SuspectSource,
    input_range: Bounds | None = None,
    input_size: tuple[int, int] | None = None,
    output: str | None = None,
    *,
    channel_order: ChannelOrder | None = None,
    upload: str | None = None,
) -> Suspect:
    """Open a suspect for questions.

    Args:
        thing: A Keras model, a loaded SavedModel, a path to either or to an ONNX or TFLite file, a URL, or a
            callable that takes a float32 batch and returns scores, labels, top-k lists or embeddings.
            A `Suspect` is returned as it is.
        input_range: The suspect's (low, high), if it differs from that of the points.
        input_size: The suspect's (height, width), if it differs and the suspect does not declare it.
        output: The output to read, if there are several and none is the evident choice.
        channel_order: "bgr" if the suspect takes the points' colour channels in reverse.
        upload: Where a plain HTTP endpoint takes its image: "body", "form:FIELD" or "json:FIELD".

    Returns:
        The suspect. Only a server's metadata has been asked for.

    Raises:
        InputError: An option is malformed, or a file is missing, damaged or unsafe.
        SuspectError: A server does not answer, or the model does not have exactly one input.

    Example:
        >>> suspect = open_suspect(lambda pixels: pixels.mean(axis=(1, 2)) > 127, input_range=(0, 255))
        >>> suspect.ask(np.array([[[0.1]], [[0.9]]]), (0, 1))
        array([0, 1])
    """
    if isinstance(thing, Suspect):
        return thing
    if channel_order not in (None, "rgb", "bgr"):
        raise InputError(f"channel_order is 'rgb' or 'bgr'. Received: {channel_order!r}.")
    options = SuspectOptions(
        None if input_range is None else checked_range(input_range, "input_range"),
        channel_order,
        None if input_size is None else checked_size(input_size),
        None if output is None else str(output),
        upload,
    )
    if isinstance(thing, str) and looks_like_url(thing):
        return Suspect(_served(thing, upload), options)
    if upload is not None:
        raise InputError("`upload` is for a URL, and this suspect is none.")
    return Suspect(_stored(Path(thing)) if isinstance(thing, str | os.PathLike) else _loaded(thing), options)


def _served(url: str, upload: str | None) -> Endpoint:
    client = Client(parse_address(url, plain=upload is not None))
    match client.address.protocol:
        case "v1":
            endpoint = tf_serving_endpoint(client)
        case "v2":
            endpoint = open_inference_endpoint(client)
        case _:
            endpoint = upload_endpoint(client, upload)
    return replace(endpoint, address=client.address.model)


def _stored(path: Path) -> Endpoint:
    """TensorFlow takes seconds to import, so only the kinds that run in it do that."""
    if not path.exists():
        raise InputError(f"{path} is not a file, a folder or a URL.")
    if path.is_dir() or path.name == "saved_model.pb":
        from frontier.suspects.saved_model import find_saved_model, load_saved_model, saved_model_endpoint

        path = find_saved_model(path if path.is_dir() else path.parent)
        endpoint, files = saved_model_endpoint(load_saved_model(path), str(path)), list(path.rglob("*"))
    elif path.suffix.lower() == ".onnx":
        # Exporters keep large weights beside the file, under one of these names.
        endpoint, files = onnx_endpoint(path), [path, Path(f"{path}.data"), Path(f"{path}_data")]
    elif path.suffix.lower() == ".tflite":
        endpoint, files = tflite_endpoint(path), [path]
    else:
        from frontier.suspects.keras_model import keras_endpoint, load_keras

        endpoint, files = keras_endpoint(load_keras(path), str(path)), [path]
    return replace(endpoint, address=str(path), sha256=_digest(files))


def _digest(paths: list[Path]) -> str:
    """SHA-256 of the files' contents, one after another in the order of their paths."""
    digest = hashlib.sha256()
    for path in sorted(filter(Path.is_file, paths), key=str):
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()


def _loaded(thing: Any) -> Endpoint:
    import keras
    import tensorflow as tf

    from frontier.suspects.keras_model import keras_endpoint, weights_digest
    from frontier.suspects.saved_model import saved_model_endpoint, signature_endpoint

    if isinstance(thing, keras.Model):
        return replace(keras_endpoint(thing, f"Keras model {thing.name}"), sha256=weights_digest(thing))
    if isinstance(thing, tf.types.experimental.ConcreteFunction):
        return signature_endpoint(thing, "TensorFlow function")
    if hasattr(thing, "signatures") and (thing.signatures or not callable(thing)):
        return saved_model_endpoint(thing, "loaded SavedModel")
    if callable(thing):
        # Never its repr: that of a partial or a client can hold credentials.
        return Endpoint(f"callable {getattr(thing, '__name__', type(thing).__name__)}", thing)
    raise InputError(
        "A suspect must be a Keras model, a loaded SavedModel, a path to either or to an ONNX or TFLite "
        f"file, a URL or a callable. Received: {type(thing).__name__}."
    )
