"""`stitchmark cloak` at a trainer's side of 64 px."""

import json

import numpy as np
import pytest
import tensorflow as tf
from marked_samples import PHOTO
from PIL import Image

import cloak
from stitchmark import edits
from stitchmark_app.commands import cloak as command
from stitchmark_app.main import dispatch, parse

WORK = edits.resize(PHOTO, 64, 64)
TOY = cloak.Encoder("toy", lambda images: tf.nn.avg_pool2d(images, 2, 2, "VALID"))
QUICK = {"side": 64, "effort": cloak.Effort(4), "encoders": [TOY]}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    chosen = command.cloak_settings
    monkeypatch.setattr(command, "cloak_settings", lambda args: chosen(args) | QUICK)
    (tmp_path / "art").mkdir()
    Image.fromarray(WORK).save("art/<b>cup.png")

    def run(line):
        code = dispatch(parse(["stitchmark", "cloak", "art", "--json", *line.split()]))
        out, run.err = capsys.readouterr()
        assert "Traceback" not in run.err
        return code, [json.loads(row) for row in out.splitlines()]

    return run


def test_a_folder_is_cloaked_reported_and_resumed(run, tmp_path, monkeypatch):
    Image.fromarray(np.full_like(WORK, 200)).save("art/blank.png")
    code, (cup, blank) = run("--out out --report report.html")
    assert code == 1 and cup["took"] and not blank["took"]
    assert [path.name for path in tmp_path.glob("out/*.png")] == ["<b>cup.png"]
    assert [path.name for path in tmp_path.glob("out-failed/*.png")] == ["blank.png"]

    saved = cloak.measure(WORK, Image.open("out/<b>cup.png"), cup["style"], **QUICK)
    assert saved.took and saved.effect == pytest.approx(cup["effect"], abs=1e-3)
    assert not cloak.measure(WORK, edits.noise(WORK, 3), cup["style"], budget=0.2, **QUICK).took

    page = (tmp_path / "report.html").read_text()
    assert "&lt;b&gt;cup.png: the cloak took" in page and "blank.png: FAILED" in page
    assert page.count("<img") == 12 and (tmp_path / "report.html").stat().st_mode & 0o077 == 0

    (tmp_path / "art/blank.png").unlink()
    code, (again,) = run("--out out")
    assert code == 0 and again["skipped"]

    monkeypatch.setattr(command, "_METHOD", command._METHOD + 1)
    code, (anew,) = run("--out out")
    assert code == 0 and anew["took"] and not anew.get("skipped")


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("--out out --report out/report.html", "holds your originals"),
        ("--out out --style absent.jpg", "absent.jpg"),
        ("--out out --budget 5", "The budget"),
        ("--out art --style dots", "is an input"),
    ],
)
def test_a_bad_request_changes_nothing(run, tmp_path, line, complaint):
    before = sorted(tmp_path.rglob("*"))
    assert run(line) == (2, []) and complaint in run.err
    assert sorted(tmp_path.rglob("*")) == before


def test_a_mistyped_folder_is_named_before_any_download(run, monkeypatch):
    monkeypatch.setattr(cloak, "load_models", lambda **_: pytest.fail("It loaded the models."))
    assert dispatch(parse(["stitchmark", "cloak", "atr", "--out", "out"])) == 2
