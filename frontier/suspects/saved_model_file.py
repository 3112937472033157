"""Load a SavedModel that somebody else wrote."""

from pathlib import Path
from typing import Any

import tensorflow as tf
from google.protobuf.message import DecodeError
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from frontier.suspects.graph_check import unsafe_ops
from frontier.suspects.quoting import quote
from stitchmark.errors import InputError
from stitchmark.export import versions

_GRAPH_FILE = "saved_model.pb"
_IF_TRUSTED = (
    "If you trust it, pass `tf.saved_model.load(path)`; if not, serve it in a sandbox and give the URL."
)


def find_saved_model(folder: Path) -> Path:
    """The folder itself, or its highest version, which is the one that TensorFlow Serving serves."""
    if (folder / _GRAPH_FILE).is_file():
        return folder
    numbered = versions(folder)
    if not numbered or not (numbered[max(numbered)] / _GRAPH_FILE).is_file():
        raise InputError(
            f"{folder} has no {_GRAPH_FILE}, neither directly nor in its highest numbered folder. "
            "Give a SavedModel folder or a `.keras` file."
        )
    return numbered[max(numbered)]


def load_saved_model(folder: Path) -> Any:
    """Load a SavedModel, unless its graph could reach outside the model."""
    try:
        graphs = SavedModel.FromString((folder / _GRAPH_FILE).read_bytes()).meta_graphs
    except (OSError, DecodeError) as error:
        raise InputError(f"{folder / _GRAPH_FILE} cannot be read: {quote(error)}.") from error
    if not graphs:
        raise InputError(f"{folder / _GRAPH_FILE} holds no graph. Export the model again.")
    for graph in graphs:
        if not graph.HasField("object_graph_def"):
            raise InputError(
                f"{folder} was not loaded, because it is a TensorFlow 1 SavedModel, whose own restore "
                f"code runs on loading. {_IF_TRUSTED}"
            )
        if ops := unsafe_ops(graph):
            raise InputError(
                f"{folder} was not loaded, because its graph could reach files, the console or the network, "
                f"or hide code: {quote(', '.join(sorted(ops)))}. {_IF_TRUSTED}"
            )
    try:
        return tf.saved_model.load(str(folder.absolute()), tags=["serve"] if len(graphs) > 1 else None)
    except Exception as error:
        raise InputError(f"{folder} is not a whole SavedModel: {quote(error)}") from error
