import json
import logging
import os
import pickle
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from batch_tasks import WITH_TESTS, Dying, Logging, files, put
from marked_samples import PHOTO, SECRET
from PIL import Image

from stitchmark.errors import InputError, StitchmarkError
from stitchmark.secret import Secret
from stitchmark_app import batch
from stitchmark_app.batch.secret_file import SecretFile
from stitchmark_app.batch.sources import Source
from stitchmark_app.beam import beam_runner
from stitchmark_app.beam.run_folder import RunFolder
from stitchmark_app.commands.mark import MarkTask
from stitchmark_app.main import dispatch, parse

pytest.importorskip("apache_beam", reason="needs the beam extra")
# It takes the way of a cluster's runner, and needs no new process.
IN_THIS_PROCESS = "BundleBasedDirectRunner"


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", WITH_TESTS["PYTHONPATH"])


def run(task, flags=(), run_dir=Path("run"), runner="DirectRunner", **options):
    runner = beam_runner(runner, flags, run_dir)
    return batch.run(
        task, batch.Inputs(listing=Path("list")), Path("out"), as_json=True, runner=runner, **options
    )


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
    on_beam = ["beam", f"--runner={IN_THIS_PROCESS}", "--run-dir=run"]
    with caplog.at_level(logging.DEBUG), caplog.at_level(logging.DEBUG, "apache_beam"):
        assert dispatch(parse(["stitchmark", *command, *on_beam])) == 0
    assert dispatch(parse(["stitchmark", *command, "local"])) == 0
    assert files(Path("beam")) == files(Path("local"))

    task = MarkTask(SecretFile.at(Path("secret")), refine=False)
    task.load()
    said = "".join([*capfd.readouterr(), caplog.text]).encode()
    seen = b"".join([said, pickle.dumps(task), *files(Path("run")).values()])
    material = SECRET.current.material
    assert any(record.name.startswith("apache_beam") for record in caplog.records)
    assert material not in seen and material.hex().encode() not in seen

    detect = ["stitchmark", "detect", "beam", "--secret", "secret", "--json", "--runner", IN_THIS_PROCESS]
    assert dispatch(parse([*detect, "--run-dir=run"])) == 0
    assert sorted(json.loads(row)["message"] for row in capfd.readouterr().out.splitlines()) == [41, 42]


def listed(*contents):
    for number, content in enumerate(contents):
        put(Path(f"{number}.jpg"), content)
    Path("list").write_text("".join(f"{number}.jpg\n" for number in range(len(contents))))


def test_a_killed_worker_is_replaced_and_no_port_is_opened(tmp_path, capsys):
    def look(row):
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                ports.update(c.laddr for c in process.net_connections() if c.status == psutil.CONN_LISTEN)

    look(ports := set())
    before = set(ports)
    listed(b"a", b"b", b"once", b"c")
    flags = ["--direct_num_workers=1", "--direct_running_mode=multi_threading"]
    assert run(Dying(log=tmp_path / "log"), flags, on_row=look) == {"saved": 4}
    assert files(Path("out")) == {"0.jpg": b"a!", "1.jpg": b"b!", "2.jpg": b"once!", "3.jpg": b"c!"}
    assert "A worker died" in capsys.readouterr().err and ports <= before


def test_workers_that_keep_dying_end_the_run_and_the_same_command_resumes(tmp_path, monkeypatch):
    monkeypatch.setattr("stitchmark_app.beam.launching._FRUITLESS_STARTS", 1)
    listed(b"always")
    with pytest.raises(StitchmarkError, match="keep dying"):
        run(Dying(log=tmp_path / "log"))
    assert run(Logging(log=tmp_path / "log"), runner=IN_THIS_PROCESS) == {"saved": 1}
    assert sorted(files(Path("run"))) == [
        "list-001-00000.jsonl",
        "list-002-00000.jsonl",
        "results-002-00000.jsonl",
    ]
    with pytest.raises(InputError, match="no run's folder"):
        run(Logging(log=tmp_path / "log"), run_dir=Path("out"))


def test_a_hundred_times_the_files_make_about_ten_times_the_shards(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    sources = [Source(Path("/a.jpg"), Path("a.jpg"), number) for number in range(10_000)]
    few, many = RunFolder(Path("run"), 1), RunFolder(Path("run"), 2)
    assert (shards := many.write_list(sources)) <= 11 * few.write_list(sources[:100])
    assert [source for shard in range(shards) for source in many.sources(shard)] == sources


def test_a_worker_with_another_secret_stops_the_run():
    Secret.create().save("secret")
    put(Path("a.jpg"), b"a")
    Path("list").write_text("a.jpg")
    with pytest.raises(StitchmarkError, match=r"The pipeline failed.*another secret"):
        run(MarkTask(SecretFile(Path("secret").absolute(), "0" * 16), refine=False), runner=IN_THIS_PROCESS)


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
