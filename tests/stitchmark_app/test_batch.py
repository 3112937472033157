import errno
import json
import os
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
from batch_tasks import WITH_TESTS, Calling, InProcesses, files, put, shout
from image_samples import picture, saved

from stitchmark.atomic import PARTIAL_SUFFIX
from stitchmark.errors import InputError
from stitchmark_app import batch, storage
from stitchmark_app.batch import Inputs, Outcome, folder, worker

NAMES = ["a.jpg", "a.png", "art.v1.PNG", "x/y/a.jpg", "été/山 水.webp"]
IN, OUT = Path("in"), Path("out")


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in NAMES:
        put(IN / name, name.encode())


def run(paths=(IN,), out=OUT, work=shout, settings=None, as_json=True, workers=2):
    """The exit code, and the inputs that were worked on."""
    seen = []

    def watched(content, message):
        seen.append(content)
        return work(content)

    counts = batch.run(Calling(watched, settings), Inputs(paths), out, as_json=as_json, jobs=workers)
    return batch.exit_code(counts), sorted(seen)


def inspect(paths, look):
    task = Calling(lambda content, message: Outcome(b"", look(content)))
    return batch.run(task, Inputs(paths), None, as_json=True, jobs=2)


def lines(capsys):
    return [json.loads(line) for line in capsys.readouterr().out.splitlines()]


def test_outputs_keep_name_and_place_and_strays_are_left_out(capsys):
    for stray in (".DS_Store", "._a.jpg", "notes.txt", ".cache/a.jpg", "__MACOSX/a.jpg"):
        put(IN / stray, b"bad")
    (IN / "x/loop").symlink_to("..")
    assert run([IN, IN / "a.jpg"])[0] == 0
    assert files(OUT) == {name: name.encode() + b"!" for name in NAMES}
    rows = lines(capsys)
    assert [row["path"] for row in rows] == [str(IN / name) for name in NAMES]
    assert rows[0] == {"path": "in/a.jpg", "length": 5, "output": "out/a.jpg", "ok": True}


def test_a_rerun_does_only_what_is_left_or_changed():
    run()
    assert run() == (0, [])
    (OUT / "a.png").unlink()
    put(IN / "a.jpg", b"new")
    assert run() == (0, [b"a.png", b"new"])
    assert files(OUT)["a.jpg"] == b"new!"


def test_changed_settings_are_redone_there_and_back():
    for number in (1, 2, 1):
        code, seen = run(
            settings={"message": number}, work=lambda _, n=number: Outcome(bytes([n]), {"length": 1})
        )
        assert (code, len(seen), set(files(OUT).values())) == (0, 5, {bytes([number])})


def test_foreign_and_edited_files_are_never_replaced(capsys):
    put(OUT / "a.jpg", b"theirs")
    assert run()[0] == 2
    assert "in the way" in lines(capsys)[0]["error"]
    put(OUT / "a.png", b"retouched")
    code, seen = run(settings={"other": True})
    assert (code, len(seen)) == (2, 3)
    assert (files(OUT)["a.jpg"], files(OUT)["a.png"]) == (b"theirs", b"retouched")


def test_a_file_that_appears_during_the_work_is_not_replaced():
    def slow(content):
        put(OUT / "a.jpg", b"theirs")
        return shout(content)

    assert run([IN / "a.jpg"], work=slow)[0] == 2
    assert files(OUT) == {"a.jpg": b"theirs"}


@pytest.mark.parametrize("name", ["a.jpg", "A.JPG", "e\u0301te\u0301/山 水.webp", "a.png/b.jpg"])
def test_colliding_names_are_refused_before_anything_is_written(name):
    put(Path("other") / name, b"other")
    with pytest.raises(InputError, match="both be saved"):
        run([IN, Path("other")])
    assert not OUT.exists()


def test_inputs_are_never_replaced():
    run()
    Path("link").symlink_to(IN)
    for paths, out in [
        ([IN], IN),
        ([IN], Path("link")),
        ([OUT], OUT),
        ([IN / "x/y/a.jpg", IN / "a.png"], IN),
    ]:
        with pytest.raises(InputError, match="is an input"):
            run(paths, out)
    assert files(IN) == {name: name.encode() for name in NAMES}


@pytest.mark.parametrize(("path", "cause"), [("gone", "does not exist"), ("empty", "no images")])
def test_nothing_to_do_is_an_error(path, cause):
    Path("empty").mkdir()
    with pytest.raises(InputError, match=cause):
        run([Path(path)])


