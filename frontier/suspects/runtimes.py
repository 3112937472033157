"""ONNX and TFLite files, quantised ones included, each in its maker's runtime."""

import importlib
import os
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from frontier.suspects.endpoint import Endpoint, InputSpec, only_input, quote, serving_signature
from stitchmark.errors import InputError

_ONNX_TYPES = {"float": "float32", "double": "float64"}


def onnx_endpoint(path: Path) -> Endpoint:
    """ONNX Runtime loads no operators from a file, and reads external weights only from the file's folder."""
    runtime = _runtime("onnxruntime", "onnx")
    options = runtime.SessionOptions()
    options.log_severity_level = 4  # Errors are raised as well.
    try:
        session = runtime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    except Exception as error:
        raise InputError(f"{path} does not load in ONNX Runtime: {quote(error)}") from error
    name, declared = only_input({tensor.name: tensor for tensor in session.get_inputs()})
    # scikit-learn's converter adds a sequence of maps, which repeats what its label says.
    outputs = [output.name for output in session.get_outputs() if output.type.startswith("tensor")]
    dtype = declared.type.removeprefix("tensor(").removesuffix(")")
    shape = tuple(size if isinstance(size, int) else None for size in declared.shape)

    def call(batch: np.ndarray) -> dict[str, np.ndarray]:
        return dict(zip(outputs, session.run(outputs, {name: batch}), strict=True))

    return Endpoint(str(path), call, InputSpec(shape or None, _ONNX_TYPES.get(dtype, dtype)))


def tflite_endpoint(path: Path) -> Endpoint:
    """Quantised tensors are converted from and to the real values that they stand for."""
    runtime = _runtime("ai_edge_litert.interpreter", "tflite")
    try:
        interpreter = runtime.Interpreter(model_path=str(path), num_threads=os.process_cpu_count())
        signatures = interpreter.get_signature_list()
    except Exception as error:
        raise InputError(f"{path} does not load in LiteRT: {quote(error)}") from error
    if signatures:
        run = interpreter.get_signature_runner(serving_signature(signatures)[0])
    else:
        run = _UnsignedRunner(interpreter)
    name, declared = only_input(run.get_input_details())
    outputs = run.get_output_details()
    shape = tuple(None if size < 0 else int(size) for size in declared["shape_signature"])
    dtype = "float32" if declared["quantization"][0] else np.dtype(declared["dtype"]).name

    def call(batch: np.ndarray) -> dict[str, np.ndarray]:
        reply = run(**{name: _quantised(batch, declared)})
        return {output: _dequantised(values, outputs[output]) for output, values in reply.items()}

    return Endpoint(str(path), call, InputSpec(shape, dtype))


class _UnsignedRunner:
    """LiteRT's `SignatureRunner`, for the many files that have no signature."""

    def __init__(self, interpreter: Any) -> None:
        self._interpreter = interpreter

    def get_input_details(self) -> dict[str, Any]:
        return {tensor["name"]: tensor for tensor in self._interpreter.get_input_details()}

    def get_output_details(self) -> dict[str, Any]:
        return {tensor["name"]: tensor for tensor in self._interpreter.get_output_details()}

    def __call__(self, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        ((name, batch),) = inputs.items()
        index = self.get_input_details()[name]["index"]
        self._interpreter.resize_tensor_input(index, batch.shape)
        self._interpreter.allocate_tensors()
        self._interpreter.set_tensor(index, batch)
        self._interpreter.invoke()
        outputs = self.get_output_details().items()
        return {name: self._interpreter.get_tensor(tensor["index"]) for name, tensor in outputs}


def _quantised(values: np.ndarray, tensor: Mapping[str, Any]) -> np.ndarray:
    scale, zero = tensor["quantization"]
    if not scale:
        return values
    limits = np.iinfo(tensor["dtype"])
    return np.clip(np.rint(values / scale) + zero, limits.min, limits.max).astype(tensor["dtype"])


def _dequantised(codes: np.ndarray, tensor: Mapping[str, Any]) -> np.ndarray:
    scale, zero = tensor["quantization"]
    return (codes.astype(np.float32) - zero) * scale if scale else codes


def _runtime(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(f"A .{extra} suspect needs a runtime: pip install 'stitchmark[{extra}]'.") from error
