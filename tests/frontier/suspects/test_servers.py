import base64
import io
import json
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import requests
import suspect_models as models
from model_servers.loopback import Reply, serve
from model_servers.real_servers import kserve, mlserver
from model_servers.tf_serving import TFServing, tf_serving
from PIL import Image
from small_models import X, marked, trained
from suspect_models import LABELS, NAMES, POINTS, SHAPE, UNIT
from werkzeug.formparser import parse_form_data
from werkzeug.test import create_environ

import frontier
from frontier.suspects import open_suspect
from stitchmark.errors import InputError, SuspectError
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
def served(saved):
    """The models of the real servers."""
    np.savez(saved / "linear.npz", models.WEIGHTS, np.zeros(len(NAMES), np.float32))
    linear = {"weights": str(saved / "linear.npz")}
    served = {
        "scores": linear | {"inputs": declare("FP32", *SHAPE)},
        "undeclared": linear,
        "pixels": linear | {"inputs": declare("UINT8", *SHAPE), "answer": "index"},
        "files": linear | {"inputs": declare("BYTES"), "answer": NAMES.tolist()},
        "half": linear | {"inputs": declare("FP16", *SHAPE), "answer": "FP16"},
        "half-names": linear | {"inputs": declare("FP16", *SHAPE), "answer": NAMES.tolist()},
        "half-scores": linear | {"answer": "FP16"},
    }
    for name, model in [("marked", marked()[0]), ("innocent", trained(1))]:
        np.savez(saved / f"{name}.npz", *model.get_weights())
        export_classifier(model, saved / name)
        served[name] = {"weights": str(saved / f"{name}.npz"), "inputs": declare("FP32", *X.shape[1:])}
        served[f"half-{name}"] = served[name] | {"inputs": declare("FP16", *X.shape[1:]), "answer": "FP16"}
    return served


@pytest.fixture(scope="module", params=[mlserver, kserve])
def real(request, served, tmp_path_factory):
    with request.param(tmp_path_factory.mktemp("server"), served) as (url, process):
        yield SimpleNamespace(url=url, pid=process.pid, is_kserve=request.param is kserve)


@pytest.mark.parametrize("path", ["scores", "scores/infer", "undeclared", "pixels", "half", "half-scores"])
def test_real_servers(real, path):
    assert check(f"{real.url}/{path}").classes == (None if path == "pixels" else 4)


def test_real_servers_with_names(real):
    check(f"{real.url}/half-names", NAMES[LABELS])
    if not real.is_kserve:  # It has no versions, and leaves the decoding of files to each model.
        check(f"{real.url}/files/versions/1/infer", NAMES[LABELS])


def test_kserve_takes_half_floats_only_as_binary_data_and_does_not_say_so(real):
    tensor = {"name": "images", "datatype": "FP16", "shape": [1, *SHAPE], "data": POINTS[0].ravel().tolist()}
    with requests.Session() as session:
        session.trust_env = False
        as_json = session.post(f"{real.url}/half/infer", json={"inputs": [tensor]})
        extensions = session.get(real.url.removesuffix("/models")).json()["extensions"]
    assert as_json.status_code == (400 if real.is_kserve else 200)
    assert "binary_tensor_data" not in extensions


def test_real_servers_failures_are_errors(real):
    with pytest.raises(SuspectError, match=r"HTTP 404: Model.* absent"):
        check(f"{real.url}/absent")
    with pytest.raises(SuspectError, match="NaN"):
        open_suspect(f"{real.url}/scores", input_range=(0, 3e38)).ask(POINTS, UNIT)


def test_real_servers_listen_on_loopback_only(real):
    listening = [c.laddr.ip for c in psutil.Process(real.pid).net_connections() if c.status == "LISTEN"]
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


def check_verdict(url, name, saved):
    key = marked()[1]
    remote, local = frontier.verify(url, key), frontier.verify(saved / name, key)
    assert remote["success"] == (name == "marked")
    assert remote == local | {"suspect": url}


