"""Keras suspects, and loading a `.keras` file that somebody else wrote."""

import hashlib
import json
import os
import re
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from frontier.suspects.answers import by_name
from frontier.suspects.endpoint import ColumnKind, Endpoint, InputSpec, only_input, quote
from frontier.suspects.saved_model import input_spec
from stitchmark.errors import InputError
from stitchmark.keras_inputs import declared_inputs, infer

MAX_CONFIG_BYTES = 64 * 2**20
_HDF5_MAGIC = b"\x89HDF\r\n\x1a\n"
_UNSAFE_CLASSES = {
    "__lambda__": "a Lambda layer with Python code",
    "TFSMLayer": "a TFSMLayer, which loads a SavedModel from elsewhere",
    "TorchModuleWrapper": "a pickled PyTorch module",
}
# Safe mode lets a file call any public Keras function that is not on a short list of Keras's own.
# Names under keras.src are safe: Keras resolves those to layers and the like only.
_MODELLING_API = re.compile(
    r"keras\.(\w+|models\.(Model|Sequential)|applications\.\w+\.preprocess_input|(src|layers|ops|activations"
    r"|initializers|regularizers|constraints|losses|metrics|optimizers|random|quantizers|dtype_policies"
    r"|mixed_precision)\..+)"
)
_IF_TRUSTED = "If you trust the file, load it yourself in Python and pass the model."
_IF_CUSTOM = (
    "If that is code of your own, name its file with `--custom-layers`, or in Python register it with "
    "`keras.saving.register_keras_serializable`."
)


def load_keras(path: str | os.PathLike[str], compile: bool = False) -> keras.Model:
    """Load a `.keras` file without running code from it or letting it read other files.

    Args:
        path: The file. Its custom layers must have been registered with Keras.
        compile: Restore the optimiser, loss and metrics too.

    Returns:
        The model.

    Raises:
        InputError: The file is missing, damaged, unsafe or not a `.keras` file.
    """
    path = Path(path)
    _check_archive(path)
    try:
        # An absolute path cannot be taken for an address to download from.
        model = keras.saving.load_model(path.absolute(), compile=compile, safe_mode=True)
    except Exception as error:
        # Keras wraps the cause once for each enclosing layer, with that layer's whole configuration.
        cause = str(error).rpartition("Exception encountered: ")[2].partition("Full object config")[0]
        way_out = _IF_CUSTOM if "Could not locate" in cause else _IF_TRUSTED
        raise InputError(f"{path} does not load in Keras's safe mode: {quote(cause)} {way_out}") from error
    if not isinstance(model, keras.Model):
        raise InputError(f"{path} must hold a Keras model. Received: {type(model).__name__}.")
    return model


def _check_archive(path: Path) -> None:
    def inspect(entry: dict[str, Any]) -> dict[str, Any]:
        if danger := _danger(entry):
            raise InputError(f"{path} was not loaded, because it holds {danger}. {_IF_TRUSTED}")
        return entry

    if not path.is_file():
        raise InputError(f"{path} is not a file. Give the path of a `.keras` file.")
    try:
        json.loads(_read_config(path), object_hook=inspect)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{path} is not a readable `.keras` file: {quote(error)}.") from error
    if path.suffix != ".keras":
        raise InputError(f"Keras loads only files whose name ends in `.keras`. Rename {path}.")


def _read_config(path: Path) -> bytes:
    with path.open("rb") as file:
        if file.read(len(_HDF5_MAGIC)) == _HDF5_MAGIC:
            raise InputError(
                f"{path} is in the legacy HDF5 format, for which Keras does not promise a safe mode. "
                "If you trust the file, load it with Keras and save it as `.keras`."
            )
    with zipfile.ZipFile(path) as archive, archive.open("config.json") as member:
        config = member.read(MAX_CONFIG_BYTES + 1)
    if len(config) > MAX_CONFIG_BYTES:
        raise ValueError(f"its configuration is larger than {MAX_CONFIG_BYTES >> 20} MiB")
    return config


def _danger(entry: dict[str, Any]) -> str | None:
    """What is unsafe in one JSON object. This holds even where the program has turned safe mode off."""
    if isinstance(entry.get("vocabulary"), str):
        return "a layer that reads a vocabulary file from elsewhere"
    name = entry.get("config") if entry.get("class_name") == "function" else entry.get("class_name")
    if not isinstance(name, str):
        return None
    if unsafe := _UNSAFE_CLASSES.get(name.rpartition(".")[2]):
        return unsafe
    symbol = f"{entry.get('module')}.{name}"
    if symbol.startswith("keras.") and not _MODELLING_API.fullmatch(symbol):
        return f"a call to {quote(symbol)}, which is no part of a model"
    return None


def keras_endpoint(model: keras.Model, description: str) -> Endpoint:
    """Run a Keras model as a graph, traced once for each shape of point."""
    spec = InputSpec()
    if inputs := declared_inputs(model):
        _, declared = only_input({tensor.name: tensor for tensor in inputs})
        spec = input_spec(declared)
    column_kinds: dict[str, ColumnKind | None] = {}
    graphs: dict[tuple[int, ...], Callable[[tf.Tensor], Any]] = {}

    def forward(batch: tf.Tensor) -> dict[str, tf.Tensor]:
        reply = infer(model, batch)
        names = getattr(model, "output_names", ())
        if isinstance(reply, list | tuple) and len(set(names)) == len(names) == len(reply):
            reply = dict(zip(names, reply, strict=True))
        outputs = by_name(reply)
        column_kinds.update({name: _column_kind(output) for name, output in outputs.items()})
        return outputs

    def call(batch: np.ndarray) -> Any:
        shape = batch.shape[1:]
        if shape not in graphs:
            signature = tf.TensorSpec((spec.fixed_batch, *shape), spec.dtype)
            graphs[shape] = tf.function(forward, autograph=False).get_concrete_function(signature)
        return graphs[shape](tf.constant(batch))

    return Endpoint(description, call, spec, column_kinds=column_kinds)


def weights_digest(model: keras.Model) -> str:
    """SHA-256 over the bytes of the weights, in the model's order."""
    digest = hashlib.sha256()
    for weight in model.weights:
        digest.update(np.asarray(weight).tobytes())
    return digest.hexdigest()


def _column_kind(output: Any) -> ColumnKind | None:
    if not tf.is_symbolic_tensor(output):
        return None
    op = output.op
    while op.type in ("Identity", "Cast", "Reshape", "Squeeze"):
        op = op.inputs[0].op
    if op.type == "Sigmoid":
        return "probability"
    return "logit" if op.type in ("BiasAdd", "MatMul") else None
