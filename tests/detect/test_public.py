import json
import shutil
import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from marked_samples import PHOTO, SECRET, marked_photo, secret_number
from PIL import Image
from places import FIXTURES

import detect
import ganmark
from detect.public import stored
from detect.public.calibration import Calibration
from detect.public.lessons import Lessons, throwaway_mark
from detect.public.student import train_student
from detect.public.view import view_of_pixels
from ganmark.keyed import mark_key
from stitchmark import InputError, edits

FIXTURE = FIXTURES / "detector-v1"
KEY = mark_key(SECRET.current)
GREY = edits.greyscale(PHOTO)[..., 0].copy()
BRIEF = detect.Schooling(epochs=2, steps_per_epoch=1, batch_size=4, pretrained=False)
IMAGES = np.stack([PHOTO[5 * n : 5 * n + 200, 9 * n : 9 * n + 220] for n in range(35)])


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    folder = tmp_path_factory.mktemp("public") / "detector"
    detect.distil(SECRET, np.concatenate([IMAGES, IMAGES[:9]]), BRIEF, seed=0, verbose=0).save(folder)
    return folder, detect.PublicDetector.load(folder)


def test_the_view_is_blind_to_mirrors_and_quarter_turns_and_shows_the_public_layer():
    seen = view_of_pixels(marked_photo()).numpy()
    for edit in (edits.mirror, edits.COMMON["turn 90"]):
        np.testing.assert_allclose(view_of_pixels(edit(marked_photo())), seen, atol=0.02)
    peaks = seen[..., 0] > 1.2 * view_of_pixels(PHOTO).numpy()[..., 0].max()
    same_layer = view_of_pixels(throwaway_mark(PHOTO, np.random.default_rng(0), KEY).pixels()).numpy()
    stranger = view_of_pixels(ganmark.mark(PHOTO, secret_number(2), refine=False)).numpy()
    assert peaks.sum() >= 4 and same_layer[peaks, 0].mean() > 3 * stranger[peaks, 0].mean()


def test_lessons_hold_nothing_of_the_proof_and_the_teacher_judges_only_marked_ones():
    rng = np.random.default_rng(0)
    assert not detect.find_mark(throwaway_mark(PHOTO, rng, KEY).pixels(3), SECRET)

    def targets(distil, strength):
        return [target for _, target in Lessons([GREY], KEY, distil, rng, strength)._from_one_host()]

    assert targets(False, 0.05) == [0, 1, 1, 0, 0]
    strong, faint = targets(True, 2), targets(True, 0.05)
    assert min(strong[1:3]) > 0.9 and 0 < max(faint) < 0.1 and strong[0] == strong[3] == strong[4] == 0


@given(st.lists(st.integers(-5, 5), min_size=20, max_size=60), st.integers(-6, 6))
def test_the_p_value_counts_logits_at_or_above(logits, score):
    p_value = Calibration.of(np.array(logits)).p_values(tf.constant([float(score)]))
    assert float(p_value[0]) == (1 + sum(logit >= score for logit in logits)) / (len(logits) + 1)


def test_the_threshold_is_what_the_calibration_supports():
    few, many = (Calibration.of(np.zeros(count)) for count in (299, 2995))
    assert few.default_threshold == pytest.approx(0.01, rel=0.01) and "lowest" in few.explanation
    assert many.default_threshold == 1e-3 < Calibration.of(np.zeros(2994)).default_threshold
    with pytest.raises(InputError, match="Recalibrate"):
        few.checked(1e-3)


def test_the_folder_counts_each_image_once_and_holds_no_secret(published):
    folder, detector = published
    assert (len(detector.facts.trained_on), detector.facts.measured_on, len(detector.calibration)) == (
        10,
        5,
        20,
    )
    assert "| marked, crop 50% |" in (folder / "README.md").read_text()
    everything = b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())
    for private in (
        SECRET.current.material,
        SECRET.current.material.hex().encode(),
        KEY.public_plane[0].tobytes(),
    ):
        assert private not in everything
    assert len(detect.recalibrate(detector, IMAGES, verbose=0).calibration) == 25


