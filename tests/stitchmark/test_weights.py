import huggingface_hub
import numpy as np
import pytest
import safetensors.numpy

from stitchmark.errors import InputError
from stitchmark.networks import resnet
from stitchmark.networks.weights import FOLDER_VARIABLE, Checkpoint, WeightsUnavailable

CHECKPOINT = Checkpoint("owner/name")


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "owner/name"
    folder.mkdir(parents=True)
    tensors = {"body.a": np.ones(3, np.float16), "head.b": np.zeros(2)}
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")
    return folder


def disconnect(monkeypatch):
    def fail(*args):
        raise ConnectionError("first line\nsecond line")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", fail)


def test_a_named_folder_is_read_as_float32(folder):
    tensors = CHECKPOINT.load(folder, prefix="body.")
    assert list(tensors) == ["body.a"]
    assert tensors["body.a"].dtype == np.float32


def test_the_environment_can_name_a_folder_for_all_weights(folder, tmp_path, monkeypatch):
    disconnect(monkeypatch)
    monkeypatch.setenv(FOLDER_VARIABLE, str(tmp_path))
    assert CHECKPOINT.locate() == folder / "model.safetensors"


def test_downloaded_weights_need_no_network(monkeypatch):
    path = resnet.CHECKPOINT.locate()
    disconnect(monkeypatch)
    assert resnet.CHECKPOINT.locate() == path


def test_a_failed_download_is_one_line(monkeypatch):
    disconnect(monkeypatch)
    with pytest.raises(WeightsUnavailable, match=r"\A[^\n]*owner/name[^\n]*\Z"):
        CHECKPOINT.load()


def test_wrong_missing_and_cut_off_files_name_the_cause(folder, tmp_path):
    with pytest.raises(InputError, match="has no tensor conv1"):
        CHECKPOINT.load(folder)["conv1"]
    with pytest.raises(InputError, match="must hold model"):
        CHECKPOINT.load(tmp_path)
    file = folder / "model.safetensors"
    file.write_bytes(file.read_bytes()[:-4])
    with pytest.raises(InputError, match="not a whole safetensors file"):
        CHECKPOINT.load(folder)