def test_output_folders_inside_the_input_are_not_inputs():
    assert run(out=IN / "first")[0] == 0
    assert run(out=IN / "first") == (0, [])
    assert run(out=IN / "second")[0] == 0
    assert sorted(files(IN / "first")) == sorted(files(IN / "second")) == NAMES


def test_bad_files_do_not_stop_the_rest(capsys):
    put(IN / "a.jpg", b"bad")
    (IN / "b.jpg").symlink_to("gone")
    os.mkfifo(IN / "c.jpg")
    assert run()[0] == 2
    assert [row["path"] for row in lines(capsys) if "error" in row] == ["in/a.jpg", "in/b.jpg", "in/c.jpg"]
    assert sorted(files(OUT)) == NAMES[1:]


def test_a_failed_outcome_is_set_aside_and_tried_again(capsys):
    put(IN / "a.jpg", b"weak")
    assert run(as_json=False)[0] == 1
    assert "in/a.jpg: FAILED: 4 bytes" in capsys.readouterr().out
    assert "a.jpg" not in files(OUT)
    assert files(Path("out-failed")) == {"a.jpg": b"weak!"}
    assert run() == (1, [b"weak"])
    put(IN / "a.jpg", b"strong")
    assert run() == (0, [b"strong"])
    assert not files(Path("out-failed"))


def test_an_output_that_could_not_be_redone_is_pointed_out(capsys):
    run()
    put(IN / "a.jpg", b"bad")
    run()
    assert "out/a.jpg is from an earlier run" in capsys.readouterr().err


def test_the_record_holds_only_digests_and_none_is_shared_between_files():
    run([IN.resolve()], settings={"message": 12345})
    entries = files(OUT / folder.RECORD)
    stored = [json.loads(text) for text in entries.values()]
    words = [*(name.replace("/", "") for name in entries), *(entry.pop("job") for entry in stored)]
    assert stored == len(NAMES) * [{"format": "stitchmark-resume-record", "version": 3}]
    assert len(set(words)) == 2 * len(NAMES)
    assert {len(bytes.fromhex(word)) for word in words} == {32}


JOB = b"7f835514307bcf6fdd6522a0ceb3f50f8466e5dce76b2179f9c06ff8a17bc6ee"


@pytest.mark.parametrize(
    "entry",
    [b"\n2 %b\n2 cut o" % JOB, b'{"format": "stitchmark-resume-record", "version": 3, "job": "%b"}' % JOB],
)
def test_a_stored_record_of_each_version_is_read(entry):
    put(OUT / "a.jpg", b"a.jpg!")
    put(
        OUT / folder.RECORD / "ef/6cac188d43971a225a7c5f942b193c92bcfd4c1d932da5b07ec0fe2950c84c",
        entry,
    )
    assert run([IN / "a.jpg"]) == (0, [])
    assert run([IN / "a.jpg"], settings={"other": True}) == (0, [b"a.jpg"])


def test_a_retry_that_is_overtaken_by_its_twin_is_no_error(monkeypatch):
    first, second = folder.OutputFolder(OUT), folder.OutputFolder(OUT)
    write_file = storage.write_file

    def overtaken(*arguments, **options):
        monkeypatch.setattr(storage, "write_file", write_file)
        second.save(Path("a.jpg"), "job", b"twin")
        write_file(*arguments, **options)

    monkeypatch.setattr(storage, "write_file", overtaken)
    first.save(Path("a.jpg"), "job", b"slow")
    assert files(OUT) == {"a.jpg": b"twin"} and first.has_done(Path("a.jpg"), "job")


