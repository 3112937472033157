import json
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from marked_samples import PHOTO, SECRET, secret_number
from PIL import Image
from places import FIXTURES

import ganmark
import stitchmark
from ganmark import Licence, ShieldCheck
from ganmark.shielding import textures
from ganmark.shielding.levels import shielded, unshielded
from stitchmark import InputError, edits
from stitchmark.data import Example, singles
from stitchmark_app.main import dispatch, parse

_corners = np.random.default_rng(0).integers(0, 360, (40, 2))
X = np.stack([PHOTO[top : top + 32, left : left + 32] for top, left in _corners])
Y = np.arange(40) % 10
LICENCE = ganmark.licence_for((X, Y), SECRET)
ROTATED = stitchmark.Secret(SECRET.keys + secret_number(2).keys)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command in a folder that holds `secret`, and gives its exit code, stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    SECRET.save("secret")
    return lambda line: (dispatch(parse(["stitchmark", *line.split()])), *capsys.readouterr())


def distance(a, b):
    return np.abs(a.astype(int) - b).max()


@given(
    st.tuples(st.integers(16, 90), st.integers(16, 90)),
    st.sampled_from([(), (3,), (4,)]),
    st.sampled_from([(0, 256), (0, 20), (240, 256), (255, 256), (100, 101)]),
    st.integers(10, 2000),
    st.sampled_from([LICENCE, replace(LICENCE, coarse=True), *LICENCE.earlier]),
)
def test_any_image_moves_within_the_budget_and_comes_back(shape, channels, levels, label, licence):
    pixels = np.random.default_rng(label).integers(*levels, shape + channels, np.uint8)
    hidden = shielded(Example(pixels, label), licence)
    restored = unshielded(Example(hidden, label), licence)
    assert 7 <= distance(hidden, pixels) <= 8 and distance(restored, pixels) <= 1
    if channels == (4,):
        assert (hidden[..., 3] == pixels[..., 3]).all()
    # What is left depends on the level alone, so it holds no trace of the pattern.
    before, after = (np.atleast_3d(image)[..., :3].ravel().tolist() for image in (pixels, restored))
    assert len(set(zip(before, after, strict=True))) == len(set(before))


def test_every_kind_of_source_gives_the_same_images():
    hidden = ganmark.shield(X, Y, SECRET)
    one_hot = tf.data.Dataset.from_tensor_slices((X / 255, np.eye(10)[Y])).batch(7)
    np.testing.assert_array_equal(ganmark.shield(one_hot, secret=SECRET), hidden)
    floats = ganmark.shield(X / np.float32(255), Y[:, None], SECRET)
    np.testing.assert_array_equal(floats, hidden / np.float32(255))
    assert distance(ganmark.unshield(hidden[::-3], Y[::-3], LICENCE), X[::-3]) <= 1


def test_a_licence_opens_nothing_else(tmp_path):
    other_data = X.copy()
    other_data[-1, 0, 0] += 1
    for images in (ganmark.shield(other_data, Y, SECRET), ganmark.shield(X, Y, secret_number(2)), X):
        with pytest.raises(InputError, match="lacks this licence's shield"):
            ganmark.unshield(images, Y, LICENCE)
    LICENCE.save(path := tmp_path / "licence")
    assert path.stat().st_mode & 0o777 == 0o600 and SECRET.current.material.hex() not in path.read_text()
    with pytest.raises(InputError, match="not a stitchmark secret"):
        stitchmark.Secret.load(path)


def test_the_owner_takes_a_shield_off_with_the_secret_alone_even_after_a_rotation():
    hidden = ganmark.shield(X, Y, SECRET)
    assert ganmark.recover_licence((hidden, Y), SECRET) == LICENCE
    coarse = ganmark.shield(X, Y, replace(LICENCE, coarse=True))
    one_class = (LICENCE.decoy + 1) % 10 == Y
    assert distance(ganmark.unshield(coarse[one_class], Y[one_class], ROTATED), X[one_class]) <= 1
    with pytest.raises(InputError, match="no shield that this secret made"):
        ganmark.unshield(hidden[one_class], Y[one_class], secret_number(2))


def test_grey_images_of_a_set_with_coarse_waves_get_secret_ones_and_come_back_with_the_secret():
    grey = X[:, :28, :28, 1]
    hidden = ganmark.shield(grey, Y, replace(LICENCE, coarse=True))
    np.testing.assert_array_equal(hidden, ganmark.shield(grey, Y, LICENCE))
    assert distance(ganmark.unshield(hidden, Y, SECRET), grey) <= 1


