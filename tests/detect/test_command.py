"""`stitchmark detect`: its words, and its report."""

import hashlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
from marked_samples import MESSAGE, PHOTO, SECRET, marked_photo
from places import FIXTURES

import detect
import ganmark
from stitchmark.credentials import Credentials, Identity
from stitchmark_app.main import dispatch, parse


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    SECRET.save("secret")
    return lambda line: (dispatch(parse(["stitchmark", "detect", *line.split()])), capsys.readouterr().out)


def save(name, pixels):
    PIL.Image.fromarray(np.clip(pixels, 0, 255).astype(np.uint8)).save(name, compress_level=1)


def test_each_verdict_is_in_plain_words(run):
    save("whole.png", marked_photo())
    code, line = run("whole.png --secret secret")
    assert code == 0 and "FOUND, p" in line and f"message {MESSAGE} (0xC0FFEE42); no data" in line

    save("two.png", np.hstack([marked_photo(), marked_photo(222)]))
    code, line = run("two.png --secret secret")
    assert code == 0 and "FOUND 2 marks" in line and "message 222 (0x000000DE) from (" in line

    save("moved.png", PHOTO[::-1, ::-1] + (marked_photo().astype(int) - PHOTO))
    code, line = run("moved.png --secret secret")
    assert code == 1 and "made for another picture" in line and "FOUND" not in line and "message" not in line

    for name in ("marked-v1.jpg", "secret-v1.json"):
        shutil.copy(FIXTURES / name, name)
    code, line = run("marked-v1.jpg --secret secret-v1.json")
    assert code == 0 and "message 20270102" in line and "cannot show whose picture" in line


def test_a_report_has_the_evidence_and_nothing_of_the_secret(run):
    Path("scan").mkdir()
    save("scan/<b>page.png", np.pad(marked_photo(), ((50, 20), (100, 30), (0, 0)), constant_values=255))
    save("scan/clean.png", PHOTO)
    assert run("scan --secret secret --report case")[0] == 1
    text, page = Path("case.json").read_text(), Path("case.html").read_text()
    report = json.loads(text)
    found, clean = sorted(report["suspects"], key=lambda suspect: suspect["name"])
    assert found["sha256"] == hashlib.sha256(Path("scan/<b>page.png").read_bytes()).hexdigest()
    assert found["finding"]["marks"][0]["corners"][0] == [100, 50] and not clean["finding"]["found"]
    assert report["keys"] == [SECRET.current.fingerprint] and report["checked_at"] in page
    assert found["sha256"] in page and 'points="100.0,50.0 ' in page and "What it does not show" in page
    assert "<b>" not in page and "&lt;b&gt;page.png" in page
    assert json.loads(Path("secret").read_text())["keys"][0]["key"] not in text + page

    assert run("scan --secret secret --report case.html") == (2, "")
    assert Path("case.html").read_text() == page


def test_a_signature_is_checked_and_its_signer_is_a_claim_until_trusted(run):
    ann = Identity.create("Ann")
    Path("ann.pem").write_text(ann.certificate)
    save("plain.jpg", PHOTO)
    signed = ganmark.mark_file(Path("plain.jpg").read_bytes(), SECRET, refine=False, sign=ann).content
    Path("signed.jpg").write_bytes(signed)
    Path("changed.jpg").write_bytes(signed[:-9] + bytes([signed[-9] ^ 1]) + signed[-8:])

    assert "in the name of 'Ann'" in (line := run("signed.jpg --secret secret")[1]) and "not one you" in line
    assert "signed by 'Ann', whom you trust" in run("signed.jpg --secret secret --trust ann.pem")[1]
    row = json.loads(run("changed.jpg --secret secret --trust ann.pem --json --report case")[1])
    assert row["found"] and row["credentials"]["fits"] is False and not row["credentials"]["trusted"]
    assert "do not fit this file" in Path("case.html").read_text()


def test_the_whole_search_and_its_report_need_no_tensorflow(run):
    save("clean.png", PHOTO)
    script = """
import sys
from stitchmark_app.main import dispatch, parse
assert dispatch(parse("stitchmark detect clean.png --secret secret --report case".split())) == 1
assert not {"tensorflow", "keras"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert Path("case.html").exists()


def test_a_report_shows_a_signer_as_text_and_as_a_claim():
    report, content = detect.Report(SECRET), (FIXTURES / "marked-v1.jpg").read_bytes()
    report.add("a.jpg", content, detect.Finding(False, 1.0), Credentials("<script>Ann", fits=True))
    assert "&lt;script&gt;Ann" in report.html() and "only a claim" in report.html()
