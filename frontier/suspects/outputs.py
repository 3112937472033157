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
        array = np.asarray(value)
        if array.dtype.kind in "OSUT":
            # NumPy would turn [1, "error"] into text without a word.
            items = np.asarray(value, object)
            flat = [item.decode() if isinstance(item, bytes) else item for item in items.flat]
            if len({isinstance(item, str) for item in flat}) > 1:
                raise ValueError("text mixed with other values")
            if any(isinstance(item, str) and len(item) > 1000 for item in flat):
                raise ValueError("text of more than 1,000 characters")
            array = np.array(flat).reshape(items.shape)
    except (TypeError, ValueError, RuntimeError) as error:
        raise SuspectError(f"The suspect's answer is not a regular array: {quote(error)}") from None
    if array.dtype.name == "bfloat16":
        return array.astype(np.float32)
    if array.dtype.kind not in "biufU":
        raise SuspectError(f"The suspect must answer with numbers or names. Received: {quote(repr(value))}.")
    return array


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
            "The suspect answered with NaN or infinity. It is broken, or it is fed values outside its "
            "range: check input_range."
        )
    return array.reshape(rows, -1)