def test_licence_for_opens_what_older_keys_and_releases_made():
    newer, (first_version,) = ganmark.licence_for((X, Y), ROTATED), LICENCE.earlier
    assert newer != LICENCE and first_version.version == 1
    for licence in (newer, LICENCE, first_version):
        assert distance(ganmark.unshield(ganmark.shield(X, Y, licence), Y, newer), X) <= 1


def test_the_shield_is_chosen_against_the_data():
    rng, labels = np.random.default_rng(0), np.arange(6000) % 3
    calm = np.array([60, 200, 120])[labels, None, None, None] + rng.integers(9, size=(6000, 16, 16, 3))
    busy = rng.integers(256, size=calm.shape[:3]).repeat(3).reshape(calm.shape)
    ample, few, drowned, grey = (
        ganmark.licence_for((x.astype("u1"), labels[: len(x)]), SECRET)
        for x in (calm, calm[:600], busy, calm[..., 0])
    )
    assert (ample.coarse, few.coarse, drowned.coarse, grey.coarse) == (True, False, False, False)
    assert ample.decoy == few.decoy == 2


def test_frequencies_are_secret_classes_differ_and_their_means_do_not_show_the_pattern():
    fine = textures.waves([bytes([n]) for n in range(200)], 1)[:, 1:].reshape(-1, 2)
    assert len(np.unique(fine, axis=0)) == 400
    assert len({textures.patterns(b"", label, False, (16, 16)).tobytes() for label in range(300)}) == 300
    hosts = np.random.default_rng(0).integers(60, 200, (800, 32, 32, 3), np.uint8)
    change = ganmark.shield(hosts, np.full(800, 11), LICENCE) - hosts.astype(float)
    assert np.abs(change).min() == 8 and np.abs(change.mean(0)).max() < 1.5


@pytest.mark.parametrize("version", [1, 2])
def test_every_version_still_opens(version, tmp_path):
    licence = Licence.load(FIXTURES / f"licence-v{version}.json")
    with np.load(FIXTURES / f"shielded-v{version}.npz") as stored:
        hidden, labels = stored["shielded"], stored["labels"]
        clean = np.broadcast_to(stored["clean"], hidden.shape)
    assert distance(ganmark.unshield(hidden, labels, licence), clean) <= 1
    np.testing.assert_array_equal(ganmark.shield(clean, labels, licence), hidden)
    licence.save(tmp_path / "again")
    assert Licence.load(tmp_path / "again") == licence


def test_version_1_folders_open_as_version_1_numbered_them(tmp_path):
    (licence,) = LICENCE.earlier
    files = {"Test/cats/a.png": 0, "Test/dogs/a.png": 0, "Train/cats/a.png": 1, "Train/dogs/a.png": 1}
    for name, label in files.items():
        (file := tmp_path / "in" / name).parent.mkdir(parents=True)
        Image.fromarray(shielded(Example(X[0], label), licence)).save(file)
    assert ganmark.write_unshielded(tmp_path / "in", tmp_path / "out", licence) == 4
    assert all(distance(np.array(Image.open(tmp_path / "out" / name)), X[0]) <= 1 for name in files)


@given(st.data(), st.sampled_from(["licence-v1.json", "licence-v2.json"]))
def test_a_damaged_licence_is_refused_or_unchanged(tmp_path_factory, data, name):
    content = bytearray((FIXTURES / name).read_bytes())
    content[data.draw(st.integers(0, len(content) - 1))] = data.draw(st.integers(0, 255))
    (path := tmp_path_factory.mktemp("fuzz") / "licence").write_bytes(content)
    try:
        assert ganmark.Licence.load(path) == ganmark.Licence.load(FIXTURES / name)
    except InputError as error:
        assert str(path) in str(error)


def test_folders_keep_names_sizes_and_class_numbers(tmp_path):
    source = tmp_path / "in"
    files = {"cats/a.jpg": X[0], "cats/a.png": X[1, ..., 0], "zebras/é.png": edits.fit(PHOTO, 200)}
    for name in ("cats", "empty", "zebras"):
        (source / name).mkdir(parents=True)
    for name, pixels in files.items():
        Image.fromarray(pixels).save(source / name)
    licence = ganmark.licence_for(source, SECRET)
    assert ganmark.write_shielded(source, tmp_path / "out", licence) == 3
    ganmark.write_unshielded(tmp_path / "out", tmp_path / "back", licence)
    for before, after in zip(singles(source), singles(tmp_path / "back"), strict=True):
        assert before.label == after.label and distance(before.pixels, after.pixels) <= 1
    for out, cause in [("out", "already exists"), ("in/out", "inside"), ("out.npz", "one shape")]:
        with pytest.raises(InputError, match=cause):
            ganmark.write_shielded(source, tmp_path / out, licence)
    with pytest.raises(InputError, match="has none"):
        ganmark.write_shielded(source / "cats", tmp_path / "unlabelled", licence)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["back", "in", "out"]


