"""Untrusted files. Each hostile one here aims only at a file of the test's own."""

import io
import json
import zipfile

import h5py
import keras
import numpy as np
import pytest
import suspect_models as models
import tensorflow as tf
from suspect_models import POINTS, UNIT
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from frontier.suspects import load_keras, open_suspect
from stitchmark.errors import InputError


@pytest.fixture
def archive(tmp_path):
    models.classifier().save(tmp_path / "model.keras")
    return tmp_path / "model.keras"


def rewrite(archive, member, change):
    with zipfile.ZipFile(archive) as old:
        members = {name: old.read(name) for name in old.namelist()}
    members[member] = change(members[member])
    with zipfile.ZipFile(archive, "w") as new:
        for name, content in members.items():
            new.writestr(name, content)


def layer(name, **config):
    return {"module": "keras.layers", "class_name": name, "config": config}


def function(module, name):
    return {"module": module, "class_name": "function", "config": name}


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: layer("Lambda", function={"class_name": "__lambda__", "config": {}}), "Python code"),
        (lambda path: layer("TFSMLayer", filepath=path), "TFSMLayer"),
        (lambda path: layer("StringLookup", vocabulary=path), "vocabulary file"),
        (lambda path: layer("TorchModuleWrapper", module="AAAA"), "pickled"),
        (lambda path: layer("Lambda", function=function("keras.utils", "set_random_seed")), "no part of"),
        (lambda path: layer("Lambda", function=function("keras", "config.backend")), "no part of"),
        (lambda path: layer("Lambda", function=function("os", "getcwd")), "Could not locate function"),
        (lambda path: {"module": "thief", "class_name": "Own", "config": {}}, "Could not locate class 'Own'"),
    ],
)
def test_unsafe_layers_are_refused(archive, make, cause):
    def add(content):
        config = json.loads(content)
        config["config"]["layers"].append(make(str(archive.with_name("other"))))
        return json.dumps(config)

    rewrite(archive, "config.json", add)
    with pytest.raises(InputError, match=cause):
        load_keras(archive)


@pytest.mark.parametrize("kind", ["link", "storage"])
def test_weights_from_another_file_are_refused(archive, kind):
    other = archive.with_name("other")

    def point_outside(content):
        with h5py.File(file := io.BytesIO(content), "r+") as weights:
            group = weights["layers/dense/vars"]
            del group["1"]
            if kind == "link":
                with h5py.File(other, "w") as target:
                    target["bias"] = np.ones(4, np.float32)
                group["1"] = h5py.ExternalLink(str(other), "bias")
            else:
                other.write_bytes(bytes(16))
                group.create_dataset("1", (4,), np.float32, external=[(str(other), 0, 16)])
        return file.getvalue()

    rewrite(archive, "model.weights.h5", point_outside)
    with pytest.raises(InputError, match=r"(?i)Not allowed.*external"):
        load_keras(archive)


@pytest.mark.filterwarnings("ignore:Skipping variable loading for optimizer")
def test_an_ordinary_model_passes_both_checks(tmp_path):
    images = keras.Input(models.SHAPE)
    x = keras.layers.RandomFlip()(keras.layers.Resizing(8, 8)(images))
    x = keras.layers.Conv2D(4, 3, activation=keras.activations.gelu, kernel_regularizer="l2")(x)
    x = keras.layers.Lambda(keras.ops.tanh)(keras.layers.BatchNormalization()(x) * 2 + 1)
    x = keras.layers.GRU(4)(keras.layers.Reshape((-1, 4))(x[:, 1:]))
    model = keras.Model(images, keras.layers.Dense(3)(keras.layers.Dropout(0.5)(x)))
    model.compile(
        keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(0.1, 9)), "mse", metrics=["acc"]
    )
    model.save(tmp_path / "model.keras")
    model.export(tmp_path / "saved", verbose=False)
    assert load_keras(tmp_path / "model.keras", compile=True).compiled
    assert not load_keras(tmp_path / "model.keras").compiled
    for name in ("model.keras", "saved"):
        np.testing.assert_array_equal(
            open_suspect(tmp_path / name).ask(POINTS, UNIT), np.argmax(model(POINTS), 1)
        )


