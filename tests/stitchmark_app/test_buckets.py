"""Batches on s3:// against SeaweedFS, and on gs:// against a fake."""

import json
import os
import uuid
from pathlib import Path
from unittest import mock

import pytest
from batch_tasks import WITH_TESTS, Calling, files, put, shout
from bucket_servers import BUCKET, WEED, fake_cloud_storage, seaweedfs
from image_samples import saved
from marked_samples import PHOTO, SECRET
from PIL import Image

from stitchmark.errors import InputError
from stitchmark_app import batch, bucket, storage
from stitchmark_app.beam import beam_runner
from stitchmark_app.commands import cloak, protect
from stitchmark_app.main import dispatch, parse

pytest.importorskip("obstore", reason="needs the buckets extra")
NAMES = ["(1) a+b %20#?.jpg", "A.jpg", "a.jpg", "x/y/a.jpg", "été/山 水.webp"]
ON_S3 = pytest.mark.parametrize("server", ["s3"], indirect=True)


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    if not WEED:
        pytest.skip("needs SeaweedFS's `weed`, which .ci/run installs from conda-forge")
    with seaweedfs(tmp_path_factory.mktemp("seaweedfs")) as environment:
        yield environment


@pytest.fixture(scope="module")
def gs():
    with fake_cloud_storage() as environment:
        yield environment


@pytest.fixture(params=["s3", "gs"])
def server(request, tmp_path):
    environment = request.getfixturevalue(request.param) | {"HOME": str(tmp_path)}
    with mock.patch.dict(os.environ, environment, PYTHONPATH=WITH_TESTS["PYTHONPATH"]):
        bucket._store.cache_clear()
        yield request.param
    bucket._store.cache_clear()


@pytest.fixture
def root(server, tmp_path, monkeypatch):
    """A fresh folder in the bucket, with the inputs in `in`."""
    monkeypatch.chdir(tmp_path)
    root = storage.place(f"{server}://{BUCKET}/{uuid.uuid4().hex}/")
    for name in NAMES:
        storage.write(root / "in" / name, name.encode())
    return root


def run(paths, out, work=shout, listing=None, **options):
    return batch.run(Calling(work), batch.Inputs(paths, listing), out, as_json=True, **options)


def objects(folder):
    return {name: storage.read(folder / name) for name in folder.below() if not name.startswith(".")}


def test_a_folder_is_done_once_and_nobodys_object_is_replaced(root, capsys):
    for stray in ("in/.cache/a.jpg", "in/@eaDir/a.jpg", "in/notes.txt", "inner/a.jpg"):
        storage.write(root / stray, b"bad")
    assert run([root / "in"], root / "out") == {"saved": 5}
    assert objects(root / "out") == {name: name.encode() + b"!" for name in NAMES}
    row = json.loads(capsys.readouterr().out.splitlines()[1])
    assert (row["path"], row["output"]) == (f"{root}/in/A.jpg", f"{root}/out/A.jpg")

    storage.write(root / "in/a.jpg", b"new", replace=True)
    storage.write(root / "out/A.jpg", b"retouched", replace=True)
    assert run([root / "in"], root / "out") == {"saved": 1, "with an error": 1, "already done": 3}
    assert [objects(root / "out")[name] for name in ("a.jpg", "A.jpg")] == [b"new!", b"retouched"]


def test_the_server_refuses_a_name_that_was_taken_meanwhile(root):
    with pytest.raises(InputError, match="will not be replaced"):
        storage.write(root / "in/a.jpg", b"ours")
    assert storage.read(root / "in/a.jpg") == b"a.jpg"


def test_inputs_are_never_replaced_and_earlier_outputs_are_no_inputs(root):
    with pytest.raises(InputError, match="is an input"):
        run([root / "in"], root / "in")
    assert run([root / "in"], root / "in/first") == {"saved": 5}
    assert run([root / "in"], root / "in/first") == {"already done": 5}
    assert run([root / "in"], root / "in/second") == {"saved": 5}


