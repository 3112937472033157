import hashlib
import threading
from dataclasses import astuple
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.numpy
from huggingface_hub import constants

from stitchmark.errors import InputError
from stitchmark.networks import resnet, weights
from stitchmark.networks.weights import FOLDER_VARIABLE, PINS, Checkpoint, Pin, WeightsUnavailable

CHECKPOINT = Checkpoint("owner/name")
REVISION, CONTENT = 40 * "a", b"weights"


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "owner/name"
    folder.mkdir(parents=True)
    tensors = {"body.a": np.ones(3, np.float16), "head.b": np.zeros(2)}
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")
    return folder


class Hub(BaseHTTPRequestHandler):
    """Gives every request the server's `status`, or with None no answer at all."""

    def answer(self):
        self.server.asked.append(self.path)
        if self.server.status is None:
            self.rfile.read()
            return
        self.send_response(self.server.status)
        for header in {"X-Repo-Commit": REVISION, "ETag": '"abc"', "Content-Length": len(CONTENT)}.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(CONTENT if self.command == "GET" else b"")

    do_GET = do_HEAD = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.status, server.asked = 200, []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 0)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        yield server
        server.shutdown()


def pin(monkeypatch, content):
    monkeypatch.setitem(
        PINS, ("owner/name", "model.safetensors"), Pin(REVISION, hashlib.sha256(content).hexdigest())
    )


def test_a_named_folder_is_read_as_float32(folder):
    tensors = CHECKPOINT.load(folder, prefix="body.")
    assert list(tensors) == ["body.a"]
    assert tensors["body.a"].dtype == np.float32


def test_the_environment_can_name_a_folder_whose_files_must_be_as_pinned(hub, folder, tmp_path, monkeypatch):
    monkeypatch.setenv(FOLDER_VARIABLE, str(tmp_path))
    pin(monkeypatch, (folder / "model.safetensors").read_bytes())
    assert CHECKPOINT.locate() == folder / "model.safetensors" and not hub.asked
    pin(monkeypatch, b"other weights")
    with pytest.raises(InputError, match=f"--revision {REVISION}"):
        CHECKPOINT.locate()


def test_the_pinned_revision_is_downloaded_once(hub, monkeypatch):
    pin(monkeypatch, CONTENT)
    assert CHECKPOINT.locate().read_bytes() == CONTENT
    assert {path for path in hub.asked if "resolve" in path} == {
        f"/owner/name/resolve/{REVISION}/model.safetensors"
    }
    hub.asked.clear()
    assert CHECKPOINT.locate().read_bytes() == CONTENT and not hub.asked


def test_a_download_with_another_digest_is_not_kept(hub, monkeypatch):
    pin(monkeypatch, b"other weights")
    for _ in range(2):
        with pytest.raises(InputError, match="damaged or changed"):
            CHECKPOINT.locate()


def test_the_real_pin_is_the_hubs_file():
    with resnet.CHECKPOINT.locate().open("rb") as file:
        assert hashlib.file_digest(file, "sha256").hexdigest() == PINS[astuple(resnet.CHECKPOINT)].sha256


@pytest.mark.parametrize(
    ("status", "cause"),
    [(403, "refuses access"), (404, "has no model"), (503, "out of order"), (None, "did not answer in time")],
)
def test_a_failed_download_gives_its_cause_in_one_line(status, cause, hub, monkeypatch):
    hub.status = status
    monkeypatch.setattr(weights, "TIMEOUT_SECONDS", 30 if status else 0.2)
    with pytest.raises(WeightsUnavailable, match=rf"\A[^\n]*owner/name[^\n]*{cause}[^\n]*\Z"):
        CHECKPOINT.load()


def test_a_hub_that_is_gone_is_a_matter_of_the_connection(hub):
    hub.shutdown()
    hub.server_close()
    with pytest.raises(WeightsUnavailable, match="cannot be reached"):
        CHECKPOINT.load()


def test_a_full_disk_is_no_reason_to_fall_back_on_other_weights(hub, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=1))
    with pytest.raises(InputError, match="too full") as caught:
        CHECKPOINT.load()
    assert not isinstance(caught.value, WeightsUnavailable)


def test_wrong_missing_and_cut_off_files_name_the_cause(folder, tmp_path):
    with pytest.raises(InputError, match="has no tensor conv1"):
        CHECKPOINT.load(folder)["conv1"]
    with pytest.raises(InputError, match="must hold model"):
        CHECKPOINT.load(tmp_path)
    file = folder / "model.safetensors"
    file.write_bytes(file.read_bytes()[:-4])
    with pytest.raises(InputError, match="not a whole safetensors file"):
        CHECKPOINT.load(folder)
