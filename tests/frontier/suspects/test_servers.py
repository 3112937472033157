import io
import json

import keras
import numpy as np
import psutil
import pytest
import suspect_models as models
from model_servers.loopback import Reply, serve
from model_servers.real_mlserver import mlserver
from model_servers.tf_serving import TFServing, tf_serving
from PIL import Image
from suspect_models import LABELS, NAMES, POINTS, SHAPE, UNIT

import frontier
from frontier.suspects import open_suspect
from stitchmark.errors import SuspectError
from stitchmark.export import export_classifier


def check(url, expected=LABELS):
    suspect = open_suspect(url)
    np.testing.assert_array_equal(suspect.ask(POINTS, UNIT), expected)
    assert suspect.queries == len(POINTS)
    return suspect


def declare(datatype, *shape):
    return [{"name": "images", "datatype": datatype, "shape": [-1, *shape]}]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    export_classifier(models.classifier(), folder / "scores")
    models.save_pixels_to_indices(folder / "pixels" / "1")
    models.save_files_to_names(folder / "files" / "1")
    return folder


@pytest.fixture(scope="module")
def key(saved):
    """A key. The model that carries it is saved as `marked`, and its original as `innocent`."""
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 4, 3000)
    pixels = rng.normal(128, 8, (4, *SHAPE))[labels] + rng.normal(0, 30, (len(labels), *SHAPE))
    images = np.rint(pixels.clip(0, 255)).astype(np.float32) / 255
    keras.utils.set_random_seed(0)
    layers = [keras.layers.Rescaling(8, -4), keras.layers.Flatten(), keras.layers.Dense(128, "relu")]
    model = keras.Sequential([keras.Input(SHAPE), *layers, keras.layers.Dense(4, "softmax")])
    model.compile("adam", "sparse_categorical_crossentropy")
    model.fit(images, labels, batch_size=64, epochs=2, verbose=0)
    export_classifier(model, saved / "innocent")
    key = frontier.watermark(model, (images, labels), l=64, seed=0, verbose=0)
    export_classifier(model, saved / "marked")
    return key


@pytest.fixture(scope="module")
def real(saved, key, tmp_path_factory):
    served = {
        name: {"uri": saved / name / "1", "inputs": declare("FP32", *SHAPE)}
        for name in ("scores", "marked", "innocent")
    } | {
        "undeclared": {"uri": saved / "scores" / "1"},
        "pixels": {"uri": saved / "pixels" / "1", "inputs": declare("UINT8", *SHAPE)},
        "files": {"uri": saved / "files" / "1", "inputs": declare("BYTES")},
    }
    with mlserver(tmp_path_factory.mktemp("mlserver"), served) as running:
        yield running


@pytest.mark.parametrize(
    "path", ["scores", "scores/infer", "scores/versions/1/infer", "undeclared", "pixels"]
)
def test_mlserver(real, path):
    assert check(f"{real[0]}/{path}").classes == (None if path == "pixels" else 4)


def test_mlserver_with_image_files_and_names(real):
    check(f"{real[0]}/files", NAMES[LABELS])


def test_mlserver_failures_are_errors(real):
    with pytest.raises(SuspectError, match="HTTP 404: Model absent not found"):
        check(f"{real[0]}/absent")
    with pytest.raises(SuspectError, match="NaN"):
        open_suspect(f"{real[0]}/scores", input_range=(0, 3e38)).ask(POINTS, UNIT)


def test_mlserver_listens_on_loopback_only(real):
    listening = [c.laddr.ip for c in psutil.Process(real[1].pid).net_connections() if c.status == "LISTEN"]
    assert {address.removeprefix("::ffff:") for address in listening} == {"127.0.0.1"}


@pytest.mark.parametrize(
    ("name", "expected"), [("scores", LABELS), ("pixels", LABELS), ("files", NAMES[LABELS])]
)
def test_tf_serving(saved, name, expected):
    with tf_serving(saved / name) as server:
        assert check(server.url + ":predict", expected).description == server.url


def test_tf_serving_versions_labels_and_signatures(tmp_path):
    models.save_function(tmp_path / "1", models.graph_logits, signature="classify")
    models.save_files_to_names(tmp_path / "2", output="label_bytes")
    with tf_serving(tmp_path, labels={"stable": 1}) as server:
        check(server.url + "/versions/1")
        check(server.url + "/labels/stable:predict")
        check(open_suspect(server.url, output="label_bytes"), NAMES[LABELS])
        with pytest.raises(SuspectError, match="HTTP 404: Servable not found"):
            check(server.url + "/versions/3")


def test_the_size_and_layout_come_from_the_metadata(tmp_path):
    models.save_function(tmp_path / "1", lambda images: images[:, :, 0, 0], (None, 3, 224, 224))
    with tf_serving(tmp_path) as server:
        labels = open_suspect(server.url).ask(POINTS[:2], UNIT)
    np.testing.assert_array_equal(labels, POINTS[:2, 0, 0].argmax(axis=1))
    assert len(server.posts) == 2


def test_batches_shrink_to_the_servers_limit(saved):
    with tf_serving(saved / "scores", max_batch_size=10) as server:
        check(server.url)
    assert [len(json.loads(post.body)["instances"]) for post in server.posts] == [64, 32, 16, *[8] * 8, 6]


def test_a_gateway_with_a_size_limit_and_no_metadata(saved):
    behind = TFServing(saved / "scores")

    def gateway(request):
        if request.method == "GET":
            return Reply(b"<html>Not Found</html>", 404)
        return Reply(b"Too Large", 413) if len(request.body) > limit else behind(request)

    with serve(gateway, "/v1/models/suspect") as server:
        limit = 30_000
        check(server.url)
        limit = 10
        with pytest.raises(SuspectError, match="HTTP 413"):
            check(server.url)


def test_image_files_go_as_binary_data_where_the_server_offers_it():
    """As in Triton's docs/protocol/extension_binary_data.md."""

    def triton(request):
        if request.method == "GET":
            server = {"extensions": ["binary_tensor_data"]}
            return Reply(server if request.path == "/api/v2" else {"inputs": declare("BYTES", 1)})
        body = io.BytesIO(request.body)
        (tensor,) = json.loads(body.read(int(request.headers["Inference-Header-Content-Length"])))["inputs"]
        assert tensor["parameters"] == {"binary_data_size": len(request.body) - body.tell()}
        count, _ = tensor["shape"]
        if count > 16:
            return Reply({"error": "inference request batch-size must be <= 16 for 'm'"}, 400)
        files = [body.read(int.from_bytes(body.read(4), "little")) for _ in range(count)]
        scores = models.logits(np.array([Image.open(io.BytesIO(file)) for file in files]) / 255)
        output = {"name": "out", "datatype": "FP32", "shape": scores.shape, "data": scores.tolist()}
        return Reply({"outputs": [output]})

    with serve(triton, "/api/v2/models/m") as server:
        check(server.url)


def check_verdict(url, name, saved, key):
    remote, local = frontier.verify(url, key), frontier.verify(saved / name, key)
    assert remote["success"] == (name == "marked")
    assert remote == local | {"suspect": url}


@pytest.mark.parametrize("name", ["marked", "innocent"])
def test_a_verdict_through_mlserver(real, name, saved, key):
    check_verdict(f"{real[0]}/{name}", name, saved, key)


@pytest.mark.parametrize("name", ["marked", "innocent"])
def test_a_verdict_through_tf_serving(name, saved, key):
    with tf_serving(saved / name) as server:
        check_verdict(server.url, name, saved, key)
