"""ONNX and TFLite files, as their makers' converters write them."""

import hashlib
import subprocess
import sys

import numpy as np
import onnx
import pytest
import tensorflow as tf
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.quantization import quantize_dynamic
from small_models import X, marked, trained
from suspect_models import LABELS, POINTS, SHAPE, UNIT, WEIGHTS, graph_logits

import frontier
from frontier.suspects import open_suspect
from stitchmark.errors import InputError


def save_onnx(path, weights, shape, batch="N", dtype=np.float32, **options):
    """Dense layers with ReLU between them, on images with channels first as PyTorch exports them."""
    nodes = [
        helper.make_node("Transpose", ["images"], ["last"], perm=[0, 2, 3, 1]),
        helper.make_node("Flatten", ["last"], ["in0"]),
    ]
    layers = len(weights) // 2
    for n in range(layers):
        nodes.append(helper.make_node("MatMul", [f"in{n}", f"w{2 * n}"], [f"product{n}"]))
        nodes.append(helper.make_node("Add", [f"product{n}", f"w{2 * n + 1}"], [f"out{n}"]))
        nodes.append(helper.make_node("Relu" if n < layers - 1 else "Identity", [f"out{n}"], [f"in{n + 1}"]))
    kind = TensorProto.FLOAT if dtype == np.float32 else TensorProto.FLOAT16
    graph = helper.make_graph(
        nodes,
        "dense",
        [helper.make_tensor_value_info("images", kind, [batch, shape[2], *shape[:2]])],
        [helper.make_tensor_value_info(f"in{layers}", kind, [batch, len(weights[-1])])],
        [numpy_helper.from_array(weight.astype(dtype), f"w{n}") for n, weight in enumerate(weights)],
    )
    onnx.save(
        helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)]), path, **options
    )
    return path


def save_tflite(path, function, samples, batch=None, io_type=None, signature=True):
    module = tf.Module()
    concrete = tf.function(function).get_concrete_function(tf.TensorSpec((batch, *samples.shape[1:])))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([concrete], module if signature else None)
    if io_type:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: ([sample[None]] for sample in samples[:100])
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
        converter.inference_input_type = converter.inference_output_type = io_type
    path.write_bytes(converter.convert())
    return path


def dense(model, scale=1.0, offset=0.0):
    hidden, bias, last, last_bias = model.get_weights()
    return lambda x: (
        tf.nn.relu(tf.reshape(x * scale + offset, (-1, len(hidden))) @ hidden + bias) @ last + last_bias
    )


@pytest.mark.parametrize("options", [{}, {"batch": 1}, {"dtype": np.float16}])
def test_onnx(options, tmp_path):
    path = save_onnx(tmp_path / "model.onnx", [WEIGHTS, np.zeros(4)], SHAPE, **options)
    suspect = open_suspect(path)
    np.testing.assert_array_equal(suspect.ask(POINTS, UNIT), LABELS)
    assert suspect.sha256 == hashlib.sha256(path.read_bytes()).hexdigest()


def test_onnx_weights_beside_the_file_are_read_and_enter_the_digest(tmp_path):
    external = {"save_as_external_data": True, "location": "model.onnx.data"}
    path = save_onnx(tmp_path / "model.onnx", [WEIGHTS, np.zeros(4)], SHAPE, **external)
    suspect = open_suspect(path)
    np.testing.assert_array_equal(suspect.ask(POINTS, UNIT), LABELS)
    content = path.read_bytes() + (tmp_path / "model.onnx.data").read_bytes()
    assert suspect.sha256 == hashlib.sha256(content).hexdigest()


def test_onnx_weights_outside_the_folder_are_refused(tmp_path):
    external = {"save_as_external_data": True, "location": "weights"}
    model = onnx.load(
        save_onnx(tmp_path / "model.onnx", [WEIGHTS, np.zeros(4)], SHAPE, **external),
        load_external_data=False,
    )
    model.graph.initializer[0].external_data[0].value = "../weights"
    (tmp_path / "inner").mkdir()
    (path := tmp_path / "inner" / "model.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(InputError, match="does not load in ONNX Runtime"):
        open_suspect(path)


@pytest.mark.parametrize("options", [{}, {"batch": 1}, {"signature": False}])
def test_tflite(options, tmp_path):
    path = save_tflite(tmp_path / "model.tflite", graph_logits, POINTS, **options)
    np.testing.assert_array_equal(open_suspect(path).ask(POINTS, UNIT), LABELS)


def test_a_quantised_sigmoid_is_read_as_a_probability(tmp_path):
    path = save_tflite(
        tmp_path / "m.tflite", lambda x: tf.sigmoid(graph_logits(x)[:, :1]), POINTS, 1, tf.int8
    )
    margins = POINTS.reshape(len(POINTS), -1) @ WEIGHTS[:, 0]
    clear = np.abs(margins) > 0.3
    np.testing.assert_array_equal(open_suspect(path).ask(POINTS, UNIT)[clear], margins[clear] > 0)


@pytest.mark.parametrize("stolen", [True, False])
def test_verdicts_on_quantised_files(stolen, tmp_path):
    model, key = marked()[0] if stolen else trained(1), marked()[1]
    quantize_dynamic(
        save_onnx(tmp_path / "float.onnx", model.get_weights(), X.shape[1:]), tmp_path / "int8.onnx"
    )
    save_tflite(tmp_path / "int8.tflite", dense(model), X, None, tf.int8)
    save_tflite(tmp_path / "centred.tflite", dense(model, 0.5, 0.5), 2 * X - 1, 1, tf.uint8)
    verdicts = [
        frontier.verify(tmp_path / name, key) for name in ("int8.onnx", "int8.tflite", "centred.tflite")
    ]
    assert [verdict["success"] for verdict in verdicts] == [stolen] * 3
    assert verdicts[2]["input_range"] == [-1, 1] or not stolen


@pytest.mark.parametrize(("name", "runtime"), [("model.onnx", "ONNX Runtime"), ("model.tflite", "LiteRT")])
def test_a_damaged_file_or_a_missing_runtime_is_named(name, runtime, tmp_path, monkeypatch):
    (tmp_path / name).write_bytes(b"not a model at all")
    with pytest.raises(InputError, match=f"does not load in {runtime}"):
        open_suspect(tmp_path / name)
    for module in ("onnxruntime", "ai_edge_litert.interpreter"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=r"pip install 'stitchmark\[(onnx|tflite)\]'"):
        open_suspect(tmp_path / name)


def test_the_command_checks_an_onnx_file_without_tensorflow(tmp_path):
    model, key = marked()
    save_onnx(tmp_path / "model.onnx", model.get_weights(), X.shape[1:])
    key.save(tmp_path / "model.key")
    command = "-X importtime -m stitchmark_app.main model verify model.onnx --key model.key --report case"
    result = subprocess.run([sys.executable, *command.split()], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0 and "VERIFIED" in result.stdout
    assert "tensorflow" not in result.stdout + result.stderr