@pytest.mark.parametrize("syncs", [3, 4])
def test_a_killed_run_is_finished_by_the_next(syncs):
    # A file is synced twice: its entry in the record, and then its content before that gets its name.
    script = f"""
import itertools, os, pathlib
from batch_tasks import Calling
from stitchmark_app.batch import Inputs, run
count = itertools.count(1)
os.fsync = lambda _: next(count) == {syncs} and os._exit(9)
run(Calling(), Inputs([pathlib.Path("in")]), pathlib.Path("out"), as_json=True, jobs=1)
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, env=WITH_TESTS).returncode == 9
    assert files(OUT) == {"a.jpg": b"a.jpg!"}
    code, seen = run()
    assert (code, len(seen)) == (0, 4)
    assert not list(OUT.rglob(f"*{PARTIAL_SUFFIX}"))
    assert run() == (0, [])


@pytest.mark.parametrize("room", [2, 3])
def test_a_full_disk_stops_the_run_and_leaves_nothing_partial(room, monkeypatch, capsys):
    syncs = iter(range(100))

    def sync(_):
        if next(syncs) >= room:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", sync)
        assert run(workers=1) == (2, [b"a.jpg", b"a.png"])
    assert "disk is full" in capsys.readouterr().err
    assert files(OUT) == {"a.jpg": b"a.jpg!"}
    assert not list(OUT.rglob(f"*{PARTIAL_SUFFIX}"))
    assert len(run()[1]) == 4


def test_two_runs_cannot_share_a_folder(capsys):
    assert run([IN / "a.jpg"], work=lambda _: run())[0] == 2
    assert "Another run" in lines(capsys)[0]["error"]


@pytest.mark.parametrize(("limit", "together"), [(2 * 64 * 96, True), (64 * 96 - 1, False)])
def test_images_run_side_by_side_only_if_they_fit(limit, together, monkeypatch):
    monkeypatch.setattr(worker, "pixels_at_once", lambda: limit)
    for name in NAMES[:2]:
        put(IN / name, saved(picture(), "PNG"))
    meeting = threading.Barrier(2, timeout=30 if together else 0.2)
    paths = [IN / name for name in NAMES[:2]]
    assert inspect(paths, lambda _: {"place": meeting.wait()})["with an error"] == (0 if together else 2)


@pytest.mark.parametrize(("cores", "gigabytes", "files"), [(2, 64, 1), (16, 64, 4), (16, 7, 2), (16, 1, 1)])
def test_heavy_files_run_side_by_side_as_cores_and_memory_allow(cores, gigabytes, files, monkeypatch):
    class Heavy(Calling):
        cores_per_file, bytes_per_file = 4, 3 * 10**9

    def work(content, message):
        meeting.wait()
        return shout(content)

    monkeypatch.setattr(os, "process_cpu_count", lambda: cores)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=gigabytes * 10**9))
    meeting = threading.Barrier(files, timeout=30)
    assert Heavy().files_at_once() == files
    assert batch.run(
        Heavy(work), Inputs([IN / name for name in NAMES[:2] + NAMES[3:]]), None, as_json=True
    ) == {"not found": 4}


def test_a_long_scan_that_holds_the_gil_runs_in_other_processes(tmp_path):
    for number in range(16):
        put(Path(f"many/{number:02}.jpg"), b"bad" if number == 3 else b"good")
    task = InProcesses(log=tmp_path / "log")
    assert batch.run(task, Inputs([Path("many")]), None, as_json=True, jobs=2) == {
        "not found": 15,
        "with an error": 1,
    }
    workers = [line.split()[0] for line in task.log.read_text().splitlines() if "load" not in line]
    assert len(workers) == 16 and str(os.getpid()) not in workers


def test_a_name_that_the_task_cannot_save_refuses_the_batch():
    class Choosy(Calling):
        def check_name(self, name):
            if name.suffix == ".webp":
                raise InputError("No WebP.")

    with pytest.raises(InputError, match=r"No WebP\. Nothing was written"):
        batch.run(Choosy(), Inputs([IN]), OUT, as_json=True)
    assert not OUT.exists()


def test_inspect_counts_and_keeps_order_when_the_first_file_is_slowest(capsys):
    last_seen = threading.Event()

    def look(content):
        if content == b"a.jpg":
            assert last_seen.wait(30)
        if content == NAMES[-1].encode():
            last_seen.set()
            raise RuntimeError("surprise")
        return {"found": content.startswith(b"a.")}

    assert inspect([IN], look) == {"found": 2, "not found": 2, "with an error": 1}
    rows = lines(capsys)
    assert [row["path"] for row in rows] == [str(IN / name) for name in NAMES]
    assert "surprise" in rows[-1]["error"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_odd_names_print_as_one_plain_line(capsys):
    put(path := Path(os.fsdecode(b"caf\xe9\n\x1b[2J.jpg")), b"x")
    assert run([path], as_json=False)[0] == 0
    assert capsys.readouterr().out == "caf\\udce9\\n\\x1b[2J.jpg: 1 bytes\n"
