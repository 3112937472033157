"""The Open Inference Protocol v2 over REST: KServe, Triton and MLServer."""

import base64
import math
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, Field

from frontier.suspects.client import MAX_ROWS, MAX_VALUES, Client
from frontier.suspects.endpoint import Endpoint, InputSpec, only_input
from frontier.suspects.quoting import quote
from frontier.suspects.wire import INTEGER_TYPES, declared_shape, parse, typed
from stitchmark.errors import SuspectError

_DTYPES = {"FP16": "float16", "FP32": "float32", "FP64": "float64", "BOOL": "bool", "BYTES": "string"} | {
    name.upper(): name for name in INTEGER_TYPES
}


class _Input(BaseModel):
    name: str
    datatype: str
    shape: list[int] | None = None


class _Metadata(BaseModel):
    inputs: list[_Input] | None = None


class _Server(BaseModel):
    extensions: list[str] | None = None


class _Output(BaseModel):
    name: str
    datatype: str
    shape: Annotated[list[Annotated[int, Field(ge=1)]], Field(max_length=8)]
    data: Any


class _Reply(BaseModel):
    outputs: Annotated[list[_Output], Field(min_length=1)]


def open_inference_endpoint(client: Client) -> Endpoint:
    model = client.address.model
    declared, spec = read_metadata(client.get_if_offered(model) or {})
    # JSON can carry neither raw bytes nor, for Triton, half floats.
    binary = spec.dtype in ("string", "float16") and "binary_tensor_data" in (
        parse(_Server, client.get_if_offered(client.address.server) or {}).extensions or []
    )

    def call(batch: np.ndarray) -> dict[str, np.ndarray]:
        tensor: dict[str, Any] = {"name": declared.name, "datatype": declared.datatype, "shape": batch.shape}
        payload = _pack(batch) if binary else b""
        if binary:
            tensor["parameters"] = {"binary_data_size": len(payload)}
        elif batch.dtype == object:
            tensor["parameters"] = {"content_type": "base64"}
            tensor["data"] = [base64.b64encode(file).decode() for file in batch.flat]
        else:
            tensor["data"] = batch.ravel().tolist()
        return read_reply(client.post(f"{model}/infer", {"inputs": [tensor]}, payload))

    return Endpoint(model, call, spec, MAX_ROWS, MAX_VALUES)


def _pack(batch: np.ndarray) -> bytes:
    if batch.dtype == object:
        return b"".join(len(file).to_bytes(4, "little") + file for file in batch.flat)
    return batch.astype(batch.dtype.newbyteorder("<")).tobytes()


def read_metadata(reply: Any) -> tuple[_Input, InputSpec]:
    # MLServer declares no input unless its settings list one, and then takes any name.
    inputs = parse(_Metadata, reply).inputs or [_Input(name="input-0", datatype="FP32")]
    _, tensor = only_input({tensor.name: tensor for tensor in inputs})
    if tensor.datatype not in _DTYPES:
        raise SuspectError(
            f"A suspect must take numbers or encoded images. Received: {quote(tensor.datatype)}."
        )
    return tensor, InputSpec(declared_shape(tensor.shape) if tensor.shape else None, _DTYPES[tensor.datatype])


def read_reply(reply: Any) -> dict[str, np.ndarray]:
    outputs = {}
    for output in parse(_Reply, reply).outputs:
        values = typed(output.data, _DTYPES.get(output.datatype))
        if output.name in outputs:
            raise SuspectError(f"The server sent its output {quote(output.name)} twice.")
        # Data is flat, or nested as the shape says, give or take axes of one.
        nesting = np.squeeze(values).shape
        if nesting not in ((math.prod(output.shape),), tuple(size for size in output.shape if size != 1)):
            raise SuspectError(
                f"The server's output {quote(output.name)} is declared with shape {quote(output.shape)}, "
                f"but its data has shape {values.shape}."
            )
        outputs[output.name] = values.reshape(output.shape)
    return outputs