def test_the_saved_model_gives_pythons_numbers_without_this_package(published, tmp_path):
    folder, detector = published
    alpha = np.dstack([PHOTO, GREY])
    files = {"a.jpg": PHOTO, "b.png": alpha[:250], "c.png": GREY.T}
    for name, pixels in files.items():
        Image.fromarray(pixels).save(tmp_path / name)
    script = """
import json, sys
sys.modules.update(dict.fromkeys(["stitchmark", "detect", "ganmark"]))
import tensorflow as tf
model = tf.saved_model.load(sys.argv[1])
answer = model.signatures["serving_default"](image_bytes=tf.stack(list(map(tf.io.read_file, sys.argv[2:]))))
print(json.dumps({name: value.numpy().tolist() for name, value in answer.items()}))
"""
    command = [sys.executable, "-c", script, folder / "1", *files]
    served = json.loads(subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout)
    ours = [detector.find(Image.open(tmp_path / name)) for name in files]
    assert served["logit"] == pytest.approx([finding.logit for finding in ours], rel=1e-4, abs=1e-4)
    assert served["p_value"] == pytest.approx([finding.p_value for finding in ours], rel=1e-12)
    assert len(set(served["logit"])) == 3


def test_unusable_data_is_refused_before_training():
    with pytest.raises(InputError, match="at least 35 distinct images"):
        detect.distil(SECRET, IMAGES[:30])
    with pytest.raises(InputError, match="unmarked images only"):
        detect.distil(SECRET, marked_photo()[None])


def test_a_stopped_training_resumes(tmp_path, monkeypatch):
    layers = [keras.Input((64, 96, 3)), keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(1)]
    monkeypatch.setattr("detect.public.student.new_student", lambda _: keras.Sequential(layers))
    lessons = Lessons([GREY], KEY, True, np.random.default_rng(0))

    def interrupt(_, epoch, logs=None):
        if epoch:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(keras.callbacks.History, "on_epoch_begin", interrupt)
        train_student(lessons, BRIEF, tmp_path, 0)
    resumed = train_student(lessons, BRIEF, tmp_path, 0)
    assert resumed.history.epoch == [1] and int(resumed.optimizer.iterations) == 2


def test_format_1_gives_the_logit_that_it_gave_when_written():
    expected = json.loads((FIXTURE / "expected.json").read_text())
    finding = detect.PublicDetector.load(FIXTURE).find(PHOTO)
    assert (finding.logit, finding.p_value) == pytest.approx(
        (expected["logit"], expected["p_value"]), rel=1e-3
    )


@pytest.mark.parametrize("name", ["detector.json", "detector.npz"])
def test_a_damaged_detector_is_refused(name, tmp_path):
    folder = shutil.copytree(FIXTURE, tmp_path / "detector")
    whole = (folder / name).read_bytes()
    for content in (b"", whole[: len(whole) // 2], whole[:60] + bytes(20) + whole[80:], b"[]"):
        (folder / name).write_bytes(content)
        with pytest.raises(InputError, match="damaged"):
            stored.read(folder)


@pytest.fixture(scope="module")
def small_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzzed")
    arrays = {"calibration": np.arange(30, dtype=np.float32)}
    stored.write(folder, stored.Facts(key="0" * 16, trained_on=("a" * 16,)), arrays)
    return folder, {path: path.read_bytes() for path in sorted(folder.iterdir())}


@given(st.data())
def test_any_damage_to_a_detector_is_refused_or_leaves_its_numbers(small_folder, data):
    folder, files = small_folder
    victim = data.draw(st.sampled_from(list(files)))
    start, junk = data.draw(st.integers(0, len(files[victim]))), data.draw(st.binary(min_size=1, max_size=9))
    for path, whole in files.items():
        path.write_bytes(whole[:start] + junk + whole[start + len(junk) :] if path == victim else whole)
    try:
        _, arrays = stored.read(folder)
    except InputError:
        return
    assert all(np.array_equal(array, np.arange(30)) for array in arrays.values())