@pytest.mark.parametrize("name", ["marked", "innocent"])
def test_a_verdict_through_a_real_server(real, name, saved):
    check_verdict(f"{real.url}/{name}", name, saved)
    assert frontier.verify(f"{real.url}/half-{name}", marked()[1])["third_party"] == (name == "marked")


@pytest.mark.parametrize("name", ["marked", "innocent"])
def test_a_verdict_through_tf_serving(name, saved, served):
    with tf_serving(saved / name) as server:
        check_verdict(server.url, name, saved)


def uploaded(request, way):
    """The image that an app finds where it looks, or None."""
    kind, _, field = way.partition(":")
    content_type = request.headers["Content-Type"]
    if kind == "form":
        form = parse_form_data(create_environ(method="POST", data=request.body, content_type=content_type))[2]
        return form[field].read() if field in form else None
    if kind == "json" and content_type == "application/json":
        return base64.b64decode(json.loads(request.body).get(field, ""))
    return request.body if (kind, content_type) == ("body", "image/png") else None


def image_app(way, answer, scores=models.logits):
    def respond(request):
        if not (file := uploaded(request, way)):
            return Reply({"detail": "field required"}, 422)
        return Reply(
            json.dumps(answer(scores(np.array(Image.open(io.BytesIO(file)))[None] / 255)[0])).encode()
        )

    return serve(respond, "/predict")


def as_top_k(scores):
    return [{"label": f"LABEL_{n}", "score": float(scores[n])} for n in np.argsort(-scores)[:3]]


@pytest.mark.parametrize(
    ("way", "answer", "refused"),
    [
        ("body", lambda z: dict(zip(NAMES.tolist(), z.tolist(), strict=True)), 0),
        ("form:file", lambda z: {"class_name": str(NAMES[z.argmax()]), "confidence": 0.9}, 1),
        ("form:image", lambda z: {"success": True, "predictions": [z.tolist()]}, 2),
        ("json:image", lambda z: [z.tolist()], 3),
        ("body", lambda z: int(z.argmax()), 0),
    ],
)
def test_a_plain_endpoint_gets_one_image_where_it_looks(way, answer, refused):
    with image_app(way, answer) as server:
        answers = open_suspect(server.url).ask(POINTS[:9], UNIT)
    assert answers.tolist() in (LABELS[:9].tolist(), NAMES[LABELS[:9]].tolist())
    assert len(server.requests) == 9 + refused


def test_an_app_that_reports_errors_with_200_and_answers_in_plain_text():
    def respond(request):
        if not (file := uploaded(request, "form:image")):
            return Reply({"error": "no image"})
        return Reply(
            NAMES[models.logits(np.array(Image.open(io.BytesIO(file)))[None] / 255).argmax()].encode()
        )

    with serve(respond, "/") as server:
        check(server.url, NAMES[LABELS])
    with (
        serve(lambda request: Reply(b"<html>Sign in")) as server,
        pytest.raises(SuspectError, match="Sign in"),
    ):
        check(server.url)


def test_an_unusual_field_is_named_with_upload():
    with image_app("form:photo", lambda z: z.tolist()) as server:
        with pytest.raises(SuspectError, match=r"field required.*set `upload`"):
            check(server.url)
        check(open_suspect(server.url, upload="form:photo"))
        with pytest.raises(InputError, match="form:FIELD"):
            open_suspect(server.url, upload="photo")


def test_a_verdict_through_a_plain_endpoint_with_top_k_names():
    def scores(model):
        hidden, bias, last, last_bias = model.get_weights()
        return lambda x: np.maximum(x.reshape(1, -1) @ hidden + bias, 0) @ last + last_bias

    for model, expected in [(marked()[0], True), (trained(1), False)]:
        with image_app("body", as_top_k, scores(model)) as server:
            verdict = frontier.verify(server.url, marked()[1])
        assert verdict["third_party"] == verdict["success"] == expected
        assert verdict["label_map"] == {f"LABEL_{n}": n for n in range(10)}
