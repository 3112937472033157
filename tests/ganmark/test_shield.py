import json
from pathlib import Path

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
from ganmark.shielding.check import ShieldCheck
from ganmark.shielding.pattern import pattern
from ganmark.shielding.pixels import shielded, unshielded
from stitchmark import InputError, edits
from stitchmark.data import Single, singles
from stitchmark_app.main import dispatch, parse

_corners = np.random.default_rng(0).integers(0, 360, (40, 2))
X = np.stack([PHOTO[top : top + 32, left : left + 32] for top, left in _corners])
Y = np.arange(40) % 10
LICENCE = ganmark.licence_for((X, Y), SECRET)


def distance(a, b):
    return np.abs(a.astype(int) - b).max()


@given(
    st.tuples(st.integers(16, 90), st.integers(16, 90)),
    st.sampled_from([(), (3,), (4,)]),
    st.sampled_from([(0, 256), (0, 20), (240, 256), (255, 256), (100, 101)]),
    st.integers(0, 2000),
)
def test_any_image_moves_within_the_budget_and_comes_back(shape, channels, levels, label):
    pixels = np.random.default_rng(label).integers(*levels, shape + channels, np.uint8)
    hidden = shielded(Single(pixels, label), LICENCE)
    restored = unshielded(Single(hidden, label), LICENCE)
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


def test_classes_differ_and_their_means_do_not_show_the_pattern():
    patterns = [pattern(LICENCE.key, label, (32, 32)).tobytes() for label in range(1000)]
    assert len(set(patterns)) == 1000
    hosts = np.random.default_rng(0).integers(60, 200, (400, 32, 32, 3), np.uint8)
    change = ganmark.shield(hosts, np.ones(400, int), LICENCE) - hosts.astype(float)
    assert np.abs(change).min() == 8 and np.abs(change.mean(0)).max() < 1.5


def test_format_1_still_opens():
    with np.load(FIXTURES / "shielded-v1.npz") as stored:
        licence = ganmark.Licence.load(FIXTURES / "licence-v1.json")
        assert distance(ganmark.unshield(stored["shielded"], stored["labels"], licence), stored["clean"]) <= 1


@given(st.data())
def test_a_damaged_licence_is_refused_or_unchanged(tmp_path_factory, data):
    content = bytearray((FIXTURES / "licence-v1.json").read_bytes())
    content[data.draw(st.integers(0, len(content) - 1))] = data.draw(st.integers(0, 255))
    (path := tmp_path_factory.mktemp("fuzz") / "licence").write_bytes(content)
    try:
        assert ganmark.Licence.load(path) == ganmark.Licence.load(FIXTURES / "licence-v1.json")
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


def test_a_check_says_that_the_shield_holds_only_if_training_showed_it():
    assert ShieldCheck([0.8], [0.2], 0.1) and not ShieldCheck([0.8], [0.4], 0.1)
    assert not ShieldCheck([0.12], [0.1], 0.1)


@pytest.mark.parametrize(
    ("clean", "shielded", "code", "words"),
    [(0.8, 0.12, 0, "The shield holds"), (0.8, 0.6, 1, "did NOT hold"), (0.12, 0.1, 1, "No verdict")],
)
def test_the_command_succeeds_only_if_the_shield_holds(
    clean, shielded, code, words, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(ganmark, "check_shield", lambda *_, **__: ShieldCheck([clean], [shielded], 0.1))
    np.savez("data.npz", x_train=np.full((4, 16, 16, 3), 99, np.uint8), y_train=np.arange(4))
    SECRET.save("secret")
    line = "stitchmark shield data.npz --secret secret --out shielded.npz --check"
    assert dispatch(parse(line.split())) == code
    assert words in capsys.readouterr().out


def test_the_commands_shield_every_split_check_by_training_and_restore(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with np.load(stitchmark.sample_path()) as sample:
        data = {name: array[:1000] for name, array in sample.items()}
    # Faint and in colour, so that a few seconds of training show what minutes do on photos.
    data |= {
        name: np.stack([100 + data[name][:, 5:-5, 5:-5] // 16] * 3, -1) for name in ("x_train", "x_test")
    }
    np.savez("data.npz", **data)
    SECRET.save("secret")

    def run(line):
        return dispatch(parse(["stitchmark", *line.split(), "--json"])), json.loads(capsys.readouterr().out)

    code, said = run("shield data.npz --secret secret --out shielded.npz --check")
    # So short a training ends at 10% to 30% on shielded data, which is on either side of the verdict.
    assert code == (0 if said["holds"] else 1) and Path(said["chart"]).exists()
    assert said["clean"][-1] > said["shielded"][-1] + 0.25
    assert run(f"unshield shielded.npz --licence {said['licence']} --out back.npz")[0] == 0
    hidden, back = np.load("shielded.npz"), np.load("back.npz")
    for split in ("train", "test"):
        assert distance(hidden[f"x_{split}"], data[f"x_{split}"]) == 8
        assert distance(back[f"x_{split}"], data[f"x_{split}"]) <= 1
        np.testing.assert_array_equal(hidden[f"y_{split}"], data[f"y_{split}"])
