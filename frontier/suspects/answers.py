"""Pick the output that holds a suspect's prediction, check its form, and read it as labels."""

import re
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from frontier.suspects.endpoint import ColumnKind, Rejected, quote
from stitchmark.errors import SuspectError

_SCORE_NAMES = ("scores", "probabilities", "probs", "softmax", "logits", "logit", "predictions", "prediction")
_LABEL_NAMES = (
    *("class_ids", "class_id", "classes", "class", "labels", "label"),
    *("class_name", "predicted_class", "predicted_label", "output_label", "category"),
)
_CONFIDENCE_NAMES = ("score", "confidence", "probability", "prob")
_EMBEDDING_NAMES = ("embeddings", "embedding", "features", "pooler_output")


class FeatureMaps(SuspectError):
    """The output has more axes than scores have."""


def by_name(reply: Any) -> dict[str, Any]:
    """A reply's outputs. Those without a name are called "0", "1" and so on."""
    if isinstance(reply, Mapping):
        return {str(name): value for name, value in reply.items()}
    if isinstance(reply, list | tuple) and reply:
        if all(isinstance(row, Mapping) and row.keys() == reply[0].keys() for row in reply):
            return {str(name): [row[name] for row in reply] for name in reply[0]}
        # A list of vectors is one output, row by row; a tuple of them is several outputs.
        output_rank = 1 if isinstance(reply, tuple) else 2
        if any(len(getattr(item, "shape", ())) >= output_rank for item in reply):
            return {str(index): item for index, item in enumerate(reply)}
    return {"0": reply}


def read_outputs(reply: Any, wanted: str | None) -> dict[str, Any]:
    """A reply's outputs, with each top-k list cut down to its best label."""
    named = by_name(reply)
    if wanted not in named:
        named = by_name(_best_labels(reply))
    outputs = {name: _best_labels(value) for name, value in named.items()}
    labels, scores = _named(outputs, _LABEL_NAMES), _named(outputs, _SCORE_NAMES + _CONFIDENCE_NAMES)
    if labels and scores:
        listed, scored = as_array(outputs[labels[0]]), as_array(outputs[scores[0]])
        # Such scores are in the order of the labels beside them, and not in that of the classes.
        if listed.ndim == 2 and listed.shape[1] > 1 and listed.shape == scored.shape:
            best = _finite(scored).argmax(axis=1)
            outputs[labels[0]] = outputs[scores[0]] = listed[np.arange(len(best)), best]
    return outputs


def _named(names: Iterable[Any], words: tuple[str, ...]) -> list[Any]:
    return [name for word in words for name in names if str(name).lower() == word]


def _best_labels(rows: Any) -> Any:
    """The best label of each row if all rows are top-k lists, and otherwise the rows."""
    if not isinstance(rows, list) or not rows or not _top_k(rows[0]):
        return rows
    lists = [_top_k(row) for row in rows]
    if not all(lists):
        raise SuspectError("The suspect answered with a top-k list for some images, and none for others.")
    return [top[_finite(as_array([score for _, score in top])).argmax()][0] for top in lists]


def _top_k(row: Any) -> list[tuple[Any, Any]]:
    """One image's (label, score) pairs, or none if its answer has another form."""
    if isinstance(row, Mapping):
        fields = _named(row, _LABEL_NAMES + _SCORE_NAMES + _CONFIDENCE_NAMES)
        scores_by_label = len(row) > 1 and not fields and all(isinstance(v, Real) for v in row.values())
        return list(row.items()) if scores_by_label else []
    if not isinstance(row, list | tuple):
        return []
    entries = []
    for entry in row:
        match entry:
            case Mapping() if (label := _named(entry, (*_LABEL_NAMES, "name"))) and (
                score := _named(entry, _CONFIDENCE_NAMES)
            ):
                entries.append((entry[label[0]], entry[score[0]]))
            # Keras's `decode_predictions` puts an identifier in front.
            case [str() | Integral() as name, Real() as value] | [str(), str() as name, Real() as value]:
                entries.append((name, value))
            case _:
                return []
    return entries


