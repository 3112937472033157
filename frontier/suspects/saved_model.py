"""SavedModel suspects, and loading one that somebody else wrote."""

import re
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from frontier.suspects.endpoint import Endpoint, InputSpec, only_input, quote, serving_signature
from stitchmark.errors import InputError
from stitchmark.export import versions

_GRAPH_FILE = "saved_model.pb"
_IF_TRUSTED = (
    "If you trust it, pass `tf.saved_model.load(path)`; if not, serve it in a sandbox and give the URL."
)


def saved_model_endpoint(loaded: Any, description: str) -> Endpoint:
    """Call a loaded SavedModel through its serving signature."""
    _, signature = serving_signature(loaded.signatures)
    return signature_endpoint(signature, description, owner=loaded)


def signature_endpoint(signature: Any, description: str, owner: Any = None) -> Endpoint:
    """Call a concrete function. `owner` holds its variables, and is kept alive."""
    declared = signature.structured_input_signature
    specs = [spec for spec in tf.nest.flatten(declared) if isinstance(spec, tf.TensorSpec)]
    _, spec = only_input({spec.name or str(index): spec for index, spec in enumerate(specs)})

    def call(batch: np.ndarray, _owner: Any = owner) -> Any:
        tensor = tf.constant(batch)
        args, kwargs = tf.nest.map_structure(lambda item: tensor if item is spec else item, declared)
        return signature(*args, **kwargs)

    return Endpoint(description, call, input_spec(spec))


def input_spec(spec: tf.TensorSpec) -> InputSpec:
    return InputSpec(None if spec.shape.rank is None else tuple(spec.shape.as_list()), spec.dtype.name)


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


# TensorFlow has over a thousand operations and gains more, so one that keeps state or takes strings, and so
# could name a file, is refused unless it is listed here.
_HARMLESS = re.compile(
    r"(Stateful)?PartitionedCall|If|While|Case|Assert|CheckNumerics(V2)?|Empty|DeepCopy|GuaranteeConst"
    r"|VarHandleOp|VarIsInitializedOp|VariableShape|(Read|Assign|AssignAdd|AssignSub)VariableOp"
    r"|DisableCopyOnRead|DestroyResourceOp|DeviceIndex|Resource(Gather|Scatter|(Sparse)?Apply|Strided)\w*"
    r"|Random(StandardNormal|Uniform|UniformInt|Shuffle|Gamma|PoissonV2)|TruncatedNormal|Multinomial"
    r"|RngReadAndSkip|StatelessRandomGetAlg|SampleDistortedBoundingBox(V2)?|CudnnRNN\w*|TensorArray\w*V3"
    r"|(Anonymous)?(Mutable)?(Dense)?HashTable(V2)?|InitializeTableV2|LookupTable\w+V2"
    r"|Decode(Image|Png|Jpeg|AndCropJpeg|Gif|Bmp|WebP|Jxl|Base64|Raw|PaddedRaw)|ExtractJpegShape|EncodeBase64"
    r"|Parse(Single)?Example(V2)?|ParseTensor|String\w+|(Static)?Regex\w+|ReduceJoin|Substr|ShardedFilename"
)
# Operations without state or string inputs that still reach outside, or hold a program of their own.
_REACHES_OUT = re.compile(
    r"Abort|ImmutableConst|EncodeProto|Copy(Host)?|(Debug|Xla|TRT|TPU|_)\w*|\w*(PyFunc|Dataset)\w*"
)
_CHECKPOINT_OPS = {"SaveV2", "MergeV2Checkpoints", "RestoreV2"}
_CHECKPOINT_FUNCTION = re.compile(r"__inference__traced_(save|restore)_\d+")


def unsafe_ops(meta_graph: Any) -> set[str]:
    """The names of the unsafe operations in a TensorFlow 2 MetaGraphDef and its function library."""
    functions = list(meta_graph.graph_def.library.function)
    names = {function.signature.name for function in functions}
    is_safe = cache(partial(_is_safe, functions=names))
    found = {node.op for node in meta_graph.graph_def.node if not is_safe(node.op)}
    for function in functions:
        ops = {node.op for node in function.node_def if not is_safe(node.op)}
        if ops and _only_for_checkpoints(function, functions, meta_graph):
            ops -= _CHECKPOINT_OPS
        found |= ops
    return found


def _is_safe(op: str, functions: set[str]) -> bool:
    try:
        definition = tf.Graph().op_def_for_type(op)
    except RuntimeError:  # It is not registered.
        return op in functions
    if _HARMLESS.fullmatch(op):
        return True
    takes_strings = any(argument.type == tf.string.as_datatype_enum for argument in definition.input_arg)
    return not (definition.is_stateful or takes_strings or _REACHES_OUT.fullmatch(op))


def _only_for_checkpoints(function: Any, functions: list[Any], meta_graph: Any) -> bool:
    """Whether this is the save or restore function that every SavedModel has, and that nothing calls.

    `tf.saved_model.load` restores variables by itself, and runs only what the object graph names.
    """
    name = function.signature.name
    # The optimiser may swap in a function that claims to implement the same interface as another.
    if not _CHECKPOINT_FUNCTION.fullmatch(name) or "api_implements" in function.attr:
        return False
    callers = [meta_graph.object_graph_def, *(other for other in functions if other is not function)]
    return not any(name.encode() in caller.SerializeToString() for caller in callers)
