import json
import re
import subprocess
import sys
from pathlib import Path
from subprocess import PIPE

import pytest
from batch_tasks import WITH_TESTS, put
from marked_samples import PHOTO, SECRET
from PIL import Image

from stitchmark import edits
from stitchmark.errors import InputError
from stitchmark.imagefile import read_pixels
from stitchmark_app.main import COMMANDS, dispatch, parse


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line):
        code = dispatch(parse(["stitchmark", *line.split()]))
        out, run.err = capsys.readouterr()
        assert "Traceback" not in run.err
        return code, [json.loads(row) for row in out.splitlines()] if "--json" in line else out

    return run


def python(script, *arguments, **options):
    return subprocess.Popen([sys.executable, "-c", script, *arguments], stdout=PIPE, stderr=PIPE, **options)


def test_no_help_loads_tensorflow_and_the_first_loads_no_command():
    script = """
import contextlib, sys
from stitchmark_app.main import COMMANDS, parse
for command in ["", *COMMANDS]:
    with contextlib.suppress(SystemExit):
        parse(["stitchmark", *command.split(), "--help"])
    heavy = {"tensorflow", "apache_beam", "obstore", "matplotlib"} if command else {"numpy", "pydantic"}
    assert not heavy & set(sys.modules), (command, heavy & set(sys.modules))
"""
    out, err = python(script, text=True).communicate()
    assert not err and all(f"usage: stitchmark {command} " in out for command in COMMANDS)


def test_tensorflow_starts_in_silence_and_other_threads_are_heard():
    script = """
import itertools, os, sys, threading
from stitchmark_app.startup import quieten_tensorflow
def speak():
    for count in itertools.count(1):
        os.write(2, b"mine\\n")
        if loaded.wait(0.05):
            return print(count)
quieten_tensorflow()
loaded = threading.Event()
threading.Thread(target=speak).start()
import tensorflow
loaded.set()
"""
    # With oneDNN on, TensorFlow prints a notice that no setting turns off.
    out, err = python(script, env=WITH_TESTS | {"TF_ENABLE_ONEDNN_OPTS": "1"}).communicate()
    assert err == int(out) * b"mine\n"


@pytest.mark.parametrize(
    "line",
    [
        "keygen s3://bucket/x",
        "shield data --secret s --out gs://bucket/x",
        "model watermark m.keras --data d --out s3://bucket/m.keras --key k",
        "export marker --secret s --out s3://bucket/x",
        "mark a.jpg --secret s --out https://example.invalid/x",
        "mark a.jpg --secret s --out s3:/bucket/x",
        "cloak a.jpg --out az://container/x",
    ],
)
def test_an_address_that_a_command_cannot_write_is_refused(line, run, capsys):
    with pytest.raises(SystemExit, match="2"):
        run(line)
    assert re.search("is an address|is neither a path", capsys.readouterr().err) and not any(Path().iterdir())


def test_the_library_makes_no_folder_of_an_address_either(run):
    with pytest.raises(InputError, match="is an address"):
        SECRET.save(Path("s3://bucket/x"))
    assert not any(Path().iterdir())


def test_a_terminated_command_leaves_nothing_partial(tmp_path):
    script = """
import time, types
from stitchmark.atomic import new_folder
from stitchmark_app import main
def write(args):
    with new_folder("out") as folder:
        (folder / "a.png").touch()
        print("writing", flush=True)
        for _ in range(600):
            time.sleep(0.1)
parser = main.argparse_flags.ArgumentParser()
main.parse = lambda argv: parser.parse_args([], types.SimpleNamespace(run=write))
main.main()
"""
    process = python(script, cwd=tmp_path)
    assert process.stdout.readline() == b"writing\n" and any(tmp_path.iterdir())
    process.terminate()
    assert process.communicate()[1] == b"stitchmark: interrupted\n"
    assert process.returncode == 2 and not any(tmp_path.iterdir())


BATCH = """
import pathlib, sys, batch_tasks
from stitchmark_app import batch
sys.stdin.read()
out = pathlib.Path(sys.argv[1]) if sys.argv[1:] else None
counts = batch.run(batch_tasks.Calling(), batch.Inputs([pathlib.Path("in")]), out, as_json=False)
print(counts.total(), file=sys.stderr)
"""


def test_a_name_that_stdout_cannot_spell_is_escaped(tmp_path):
    put(tmp_path / "in/猫é.jpg", b"a")
    environment = WITH_TESTS | {"PYTHONIOENCODING": "cp1252"}
    assert python(BATCH, cwd=tmp_path, env=environment, stdin=PIPE).communicate() == (
        b"in/\\u732b\xe9.jpg: 1 bytes\n",
        b"1\n",
    )


@pytest.mark.parametrize(("out", "said"), [([], b"1\n"), (["out"], b"3 saved.\n3\n")])
def test_a_reader_that_leaves_ends_a_search_but_not_the_saving(out, said, tmp_path):
    for name in "abc":
        put(tmp_path / f"in/{name}.jpg", b"a")
    with python(BATCH, *out, cwd=tmp_path, env=WITH_TESTS, stdin=PIPE) as process:
        process.stdout.close()
        process.stdin.close()
        assert (process.stderr.read(), process.wait()) == (said, 0)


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