def choose(outputs: Mapping[str, Any], wanted: str | None, embeddings: bool = False) -> str:
    """The name of the output to read. The choice rests on names and widths, never on values."""
    if wanted is not None:
        if wanted not in outputs:
            raise SuspectError(f"The suspect has no output {wanted!r}. It has: {quote(list(outputs))}.")
        return wanted
    if len(outputs) == 1:
        return next(iter(outputs))
    if embeddings and (found := _named(outputs, _EMBEDDING_NAMES)):
        return found[0]
    scores, labels = _named(outputs, _SCORE_NAMES), _named(outputs, _LABEL_NAMES)
    wide = [name for name in scores + labels if as_array(outputs[name]).shape[1:] not in ((), (1,))]
    # Several labels a row make a top-k list, whose scores are not in class order.
    if not set(wide) & set(labels):
        # A lone score beside a label is the confidence in that label, so the label comes first.
        for name in wide + labels + scores:
            return name
    raise SuspectError(
        f"The suspect has no evident class output among {quote(list(outputs))}. Name one with `output`."
    )


def as_array(value: Any) -> np.ndarray:
    """An array of booleans, integers, floats or text."""
    try:
        items = np.asarray(value, object) if isinstance(value, list | tuple | str) else np.asarray(value)
        if items.dtype.kind in "OSUT" and any(isinstance(item, str | bytes) for item in items.ravel()):
            return _as_text(items)
        array = np.asarray(value)
        if array.dtype == object:
            # JSON writers turn NaN into null.
            array = np.array(np.where(np.equal(array, np.array(None)), np.nan, array).tolist())
    except (TypeError, ValueError, RuntimeError) as error:
        raise SuspectError(f"The suspect's answer is not a regular array: {quote(error)}") from None
    if array.dtype.name == "bfloat16":
        return array.astype(np.float32)
    if array.dtype.kind not in "biuf" or value is None:
        raise SuspectError(f"The suspect must answer with numbers or names. Received: {quote(repr(value))}.")
    return array


def _as_text(items: np.ndarray) -> np.ndarray:
    texts = [item.decode() if isinstance(item, bytes) else item for item in items.ravel()]
    # NumPy would turn [1, "error"] into text without a word.
    if not all(isinstance(text, str) for text in texts):
        raise ValueError("it mixes text with other values")
    # NumPy pads every text to the longest.
    if len(texts) * max(map(len, texts)) > 2**24:
        raise ValueError("it holds far more text than class names need")
    return np.array(texts).reshape(items.shape)


def checked_rows(value: Any, rows: int) -> np.ndarray:
    """The output as a finite array of shape (rows, width)."""
    array = as_array(value)
    if array.ndim not in (1, 2) or len(array) != rows or not array.size:
        raise (FeatureMaps if array.ndim in (3, 4) else SuspectError)(
            f"The suspect must give one row for each of the {rows} images sent, with shape ({rows},) or "
            f"({rows}, classes). Received shape {array.shape}."
        )
    return _finite(array).reshape(rows, -1)


def _finite(array: np.ndarray) -> np.ndarray:
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise Rejected(
            "The suspect answered with NaN, null or infinity. It is broken, or it is fed values outside its "
            "range: check input_range."
        )
    return array


def read_embeddings(value: Any, rows: int, channels_first: bool) -> np.ndarray:
    """One float32 vector an image. Feature maps and tokens are averaged over their positions.

    Args:
        channels_first: The suspect's input is, so its feature maps are taken to be as well.
    """
    array = as_array(value)
    if array.ndim == 4 and (channels_first or array.shape[1] != array.shape[2] == array.shape[3]):
        array = np.moveaxis(array, 1, -1)
    if (
        array.dtype.kind == "U"
        or array.ndim < 2
        or len(array) != rows
        or array.shape[-1] < 2
        or not array.size
    ):
        raise SuspectError(
            f"Embeddings are a vector or a feature map of numbers for each of the {rows} images sent. "
            f"Received {array.dtype.name} values of shape {array.shape}."
        )
    return _finite(array.reshape(rows, -1, array.shape[-1]).mean(axis=1, dtype=np.float32))


PROBES = 8
_MAX_LABEL = 2**31
_MAX_NAME = 256
_SCORE_OR_JSON = re.compile(r"-?\d+\.\d{3,}(e-?\d+)?|[\[{]\s*[-\d\"\[{].*", re.DOTALL)
_WAY_OUT = "Wrap the suspect in a function that returns integer labels, or one float score for each class."


