"""What the two serving protocols' JSON has in common."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pydantic

from frontier.suspects.outputs import as_array
from frontier.suspects.quoting import quote
from stitchmark.errors import SuspectError

INTEGER_TYPES = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]


def parse[Message: pydantic.BaseModel](form: type[Message], reply: Any) -> Message:
    try:
        return form.model_validate(reply)
    except pydantic.ValidationError as error:
        first = error.errors(include_input=False)[0]
        place = ".".join(map(str, first["loc"]))
        raise SuspectError(
            f"The reply does not follow the protocol that the URL names: {quote(place)}: {first['msg']}."
        ) from None


def declared_shape(sizes: Iterable[int]) -> tuple[int | None, ...]:
    shape = tuple(None if size == -1 else size for size in sizes)
    if any(size is not None and size < 1 for size in shape):
        raise SuspectError(f"An axis must have a positive size, or -1. The server declares {quote(shape)}.")
    return shape


def typed(data: Any, dtype: str | None) -> np.ndarray:
    """JSON values as the type that the server declares, since JSON does not tell 1 from 1.0.

    Values that do not survive the change keep their own type, and are judged by that.
    """
    array = as_array(data)
    if dtype is None or dtype == "string" or array.dtype.kind == "U":
        return array
    with np.errstate(all="ignore"):
        cast = array.astype(np.float64 if "float" in dtype else dtype)
    return cast if np.array_equal(cast, array) else array
