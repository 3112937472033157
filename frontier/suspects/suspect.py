"""A suspect that answers points with labels."""

import numpy as np
import tensorflow as tf

from frontier.suspects.answers import ColumnReader, probe_points, read_rows
from frontier.suspects.endpoint import BatchTooLarge, Endpoint
from frontier.suspects.feeding import Feeder, Range, checked_range, spread
from frontier.suspects.outputs import by_name, checked_rows, choose
from frontier.suspects.quoting import quote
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