@pytest.mark.parametrize(
    ("clean", "shielded", "held_out", "code", "words"),
    [
        (0.8, 0.2, 2000, 0, "The shield holds"),
        (0.8, 0.3, 2000, 1, "did NOT hold"),
        (0.8, 0.2, 20, 1, "No verdict"),
        (0.12, 0.05, 2000, 1, "No verdict"),
    ],
)
def test_data_is_written_only_if_the_shield_holds(clean, shielded, held_out, code, words, run, monkeypatch):
    monkeypatch.setattr(
        ganmark, "check_shield", lambda *_, **__: ShieldCheck([clean], [shielded], 0.1, held_out)
    )
    np.savez("data.npz", x_train=X, y_train=Y)
    got, said, _ = run("shield data.npz --secret secret --out shielded.npz")
    assert got == code and words in said and Path("shielded-check.png").exists()
    assert Path("shielded.npz").exists() == any(Path().glob("*.licence")) == (code == 0)


def test_too_few_images_to_judge_are_written_only_on_request_with_every_split_and_array(run):
    extras = {"y_valid": Y[:9, None].astype("u1"), "class_names": np.array(list("abcdefghij"))}
    np.savez("data.npz", x_train=X, y_train=Y, x_valid=X[:9], **extras)
    code, said, _ = run("shield data.npz --secret secret --out shielded.npz")
    assert code == 1 and "needs 100 training images" in said and not Path("shielded.npz").exists()
    code, said, told = run("shield data.npz --secret secret --out shielded.npz --no-check")
    assert code == 0 and "Nothing was measured" in said and "valid (9 images)" in told and "9 j" in told
    assert run("unshield shielded.npz --secret secret --out back.npz")[0] == 0
    hidden, back = np.load("shielded.npz"), np.load("back.npz")
    assert distance(hidden["x_valid"], X[:9]) == 8 and distance(back["x_valid"], X[:9]) <= 1
    for name, array in extras.items():
        np.testing.assert_array_equal(back[name], array, strict=True)


def test_one_class_is_refused():
    for source in ((X, np.ones(40, int)), tf.data.Dataset.from_tensor_slices((X, np.ones(40, int))).batch(8)):
        with pytest.raises(InputError, match="two classes or more"):
            ganmark.shield(source, secret=SECRET)


def test_sigterm_leaves_no_partial_folder(run):
    np.savez("data.npz", x_train=X.repeat(200, 0), y_train=Y.repeat(200))
    line = "shield data.npz --secret secret --out shielded --no-check"
    with subprocess.Popen(
        [shutil.which("stitchmark", path=Path(sys.executable).parent), *line.split()]
    ) as process:
        while process.poll() is None and not any(Path().glob(".*partial/train")):
            time.sleep(0.01)
        process.send_signal(signal.SIGTERM)
    assert process.returncode != 0
    assert not [*Path().glob("shielded"), *Path().glob(".*partial")]


def test_the_command_shows_by_training_that_the_shield_holds(run, monkeypatch):
    monkeypatch.setattr("ganmark.shielding.check._LEAST_STEPS", 120)
    with np.load(stitchmark.sample_path()) as sample:
        images, labels = sample["x_train"][:1000, 6:-6, 6:-6], sample["y_train"][:1000]
    # Faint and in colour, so that a few seconds of training show what minutes do on photos.
    images = np.stack([100 + images // 8] * 3, -1)
    np.savez("data.npz", x_train=images, y_train=labels)
    keras.utils.set_random_seed(0)
    code, out, _ = run("shield data.npz --secret secret --out shielded.npz --check --json")
    said = json.loads(out)
    assert code == 0 and said["holds"] and said["clean"][-1] > 0.6 and Path(said["chart"]).exists()
    assert run(f"unshield shielded.npz --licence {said['licence']} --out back.npz")[0] == 0
    assert distance(np.load("back.npz")["x_train"], images) == 0
