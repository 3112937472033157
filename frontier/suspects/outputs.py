"""Pick the output that holds the prediction, and check its form."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from frontier.suspects.quoting import quote
from stitchmark.errors import SuspectError

_SCORE_NAMES = ("scores", "probabilities", "probs", "softmax", "logits", "logit", "predictions", "prediction")
_LABEL_NAMES = ("class_ids", "class_id", "classes", "class", "labels", "label")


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


def choose(outputs: Mapping[str, Any], wanted: str | None) -> str:
    """The name of the output to read. The choice rests on names and widths, never on values."""
    if wanted is not None:
        if wanted not in outputs:
            raise SuspectError(f"The suspect has no output {wanted!r}. It has: {quote(list(outputs))}.")
        return wanted
    if len(outputs) == 1:
        return next(iter(outputs))
    scores, labels = (
        [name for word in words for name in outputs if name.lower() == word]
        for words in (_SCORE_NAMES, _LABEL_NAMES)
    )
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
        raise SuspectError(
            f"The suspect must give one row for each of the {rows} images sent, with shape ({rows},) or "
            f"({rows}, classes). Received shape {array.shape}."
        )
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise SuspectError(
            "The suspect answered with NaN, null or infinity. It is broken, or it is fed values outside its "
            "range: check input_range."
        )
    return array.reshape(rows, -1)
