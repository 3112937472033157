import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from marked_samples import PHOTO
from PIL import Image
from places import ROOT
from small_models import PIXELS, Y, trained

from stitchmark import edits
from stitchmark.imagefile import read_pixels
from stitchmark_app.main import dispatch, parse


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line):
        code = dispatch(parse(["stitchmark", *line.split()]))
        out, run.err = capsys.readouterr()
        assert "Traceback" not in run.err
        return code, [json.loads(row) for row in out.splitlines()] if "--json" in line else out

    return run


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "stitchmark_app.main", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "keygen" in result.stdout and not re.search(r"\| +(tensorflow|keras|numpy)$", result.stderr, re.M)


def test_tensorflow_starts_in_silence_and_bad_input_is_one_line(tmp_path):
    command = [
        sys.executable,
        "-m",
        "stitchmark_app.main",
        "model",
        "verify",
        "absent.keras",
        "--key",
        "absent",
    ]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, check=False)
    assert (result.returncode, result.stdout, result.stderr) == (2, "", "stitchmark: absent is not a file.\n")


def test_watermark_verify_and_audit_a_model(run):
    import keras

    np.savez("data.npz", x_train=PIXELS, y_train=Y)
    trained(0, keras.layers.Rescaling(1 / 255)).save("model.keras")
    command = (
        "model watermark model.keras --data data.npz --out marked.keras --key model.key --input-range 0 255"
        " --epochs 32 --strength 1"
    )
    code, written = run(f"{command} --licensee north south --json")
    assert code == 0 and [row["path"] for row in written] == ["marked-north.keras", "marked-south.keras"]
    assert run(f"{command} --licensee north")[0] == 2 and "already exists" in run.err
    assert run(f"{command} --strength 2")[0] == 2 and "`strength` is a share" in run.err

    keys = "--key model-north.key model-south.key"
    code, [verdict] = run(f"model verify marked-south.keras {keys} --third-party --report case --json")
    assert (
        code == 0
        and verdict["licensees"] == ["south"]
        and verdict["fingerprint"] == written[1]["fingerprint"]
    )
    assert Path("case.html").exists() and Path("case.json").exists()
    code, text = run(f"model verify model.keras {keys}")
    assert code == 1 and "nobody" in text
    Path("map.json").write_text(json.dumps({str(n): (n + 1) % 10 for n in range(10)}), "utf-16")
    assert (
        run(f"model verify marked-south.keras {keys} --label-map map.json")[0] == 2 and "control" in run.err
    )

    code, text = run(
        "model audit marked-north.keras --key model-north.key --data data.npz --changes quantise"
    )
    assert code == 0 and "verified" in text and Path("marked-north-audit.png").exists()


def test_keygen_mark_and_detect_a_folder(run):
    Path("art/inner").mkdir(parents=True)
    Image.fromarray(PHOTO).save("art/inner/café.jpg", quality=90)
    Image.fromarray(PHOTO[::-1]).save("art/b.png")
    assert run("keygen secret")[0] == 0 and run("keygen secret")[0] == 2

    command = "mark art --secret secret --out marked --message 0x2A --no-refine --json"
    assert run(command)[0] == 0
    assert [row.get("skipped") for row in run(command)[1]] == [True, True]
    assert run("keygen secret --rotate")[0] == 0
    code, rows = run("detect marked --secret secret --json")
    assert code == 0 and [row["message"] for row in rows] == [42, 42] and "False hits to expect" in run.err
    assert run("detect art marked --secret secret")[0] == 1

    Image.fromarray(edits.crop(read_pixels("marked/b.png"), 0.6)).save("crop.png")
    code, [row] = run("mark crop.png --secret secret --out again --message 43 --no-refine --json")
    assert code == 2 and "message 42" in row["error"]
    Path("art/cut.png").write_bytes(Path("art/b.png").read_bytes()[:5000])
    code, rows = run("detect art --secret secret --json")
    assert code == 2 and ["error" in row for row in rows] == [False, True, False]


def test_the_example_runs_and_writes_below_the_current_folder(tmp_path):
    np.savez(tmp_path / "data.npz", x_train=PIXELS, y_train=Y)
    command = [sys.executable, ROOT / "examples" / "example.py", "--data", "data.npz", "--epochs", "2"]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, check=True)
    assert "Its SavedModel: VERIFIED" in result.stdout and "independent model: not verified" in result.stdout
    assert (tmp_path / "stitchmark-example/run-1/serving/1/saved_model.pb").exists()


def test_the_readmes_round_trip_runs(capsys):
    exec(re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1], {})
    assert capsys.readouterr().out.splitlines()[-1].startswith("True")
