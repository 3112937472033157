"""The protocols: TensorFlow Serving's REST API, the Open Inference Protocol v2, and plain image uploads."""

import base64
import io
import json
import math
import re
from collections.abc import Iterable
from typing import Annotated, Any

import numpy as np
import pydantic
import urllib3
from pydantic import BaseModel, Field

from frontier.suspects.answers import as_array, by_name
from frontier.suspects.endpoint import Endpoint, InputSpec, Rejected, only_input, quote, serving_signature
from frontier.suspects.http import MAX_ROWS, MAX_VALUES, AppFailed, Client
from stitchmark.errors import InputError, SuspectError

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


_V1_DTYPES = {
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


class _V1Metadata(BaseModel):
    metadata: _Fields


class _V1Reply(BaseModel):
    predictions: list[Any]


def tf_serving_endpoint(client: Client) -> Endpoint:
    """TensorFlow Serving, in its row format."""
    model = client.address.model
    metadata = client.get_if_offered(f"{model}/metadata")
    name, signature, spec = ("serving_default", Signature(), InputSpec())
    if metadata is not None:
        name, signature, spec = _read_v1_metadata(metadata)

    def call(batch: np.ndarray) -> dict[str, np.ndarray]:
        if batch.dtype == object:
            batch = np.frompyfunc(lambda file: {"b64": base64.b64encode(file).decode()}, 1, 1)(batch)
        message: dict[str, Any] = {"instances": batch.tolist()}
        if name != "serving_default":
            message["signature_name"] = name
        return _read_v1_reply(client.post(f"{model}:predict", message)[0], signature)

    return Endpoint(model, call, spec, MAX_ROWS, MAX_VALUES)


def _read_v1_metadata(reply: Any) -> tuple[str, Signature, InputSpec]:
    """The signature to call, by name and in full, and its input."""
    name, signature = serving_signature(parse(_V1Metadata, reply).metadata.signature_def.signature_def)
    _, tensor = only_input(signature.inputs)
    if tensor.dtype not in _V1_DTYPES:
        raise SuspectError(f"A suspect must take numbers or encoded images. Received: {quote(tensor.dtype)}.")
    declared = tensor.tensor_shape
    shape = None if declared.unknown_rank else declared_shape(axis.size for axis in declared.dim)
    return name, signature, InputSpec(shape, _V1_DTYPES[tensor.dtype])


def _read_v1_reply(reply: Any, signature: Signature) -> dict[str, np.ndarray]:
    rows = parse(_V1Reply, reply).predictions
    # The server drops the name of a single output.
    dropped = len(signature.outputs) == 1 and not any(
        isinstance(row, dict) and "b64" not in row for row in rows
    )
    rows = [_unwrap(row) for row in rows]
    outputs = dict.fromkeys(signature.outputs, rows) if dropped else by_name(rows)
    dtypes = {name: _V1_DTYPES.get(tensor.dtype) for name, tensor in signature.outputs.items()}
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


_V2_DTYPES = {"FP16": "float16", "FP32": "float32", "FP64": "float64", "BOOL": "bool", "BYTES": "string"} | {
    name.upper(): name for name in INTEGER_TYPES
}


class _Input(BaseModel):
    name: str
    datatype: str
    shape: list[int] | None = None


class _V2Metadata(BaseModel):
    inputs: list[_Input] | None = None
    outputs: list[dict[str, Any]] | None = None


class _Server(BaseModel):
    extensions: list[str] | None = None


class _Parameters(BaseModel):
    binary_data_size: Annotated[int, Field(ge=0, lt=2**31)] | None = None


class _Output(BaseModel):
    name: str
    datatype: str
    shape: Annotated[list[Annotated[int, Field(ge=1)]], Field(max_length=8)]
    data: Any = None
    parameters: _Parameters | None = None


class _V2Reply(BaseModel):
    outputs: Annotated[list[_Output], Field(min_length=1)]


def open_inference_endpoint(client: Client) -> Endpoint:
    """KServe, Triton or MLServer."""
    model = client.address.model
    metadata = parse(_V2Metadata, client.get_if_offered(model) or {})
    declared, spec = _read_v2_metadata(metadata)
    half = "FP16" in [declared.datatype, *(output.get("datatype") for output in metadata.outputs or [])]
    # JSON can carry neither raw bytes nor, for Triton and KServe, half floats.
    binary = (half or spec.dtype == "string") and "binary_tensor_data" in (
        parse(_Server, client.get_if_offered(client.address.server) or {}).extensions or []
    )

    def infer(batch: np.ndarray, binary: bool) -> dict[str, np.ndarray]:
        tensor: dict[str, Any] = {"name": declared.name, "datatype": declared.datatype, "shape": batch.shape}
        message: dict[str, Any] = {"inputs": [tensor]}
        payload = _pack(batch) if binary else b""
        if binary:
            tensor["parameters"] = {"binary_data_size": len(payload)}
            message["parameters"] = {"binary_data_output": True}
        elif batch.dtype == object:
            tensor["parameters"] = {"content_type": "base64"}
            tensor["data"] = [base64.b64encode(file).decode() for file in batch.flat]
        else:
            tensor["data"] = batch.ravel().tolist()
        return _read_v2_reply(*client.post(f"{model}/infer", message, payload))

    def call(batch: np.ndarray) -> dict[str, np.ndarray]:
        nonlocal binary
        try:
            return infer(batch, binary)
        except Rejected as refusal:
            # KServe needs binary tensors for FP16 without listing the extension, and MLServer has none.
            if binary or not (half or "FP16" in str(refusal)):
                raise
        outputs, binary = infer(batch, True), True
        return outputs

    return Endpoint(model, call, spec, MAX_ROWS, MAX_VALUES)


def _pack(batch: np.ndarray) -> bytes:
    if batch.dtype == object:
        return b"".join(len(file).to_bytes(4, "little") + file for file in batch.flat)
    return batch.astype(batch.dtype.newbyteorder("<")).tobytes()


def _unpack(content: bytes, datatype: str) -> np.ndarray:
    try:
        if datatype != "BYTES":
            return np.frombuffer(content, np.dtype(_V2_DTYPES[datatype]).newbyteorder("<"))
    except KeyError, ValueError:
        raise SuspectError(f"The server's {len(content)} bytes are no {quote(datatype)} tensor.") from None
    stream, texts = io.BytesIO(content), []
    while length := stream.read(4):
        texts.append(stream.read(int.from_bytes(length, "little")))
    return as_array(texts)


def _read_v2_metadata(metadata: _V2Metadata) -> tuple[_Input, InputSpec]:
    # MLServer declares no input unless its settings list one, and then takes any name.
    inputs = metadata.inputs or [_Input(name="input-0", datatype="FP32")]
    _, tensor = only_input({tensor.name: tensor for tensor in inputs})
    if tensor.datatype not in _V2_DTYPES:
        raise SuspectError(
            f"A suspect must take numbers or encoded images. Received: {quote(tensor.datatype)}."
        )
    return tensor, InputSpec(
        declared_shape(tensor.shape) if tensor.shape else None, _V2_DTYPES[tensor.datatype]
    )


def _read_v2_reply(reply: Any, binary: bytes) -> dict[str, np.ndarray]:
    outputs, stream = {}, io.BytesIO(binary)
    for output in parse(_V2Reply, reply).outputs:
        if output.parameters and output.parameters.binary_data_size is not None:
            values = _unpack(stream.read(output.parameters.binary_data_size), output.datatype)
        else:
            values = typed(output.data, _V2_DTYPES.get(output.datatype))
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


# Hugging Face's and TorchServe's way, then those of most Flask and FastAPI apps.
_USUAL_UPLOADS = ("body", "form:file", "form:image", "json:image")


def upload_endpoint(client: Client, upload: str | None) -> Endpoint:
    """An endpoint that takes one image file a request, and answers with JSON or a class name.

    Args:
        upload: "body", "form:FIELD" or "json:FIELD". By default, the first usual one that the server accepts.
    """
    if upload is not None and not re.fullmatch(r"body|(form|json):.+", upload):
        raise InputError(f"`upload` is 'body', 'form:FIELD' or 'json:FIELD'. Received: {upload!r}.")
    url, ways = client.address.model, _USUAL_UPLOADS if upload is None else (upload,)

    def send(png: bytes) -> Any:
        nonlocal ways
        refusals = []
        for way in ways:
            try:
                reply = client.upload(url, *_request_body(png, way))
            except (Rejected, AppFailed) as refusal:
                refusals.append(refusal)
            else:
                ways = (way,)
                return _one_row(reply)
        raise SuspectError(
            f"{refusals[0]}. The image was sent as {', '.join(ways)}: if it belongs elsewhere, set `upload`."
        )

    return Endpoint(url, lambda batch: [send(png) for png in batch], InputSpec((None,), "string"), MAX_ROWS)


def _request_body(png: bytes, way: str) -> tuple[bytes, str]:
    match way.split(":", 1):
        case ["form", field]:
            return urllib3.encode_multipart_formdata({field: ("image.png", png, "image/png")})
        case ["json", field]:
            return json.dumps({field: base64.b64encode(png).decode()}).encode(), "application/json"
    return png, "image/png"


def _one_row(reply: Any) -> Any:
    """An image's answer, out of the batch of one that many apps leave around it."""
    match reply:
        case dict():
            return {name: value[0] if _is_batch(value) else value for name, value in reply.items()}
        case [row] if _is_batch(reply):
            return row
    return reply


def _is_batch(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 1 and isinstance(value[0], list)
