import json
import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import pytest
from batch_tasks import WITH_TESTS, Calling, files, put
from hypothesis import given
from hypothesis import strategies as st
from image_samples import picture, saved

from stitchmark.errors import InputError
from stitchmark_app import batch
from stitchmark_app.batch import listing, meter
from stitchmark_app.batch.plan import Plan
from stitchmark_app.batch.sources import Source

OUT = Path("out")


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    put(Path("in/a.jpg"), b"a")
    put(Path("in/山.jpg"), b"b")


def run(text, message=None):
    Path("list").write_text(text, "utf-8")
    return batch.run(Calling(), batch.Inputs(listing=Path("list"), message=message), OUT, as_json=True)


def test_each_line_has_its_own_message_and_name():
    text = "\ufeffin/a.jpg\t1\r\n\nin/山.jpg\nin/a.jpg\t0x10\tfor/b.jpg\nin/a.jpg\t0\tc.jpg\nin/a.jpg\t1"
    assert run(text, message=7) == {"saved": 4}
    assert files(OUT) == {"in/a.jpg": b"a1", "in/山.jpg": b"b7", "for/b.jpg": b"a16", "c.jpg": b"a0"}
    assert run(text.replace("0x10", "17"), message=7) == {"saved": 1, "already done": 3}
    assert files(OUT)["for/b.jpg"] == b"a17"


def test_a_listed_name_never_gets_another_formats_bytes(capsys):
    for name in ("photo.jpg", "misnamed.png", "blob"):
        put(Path(name), saved(picture(), "JPEG"))
    names = {"photo.jpg\t\tben.png", "misnamed.png\t\tcy.PNG", "blob\t\tanna.JPEG", "misnamed.png"}
    assert run("\n".join(names)) == {"saved": 2, "with an error": 2}
    assert set(files(OUT)) == {"anna.JPEG", "misnamed.png"} and ".jpg" in capsys.readouterr().out


def test_a_list_from_macos_is_read_and_one_with_commas_says_why_not(capsys):
    put(Path("caf\u00e9.jpg"), b"c")
    assert run("cafe\u0301.jpg\rin/a.jpg\rin/a.jpg,7\r") == {"saved": 2, "with an error": 1}
    assert "separated by tabs" in capsys.readouterr().out


def test_quotes_and_stray_spaces_are_no_part_of_a_name_and_messages_have_64_bits():
    put(Path('in/"b" c.jpg'), b"c")
    text = '"in/a.jpg"\n  in/山.jpg \t\t\n\t\t\n"in/""b"" c.jpg"\t"0xFFFFFFFFFFFFFFFF"\t\'c.jpg\'\n'
    assert run(text) == {"saved": 3}
    assert files(OUT) == {"in/a.jpg": b"a!", "in/山.jpg": b"b!", "c.jpg": b"c%d" % (2**64 - 1)}


@pytest.mark.parametrize(
    "line",
    [
        "gone.jpg",
        "in",
        "in/山.jpg\tseven",
        "in/山.jpg\t18446744073709551616",
        "in/山.jpg\t1\t../up.jpg",
        "in/山.jpg\t1\t.stitchmark-lock",
        "in/山.jpg\t1\tb.jpg\tmore",
        "in/山.jpg\t1\t" + 300 * "n",
        "https://example.invalid/a.jpg",
    ],
)
def test_a_bad_line_is_one_error(line):
    assert run(f"{line}\nin/a.jpg\n") == {"with an error": 1, "saved": 1}
    assert files(OUT) == {"in/a.jpg": b"a!"} and not Path("up.jpg").exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [("in/a.jpg\t1\nin/a.jpg\t2", "both be saved"), ("\n", "names no files"), ("in/a.jpg\0", "binary")],
)
def test_a_list_that_cannot_work_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        run(text)
    assert not files(OUT)


@given(st.lists(st.sampled_from(["..", ".", "/", "a", "\t", "1", ".stitchmark-record", " "]), min_size=1))
def test_no_line_names_an_output_outside_the_folder(parts):
    source = listing._source(f"{__file__}\t\t{''.join(parts)}", 1)
    assert source.problem or Path(os.path.normpath(OUT / source.name)).parent.is_relative_to(OUT)


def test_a_pipe_is_answered_line_by_line():
    script = """
import pathlib, batch_tasks, stitchmark_app.batch as batch
batch.run(batch_tasks.Calling(), batch.Inputs(listing=pathlib.Path("-")), pathlib.Path("out"), as_json=True)
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", script], text=True, env=WITH_TESTS, **pipes) as process:

        def ask(line):
            print(line, file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        assert ask("in/a.jpg\t1")["output"] == "out/in/a.jpg"
        assert "both be saved" in ask("in/a.jpg\t2")["error"]
        put(OUT / "theirs.jpg", b"theirs")
        assert "is an input" in ask("out/theirs.jpg\t\ttheirs.jpg")["error"]
    assert process.returncode == 0 and files(OUT)["in/a.jpg"] == b"a1"


def test_ten_times_the_files_take_the_same_memory(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    monkeypatch.setattr("stitchmark_app.batch.pool._QUEUED", 8)
    monkeypatch.setattr("stitchmark_app.batch.report.result", lambda *_, **__: None)
    peaks = []
    for count in (10, 100, 1000):
        Path("list").write_text(
            "".join(f"in/a.jpg\t{n}\t{count}/{n % 10}/{n // 10}.jpg\n" for n in range(count))
        )
        tracemalloc.start()
        # One thread, so that the peak does not depend on how many have a file open at once.
        counts = batch.run(Calling(), batch.Inputs(listing=Path("list")), OUT, as_json=True, jobs=1)
        assert counts == {"saved": count}
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 900 * 100


def test_progress_is_weighed_by_pixels_and_leaves_out_what_took_no_work():
    class ByArea(Calling):
        def cost(self, width, height):
            return width * height

    plan = Plan([])
    for name, side in {"done.png": 64, "small.png": 16, "large.png": 48}.items():
        put(Path(name), saved(picture(side, side), "PNG"))
        plan.fill([Source(Path(name), Path(name))])
    gauge = meter.Meter(ByArea(), plan)
    with gauge.file(0):
        pass
    with gauge.file(1) as progress:
        progress(1, "")
    assert gauge.bar.n / gauge.bar.total == pytest.approx(0.1)
    with gauge.file(2) as progress:
        progress(0.5, "cloaking")
        assert gauge.bar.n / gauge.bar.total == pytest.approx(0.55)
    gauge.bar.close()


def test_progress_in_a_log_is_plain_lines(monkeypatch, capsys):
    monkeypatch.setattr(meter, "_SECONDS_A_LINE", 0)
    run("in/a.jpg\nin/山.jpg\n")
    said = capsys.readouterr().err
    assert "100%, 2 of 2 files" in said and not {"\r", "\x1b", "|"} & set(said)