def read_rows(rows: np.ndarray) -> np.ndarray:
    """Labels, except that a single column of floats is left for a `ColumnReader`."""
    kind = rows.dtype.kind
    if rows.shape[1] > 1:
        one_hot = kind in "biu" and (((rows == 0) | (rows == 1)).all() and (rows.sum(axis=1) == 1).all())
        quantised = kind in "iu" and rows.dtype.itemsize == 1
        if kind != "f" and not one_hot and not quantised:
            raise SuspectError(
                f"The suspect answered with {rows.shape[1]} {rows.dtype.name} values an image, which could "
                f"be a list of its best labels rather than scores. {_WAY_OUT}"
            )
        return rows.argmax(axis=1).astype(np.int64)
    column = rows[:, 0]
    if kind == "f":
        return column.astype(np.float64)
    if kind == "U":
        if (column == "").any():
            raise SuspectError("The suspect answered with an empty name, which is no class.")
        if column.itemsize > 4 * _MAX_NAME or any(map(_SCORE_OR_JSON.fullmatch, column)):
            raise SuspectError(
                f"The suspect answered with text such as {quote(max(column, key=len), 60)}, which is a score "
                f"or a message rather than a class name. {_WAY_OUT}"
            )
        return column
    return _indices(column)


def _indices(column: np.ndarray) -> np.ndarray:
    wrong = column[(column < 0) | (column >= _MAX_LABEL)] if column.dtype.kind != "b" else column[:0]
    if wrong.size:
        raise SuspectError(
            f"A class index must be in 0..2^31. Received {quote(wrong[0])}, which may be a score or a "
            f"refusal to answer. {_WAY_OUT}"
        )
    return column.astype(np.int64)


class ColumnReader:
    """Reads one float an image, which may be a label, a probability or a logit.

    0.3 is class 0 as a probability and class 1 as a logit; 3.0 is class 3 as a label and class 1
    as a logit. So the meaning belongs to the suspect and not to a batch: it is settled when the
    first such value comes, with the help of fixed probe images, and is never changed silently.
    """

    def __init__(self, kind: ColumnKind | None = None) -> None:
        self._settled = kind
        self._known = kind is not None
        self._seen = 0
        self._fraction = False
        self._outside_unit = False

    def read(self, values: np.ndarray, probe: Callable[[], np.ndarray]) -> np.ndarray:
        """Labels for `values`. `probe` gives the suspect's values for `PROBES` fixed images."""
        if not self._known:
            self._observe(values)
            if self._settled is None:
                self._settle(values, probe)
            elif self._evident() != self._settled:
                raise SuspectError(
                    f"The suspect gives one number an image. Its earlier answers were read as a "
                    f"{self._settled}, but the latest ones, {values.min():g} to {values.max():g}, rule "
                    f"that out. {_WAY_OUT}"
                )
        kind = self._settled or self._evident()
        if kind == "label":
            return _indices(values)
        return (values > (0.5 if kind == "probability" else 0)).astype(np.int64)

    def _settle(self, values: np.ndarray, probe: Callable[[], np.ndarray]) -> None:
        small = ((values > 0) & (values <= 0.5)).any()
        whole = ((values == np.rint(values)) & (values != 0) & (values != 1)).any()
        if not (small or whole):
            return
        # Logits near the frontier often all lie in 0..1, but they are hardly ever all whole.
        if self._evident() == "probability" or (self._evident() == "label" and self._seen < PROBES):
            self._observe(probe())
        self._settled = self._evident()

    def _observe(self, values: np.ndarray) -> None:
        self._seen += len(values)
        self._fraction |= bool((values != np.rint(values)).any())
        # A float32 mean of probabilities can overshoot 1 by a rounding error.
        self._outside_unit |= bool(((values < -1e-6) | (values > 1 + 1e-6)).any())

    def _evident(self) -> ColumnKind:
        if not self._fraction:
            return "label"
        return "logit" if self._outside_unit else "probability"


def probe_points(shape: tuple[int, ...]) -> np.ndarray:
    """Points in 0..1, far apart and far from any data, so that a logit leaves 0..1 on one of them."""
    noise = np.random.default_rng(0).integers(0, 2, (PROBES // 2 - 2, *shape))
    halves = (np.arange(noise[0].size) < noise[0].size / 2).reshape(shape)
    points = np.stack([np.zeros(shape), halves, *noise])
    return np.concatenate([points, 1 - points])
