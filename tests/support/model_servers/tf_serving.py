"""A stand-in for TensorFlow Serving's REST API that serves real SavedModels.

Its routes and metadata follow tensorflow_serving/model_servers/http_rest_api_util.cc, and its
tensors follow tensorflow_serving/util/json_tensor.cc. Only the row format is served.
"""

import base64
import json
import re
from pathlib import Path

import numpy as np
import tensorflow as tf
from google.protobuf.json_format import MessageToDict
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from model_servers.loopback import Reply, serve

MODEL = r"/v1/models/([^/:]+)(?:/versions/(\d+)|/labels/([^/:]+))?"


def tf_serving(base_dir, **options):
    """A context manager that serves `base_dir` as the model `suspect`. See `TFServing`."""
    return serve(TFServing(base_dir, **options), "/v1/models/suspect")


class TFServing:
    def __init__(self, base_dir, max_batch_size=None, labels=None):
        self.folders = {int(p.name): p for p in Path(base_dir).iterdir() if p.name.isdigit()}
        self.loaded = {version: tf.saved_model.load(folder) for version, folder in self.folders.items()}
        self.max_batch_size = max_batch_size
        self.labels = labels or {}

    def __call__(self, request):
        match = re.fullmatch(MODEL + (":predict" if request.method == "POST" else "/metadata"), request.path)
        if not match:
            return Reply({"error": f"Malformed request: {request.method} {request.path}"}, 400)
        name, version, label = match.groups()
        version = self.labels.get(label) if label else int(version or max(self.folders))
        if name != "suspect" or version not in self.folders:
            return Reply({"error": f"Servable not found for request: Latest({name})"}, 404)
        if request.method == "GET":
            return Reply(self.metadata(version))
        try:
            return Reply(self.predict(self.loaded[version], json.loads(request.body)))
        except (ValueError, TypeError, KeyError, tf.errors.InvalidArgumentError) as error:
            return Reply({"error": str(error)}, 400)

    def metadata(self, version):
        graph = SavedModel.FromString((self.folders[version] / "saved_model.pb").read_bytes()).meta_graphs[0]
        signatures = {
            name: MessageToDict(
                signature, preserving_proto_field_name=True, always_print_fields_with_no_presence=True
            )
            for name, signature in graph.signature_def.items()
        }
        return {
            "model_spec": {"name": "suspect", "signature_name": "", "version": str(version)},
            "metadata": {"signature_def": {"signature_def": signatures}},
        }

    def predict(self, model, message):
        signature = model.signatures[message.get("signature_name") or "serving_default"]
        ((name, spec),) = signature.structured_input_signature[1].items()
        rows = message["instances"]
        if not rows:
            raise ValueError("No values in 'instances' array")
        if self.max_batch_size and len(rows) > self.max_batch_size:
            raise ValueError(
                f"Task size {len(rows)} is larger than maximum input batch size {self.max_batch_size}"
            )
        values = np.frompyfunc(lambda value: read_value(value, spec.dtype), 1, 1)(np.array(rows, object))
        outputs = signature(**{name: tf.constant(values.tolist(), spec.dtype)})
        columns = {name: write_values(name, tensor) for name, tensor in outputs.items()}
        if len(columns) == 1:
            return {"predictions": columns.popitem()[1]}
        return {
            "predictions": [
                dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
            ]
        }


def read_value(value, dtype):
    if dtype == tf.string and isinstance(value, dict) and list(value) == ["b64"]:
        return base64.b64decode(value["b64"])
    allowed = (str,) if dtype == tf.string else (int,) if dtype.is_integer else (int, float)
    if type(value) not in allowed:
        raise ValueError(f"JSON Value: {value} is not of expected type: {dtype.name}")
    return value


def write_values(name, tensor):
    def write(text):
        return {"b64": base64.b64encode(text).decode()} if name.endswith("_bytes") else text.decode()

    array = tensor.numpy()
    return (np.frompyfunc(write, 1, 1)(array) if tensor.dtype == tf.string else array).tolist()
