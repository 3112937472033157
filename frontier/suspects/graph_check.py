"""Find the operations in a SavedModel that could reach outside it.

TensorFlow has over a thousand operations and gains more, so what could name a file or keep state
is refused unless it is listed here as harmless.
"""

import re
from typing import Any

import tensorflow as tf
from tensorflow.python.framework import op_def_registry

# Operations that keep state or take strings, yet stay within the model.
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
    found = {node.op for node in meta_graph.graph_def.node if not _is_safe(node, names)}
    for function in functions:
        ops = {node.op for node in function.node_def if not _is_safe(node, names)}
        if ops and _only_for_checkpoints(function, functions, meta_graph):
            ops -= _CHECKPOINT_OPS
        found |= ops
    return found


def _is_safe(node: Any, functions: set[str]) -> bool:
    definition = op_def_registry.get(node.op)
    if definition is None:
        return node.op in functions
    if _HARMLESS.fullmatch(node.op):
        return True
    takes_strings = any(argument.type == tf.string.as_datatype_enum for argument in definition.input_arg)
    return not (definition.is_stateful or takes_strings or _REACHES_OUT.fullmatch(node.op))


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
