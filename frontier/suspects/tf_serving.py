"""TensorFlow Serving's REST API, in its row format."""

import base64
from typing import Any

import numpy as np
from pydantic import BaseModel

from frontier.suspects.client import MAX_ROWS, MAX_VALUES, Client
from frontier.suspects.endpoint import Endpoint, InputSpec, only_input, serving_signature
from frontier.suspects.outputs import by_name
from frontier.suspects.quoting import quote
from frontier.suspects.wire import INTEGER_TYPES, declared_shape, parse, typed
from stitchmark.errors import SuspectError

_DTYPES = {
    "DT_FLOAT": "float32",
    "DT_DOUBLE": "float64",
    "DT_HALF": "float16",
    "DT_BOOL": "bool",
    "DT_STRING": "string",
} | {f"DT_{name.upper()}": name for name in INTEGER_TYPES}


class _Dimension(BaseModel):
    size: int


class _Shape(BaseModel):
    dim: list[_Dimension] = []
    unknown_rank: bool = False


class _Tensor(BaseModel):
    dtype: str
    tensor_shape: _Shape = _Shape(unknown_rank=True)


class Signature(BaseModel):
    inputs: dict[str, _Tensor] = {}
    outputs: dict[str, _Tensor] = {}


class _Signatures(BaseModel):
    signature_def: dict[str, Signature]


class _Fields(BaseModel):
    signature_def: _Signatures


class _Metadata(BaseModel):
    metadata: _Fields


class _Reply(BaseModel):
    predictions: list[Any]


def tf_serving_endpoint(client: Client) -> Endpoint:
    model = client.address.model
    metadata = client.get_if_offered(f"{model}/metadata")
    name, signature, spec = ("serving_default", Signature(), InputSpec())
    if metadata is not None:
        name, signature, spec = read_metadata(metadata)

    def call(batch: np.ndarray) -> dict[str, np.ndarray]:
        if batch.dtype == object:
            batch = np.frompyfunc(lambda file: {"b64": base64.b64encode(file).decode()}, 1, 1)(batch)
        message: dict[str, Any] = {"instances": batch.tolist()}
        if name != "serving_default":
            message["signature_name"] = name
        return read_reply(client.post(f"{model}:predict", message), signature)

    return Endpoint(model, call, spec, MAX_ROWS, MAX_VALUES)


def read_metadata(reply: Any) -> tuple[str, Signature, InputSpec]:
    """The signature to call, by name and in full, and its input."""
    name, signature = serving_signature(parse(_Metadata, reply).metadata.signature_def.signature_def)
    _, tensor = only_input(signature.inputs)
    if tensor.dtype not in _DTYPES:
        raise SuspectError(f"A suspect must take numbers or encoded images. Received: {quote(tensor.dtype)}.")
    declared = tensor.tensor_shape
    shape = None if declared.unknown_rank else declared_shape(axis.size for axis in declared.dim)
    return name, signature, InputSpec(shape, _DTYPES[tensor.dtype])


def read_reply(reply: Any, signature: Signature) -> dict[str, np.ndarray]:
    rows = parse(_Reply, reply).predictions
    # The server drops the name of a single output.
    dropped = len(signature.outputs) == 1 and not any(
        isinstance(row, dict) and "b64" not in row for row in rows
    )
    rows = [_unwrap(row) for row in rows]
    outputs = dict.fromkeys(signature.outputs, rows) if dropped else by_name(rows)
    dtypes = {name: _DTYPES.get(tensor.dtype) for name, tensor in signature.outputs.items()}
    return {name: typed(data, dtypes.get(name)) for name, data in outputs.items()}


def _unwrap(value: Any, depth: int = 2) -> Any:
    """Undo the {"b64": ...} around the strings of an output whose name ends in `_bytes`."""
    if isinstance(value, dict) and list(value) == ["b64"]:
        try:
            return base64.b64decode(value["b64"], validate=True)
        except TypeError, ValueError:
            raise SuspectError("The server's reply holds malformed base64.") from None
    if depth and isinstance(value, dict):
        return {name: _unwrap(item, depth - 1) for name, item in value.items()}
    if depth and isinstance(value, list) and value and isinstance(value[0], dict):
        return [_unwrap(item, depth - 1) for item in value]
    return value