def test_a_failed_outcome_is_set_aside_until_it_succeeds(root):
    storage.write(one := root / "one.jpg", b"weak")
    assert run([one], root / "out") == {"failed": 1}
    assert (objects(root / "out"), objects(root / "out-failed")) == ({}, {"one.jpg": b"weak!"})
    storage.write(one, b"strong", replace=True)
    assert run([one], root / "out") == {"saved": 1} and not objects(root / "out-failed")


def test_a_list_in_a_bucket_mixes_disks_and_buckets(root):
    put(Path("here.jpg"), b"here")
    storage.write(root / "list", f"here.jpg\t1\n{root}/in/a.jpg\t2\tb.jpg\n{root}/gone.jpg\n".encode())
    assert run([], Path("out"), listing=root / "list") == {"saved": 2, "with an error": 1}
    assert files(Path("out")) == {"here.jpg": b"here1", "b.jpg": b"a.jpg2"}


def test_a_local_copy_goes_back_if_it_changed(root):
    for expected in (False, True):
        with storage.local_copy(root / ".style") as copy:
            assert copy.exists() == expected
            copy.write_text(str(expected))
    assert storage.read(root / ".style") == b"True"


def test_what_cannot_work_is_refused_before_any_work(root):
    never = mock.Mock()
    with pytest.raises(InputError, match="does not exist"):
        run([root / "gone"], root / "out", never)
    with pytest.raises(InputError, match="a folder in the bucket"):
        run([root / "in"], storage.place(root.bucket), never)
    never.assert_not_called()


@ON_S3
def test_wrong_credentials_are_one_error_before_any_work(root):
    put(Path("a.jpg"), b"a")
    bucket._store.cache_clear()
    os.environ["AWS_SECRET_ACCESS_KEY"] = "another dummy"
    with pytest.raises(OSError, match="is denied"):
        run([Path("a.jpg")], root / "out", never := mock.Mock())
    never.assert_not_called()


@ON_S3
def test_beam_works_in_a_bucket_and_the_local_path_finds_it_done(root):
    pytest.importorskip("apache_beam", reason="needs the beam extra")
    runner = beam_runner("DirectRunner", ["--direct_num_workers=1"], root / "run")
    assert run([root / "in"], root / "out", runner=runner) == {"saved": 5}
    assert sum(name.startswith("results-") for name in objects(root / "run")) == 5
    assert run([root / "in"], root / "out") == {"already done": 5}


@ON_S3
def test_mark_and_detect_through_the_command_line(root, capsys):
    SECRET.save("secret")
    Image.fromarray(PHOTO).save("a.jpg", quality=90)
    storage.write(root / "photos/a.jpg", Path("a.jpg").read_bytes())
    mark = f"stitchmark mark {root}/photos --secret secret --out {root}/marked --message 7 --no-refine"
    assert dispatch(parse(mark.split())) == 0
    assert dispatch(parse(f"stitchmark detect {root}/marked --secret secret --json".split())) == 0
    assert json.loads(capsys.readouterr().out.splitlines()[-1])["message"] == 7
    assert sorted(path.name for path in Path().iterdir() if path.name[0] != ".") == ["a.jpg", "secret"]


@ON_S3
def test_protect_keeps_its_style_in_the_bucket(root, capsys, monkeypatch):
    chosen = protect.cloak_settings
    for command in (cloak, protect):
        monkeypatch.setattr(command, "cloak_settings", lambda args: {**chosen(args), "side": 64})
    SECRET.save("secret")
    storage.write(root / "art/a.png", saved(Image.fromarray(PHOTO[:128, :128]), "PNG"))
    command = f"stitchmark protect {root}/art --secret secret --out {root}/out --effort fast --json".split()
    dispatch(parse([*command, "--style=dots"]))
    row = json.loads(capsys.readouterr().out)
    assert storage.read(storage.place(row["output"])).startswith(b"\x89PNG")
    assert json.loads(storage.read(root / "out" / cloak.STYLE_RECORD))["style"] == row["style"] == "dots"
