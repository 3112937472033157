import json
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from image_samples import saved
from PIL import Image
from places import ROOT
from small_models import PIXELS, UNSEEN, X, Y, trained

from stitchmark_app.main import dispatch, parse


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    test = np.uint8(np.rint(UNSEEN[0] * 255))
    np.savez("data.npz", x_train=PIXELS, y_train=Y, x_valid=test, y_valid=UNSEEN[1])
    trained(0, keras.layers.Rescaling(0.5, 0.5)).save("model.keras")  # takes -1..1

    def run(line):
        code = dispatch(parse(["stitchmark", *line.split()]))
        out, run.err = capsys.readouterr()
        assert "Traceback" not in run.err and "\x1b" not in run.err + out
        return code, [json.loads(row) for row in out.splitlines()] if "--json" in line else out

    return run


def test_watermark_finds_the_range_and_verify_audit_and_export_follow(run):
    command = "model watermark model.keras --data data.npz --out marked.keras --key model.key"
    code, written = run(f"{command} --licensee north south --max-loss 0.02 --json")
    assert code == 0 and [row["path"] for row in written] == ["marked-north.keras", "marked-south.keras"]
    assert "train (3,000" in run.err and "Classes (10)" in run.err and written[0]["input_range"] == "-1..1"
    real = np.mean(
        np.argmax(keras.saving.load_model("marked-north.keras")(2 * UNSEEN[0] - 1), 1) == UNSEEN[1]
    )
    assert written[0]["accuracy_after"] == pytest.approx(real, abs=1e-3)
    assert run(f"{command} --licensee north")[0] == 2 and "already exists" in run.err
    assert run(f"{command} --strength 2")[0] == 2 and "`strength` is a share" in run.err

    code, [verdict] = run("model verify marked-south.keras --key model-north.key model-south.key --json")
    assert (
        code == 0
        and verdict["licensees"] == ["south"]
        and verdict["fingerprint"] == written[1]["fingerprint"]
    )
    code, text = run(
        "model audit marked-north.keras --key model-north.key --data data.npz --changes quantise"
    )
    assert code == 0 and "verified" in text and Path("marked-north-audit.png").exists()

    export = "export classifier marked-north.keras --out serving"
    assert run(f"{export} --key model-north.key")[0] == 0 and "Input range: -1..1" in run.err
    assert run(f"{export} --key model-south.key")[0] == 2


def test_export_finds_the_range_or_refuses(run):
    export = "export classifier model.keras --out serving"
    assert run(export)[0] == 2 and "--input-range" in run.err and not Path("serving").exists()
    assert run(f"{export} --data data.npz")[0] == 0 and "Input range: -1..1" in run.err
    trained(0, keras.layers.RandomFlip(), keras.layers.Rescaling(1 / 255)).save("model.keras")
    assert run(export)[0] == 0 and "Input range: 0..255" in run.err
    for version in "12":
        loaded = tf.saved_model.load(f"serving/{version}")
        scores = loaded.signatures["classify"](image_bytes=[saved(PIXELS[0, ..., 0], "PNG")])["scores"]
        np.testing.assert_allclose(scores, trained()(X[:1]), atol=1e-3)


def test_class_folders_in_another_order_are_refused_by_name(run):
    names = "abcdefghji"
    for number, (pixels, label) in enumerate(zip(PIXELS[:500], Y, strict=False)):
        (folder := Path("photos", names[label])).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels[..., 0]).save(folder / f"{number}.png")
    code, _ = run("model watermark model.keras --data photos --out marked.keras --key model.key")
    assert code == 2 and "'i' as class 9; 'j' as class 8" in run.err and not Path("model.key").exists()


def test_the_example_runs_and_writes_below_the_current_folder(run):
    command = [sys.executable, ROOT / "examples" / "example.py", "--data", "data.npz", "--epochs", "2"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Its SavedModel: VERIFIED" in result.stdout and "independent model: not verified" in result.stdout
    assert Path("stitchmark-example/run-1/serving/1/saved_model.pb").exists() and "\x1b" not in result.stdout
