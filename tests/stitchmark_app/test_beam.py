import json
import logging
import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
from batch_tasks import WITH_TESTS, Logging, files, put
from marked_samples import PHOTO, SECRET
from PIL import Image

from stitchmark.errors import InputError, StitchmarkError
from stitchmark.secret import Secret
from stitchmark_app import batch
from stitchmark_app.batch.secret_file import SecretFile
from stitchmark_app.beam import beam_runner
from stitchmark_app.commands.mark import MarkTask
from stitchmark_app.main import dispatch, parse

pytest.importorskip("apache_beam", reason="needs the beam extra")
IN_THIS_PROCESS = ["--direct_running_mode=in_memory", "--direct_num_workers=1"]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", WITH_TESTS["PYTHONPATH"])


def run(task, flags, run_dir=None):
    runner = beam_runner("DirectRunner", flags, run_dir)
    return batch.run(task, batch.Inputs(listing=Path("list")), Path("out"), as_json=True, runner=runner)


def test_worker_processes_load_once_survive_repeats_and_set_bad_files_apart(tmp_path):
    contents = {f"été/{n}.jpg": b"%d:" % n for n in range(20)} | {"bad.jpg": b"bad", "weak.jpg": b"weak"}
    for name, content in contents.items():
        put(Path(name), content)
    Path("list").write_text("".join(f"{name}\t{n}\n" for n, name in enumerate(contents)), "utf-8")
    task = Logging(log=tmp_path / "log")
    # Beam runs every bundle twice, as it does after losing a worker.
    counts = run(task, ["--direct_num_workers=2", "--direct_runner_bundle_repeat=1"], Path("run"))
    assert counts["saved"] + counts["already done"] == 20
    assert (counts["failed"], counts["with an error"]) == (1, 1)
    assert files(Path("out")) == {f"été/{n}.jpg": b"%d:%d" % (n, n) for n in range(20)}
    [error] = [
        json.loads(row) for shard in Path("run").glob("errors*") for row in shard.read_text().splitlines()
    ]
    assert error == {"path": str(tmp_path / "bad.jpg"), "error": "Not an image."}

    notes = [line.split() for line in task.log.read_text().splitlines()]
    loaders = [process for process, note in notes if note == "load"]
    assert len(loaders) == len(set(loaders)) == 2 and str(os.getpid()) not in loaders
    assert {process for process, note in notes if note != "load"} == set(loaders)
    assert sum(note.endswith(b":".hex()) for _, note in notes) == 20

    local = batch.run(task, batch.Inputs(listing=Path("list")), Path("out"), as_json=True)
    assert local["already done"] == 20


def test_marks_match_the_local_path_and_the_secret_goes_nowhere(capfd, caplog):
    SECRET.save("secret")
    Image.fromarray(PHOTO).save("a.jpg", quality=90)
    Path("list").write_text("a.jpg\t41\tone.jpg\na.jpg\t42\ttwo.jpg\n")
    command = ["mark", "--list", "list", "--secret", "secret", "--no-refine", "--out"]
    on_beam = ["beam", "--runner=DirectRunner", "--direct_num_workers=1", "--run-dir=run"]
    chatty = ["--default_sdk_harness_log_level=DEBUG"]
    with caplog.at_level(logging.DEBUG), caplog.at_level(logging.DEBUG, "apache_beam"):
        assert dispatch(parse(["stitchmark", *command, *on_beam, *chatty])) == 0
    assert dispatch(parse(["stitchmark", *command, "local"])) == 0
    assert files(Path("beam")) == files(Path("local"))

    task = MarkTask(SecretFile.at(Path("secret")), refine=False)
    task.load()
    said = "".join([*capfd.readouterr(), caplog.text]).encode()
    seen = b"".join([said, pickle.dumps(task), *files(Path("run")).values()])
    material = SECRET.current.material
    assert b"PipelineOptions" in seen or b"pipeline_options" in seen.lower()
    assert material not in seen and material.hex().encode() not in seen

    detect = ["stitchmark", "detect", "beam", "--secret", "secret", "--json", "--runner", "DirectRunner"]
    assert dispatch(parse([*detect, *IN_THIS_PROCESS])) == 0
    assert sorted(json.loads(row)["message"] for row in capfd.readouterr().out.splitlines()) == [41, 42]


def test_the_local_runner_listens_on_loopback_alone(monkeypatch):
    import grpc._server

    bound, add_port = [], grpc._server._add_insecure_port
    monkeypatch.setattr(
        grpc._server,
        "_add_insecure_port",
        lambda state, address: bound.append(address) or add_port(state, address),
    )
    put(Path("a.jpg"), b"a")
    Path("list").write_text("a.jpg")
    counts = run(Logging(log=Path("log").absolute()), ["--direct_running_mode=multi_threading"])
    assert counts["saved"] == 1 and set(bound) == {b"localhost:0"}


def test_a_worker_with_another_secret_stops_the_run():
    Secret.create().save("secret")
    put(Path("a.jpg"), b"a")
    Path("list").write_text("a.jpg")
    with pytest.raises(StitchmarkError, match=r"The pipeline failed.*another secret"):
        run(MarkTask(SecretFile(Path("secret").absolute(), "0" * 16), refine=False), IN_THIS_PROCESS)


@pytest.mark.parametrize(
    ("name", "flags", "cause"),
    [
        ("DirectRunner", ["--mesage=4"], "knows the option --mesage"),
        ("NoSuchRunner", [], "cannot use the runner"),
        ("PortableRunner", [], "needs --run-dir"),
    ],
)
def test_options_that_cannot_work_are_refused(name, flags, cause):
    with pytest.raises(InputError, match=cause):
        beam_runner(name, flags, None)


def test_beams_options_need_a_runner_and_the_local_path_needs_no_beam():
    with pytest.raises(SystemExit):
        parse(["stitchmark", "detect", "a.jpg", "--secret", "secret", "--direct_num_workers=2"])
    SECRET.save("secret")
    Image.fromarray(PHOTO[:64, :64]).save("a.jpg")
    script = """
import sys
sys.modules["apache_beam"] = None
from stitchmark_app.main import dispatch, parse
command = "stitchmark detect a.jpg --secret secret".split()
print(dispatch(parse(command)), dispatch(parse([*command, "--runner=DirectRunner"])))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout.endswith("1 2\n") and "needs Apache Beam" in done.stderr