def test_other_files_are_named_for_what_they_are(archive, tmp_path):
    h5py.File(tmp_path / "old.keras", "w").close()
    (tmp_path / "cut.keras").write_bytes(archive.read_bytes()[:500])
    archive.rename(tmp_path / "model.zip")
    (tmp_path / "empty").mkdir()
    (tmp_path / "junk").mkdir()
    (tmp_path / "junk" / "saved_model.pb").write_text("not a graph")
    next(models.save_function(tmp_path / "part", models.graph_logits).glob("variables/*.data*")).unlink()
    causes = {
        "old.keras": "legacy HDF5",
        "cut.keras": "not a readable",
        "model.zip": "Rename",
        "absent.keras": "not a file",
        "empty": "has no saved_model.pb",
        "junk": "cannot be read",
        "part": "not a whole SavedModel",
    }
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            open_suspect(tmp_path / name)


EFFECTS = {
    "WriteFile": lambda path: tf.io.write_file(path, "x"),
    "ReadFile": lambda path: tf.print(tf.io.read_file(path)),
    "MatchingFiles": lambda path: tf.print(tf.io.matching_files(path)),
    "PrintV2": lambda path: tf.print("x", output_stream=f"file://{path}"),
    "SaveV2": lambda path: tf.raw_ops.SaveV2(
        prefix=path, tensor_names=["a"], shape_and_slices=[""], tensors=[1]
    ),
    "RestoreV2": lambda path: tf.raw_ops.RestoreV2(
        prefix=path, tensor_names=["a"], shape_and_slices=[""], dtypes=[tf.int32]
    ),
    "ImmutableConst": lambda path: tf.raw_ops.ImmutableConst(
        dtype=tf.int32, shape=[1], memory_region_name=path
    ),
    "TextLineDataset": lambda path: tf.data.TextLineDataset(path),
    "PyFunc": lambda path: tf.numpy_function(lambda: 1, [], tf.int64),
}


@pytest.fixture
def no_loading(monkeypatch):
    monkeypatch.setattr(tf.saved_model, "load", lambda *args, **kwargs: pytest.fail("the model was loaded"))


@pytest.mark.parametrize("op", EFFECTS)
def test_a_graph_that_reaches_out_is_refused_before_loading(op, tmp_path, no_loading):
    @tf.function(autograph=False)
    def nested():
        EFFECTS[op](str(tmp_path / "target"))

    folder = models.save_function(tmp_path / "model", lambda images: nested() or models.graph_logits(images))
    with pytest.raises(InputError, match=op):
        open_suspect(folder)


def saver(graph):
    return next(f for f in graph.graph_def.library.function if "traced_save" in f.signature.name)


def call_the_saver(graph):
    other = next(f for f in graph.graph_def.library.function if "traced" not in f.signature.name)
    other.node_def.add(op="StatefulPartitionedCall").attr["f"].func.name = saver(graph).signature.name


def shadow_an_op(graph):
    graph.graph_def.library.function.add().signature.name = "ReadFile"
    graph.graph_def.node.add(op="ReadFile")


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (call_the_saver, "SaveV2"),
        (lambda g: g.object_graph_def.concrete_functions.get_or_create(saver(g).signature.name), "SaveV2"),
        (lambda g: saver(g).attr.get_or_create("api_implements"), "SaveV2"),
        (lambda g: saver(g).node_def.add(op="WriteFile"), "WriteFile"),
        (shadow_an_op, "ReadFile"),
        (lambda g: g.graph_def.node.add(op="Abort"), "Abort"),
        (lambda g: g.graph_def.node.add(op="EncodeProto"), "EncodeProto"),
        (lambda g: g.graph_def.node.add(op="IO>Unheard"), "Unheard"),
        (lambda g: g.ClearField("object_graph_def"), "TensorFlow 1"),
    ],
)
def test_an_edited_graph_is_refused(edit, cause, tmp_path, no_loading):
    file = models.save_function(tmp_path, models.graph_logits) / "saved_model.pb"
    saved = SavedModel.FromString(file.read_bytes())
    edit(saved.meta_graphs[0])
    file.write_bytes(saved.SerializeToString())
    with pytest.raises(InputError, match=cause):
        open_suspect(tmp_path)
