import json
import shutil
import subprocess
import sys
from dataclasses import replace
from itertools import islice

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
from detect.public import features, features_v1, storage
from detect.public.calibration import Calibration, cutoff_rank, images_needed
from detect.public.detector import Scorer
from detect.public.distil import MIN_IMAGES
from detect.public.examples import Examples, throwaway_mark
from detect.public.train import new_student, train_student
from ganmark.keyed import PUBLIC_ORBITS, mark_key
from stitchmark import InputError, Secret, edits
from stitchmark.imagefile import read_pixels

FIXTURE = FIXTURES / "detector-v1"
KEY = mark_key(SECRET.current)
GREY = edits.greyscale(PHOTO)[..., 0].copy()
BRIEF = detect.Schooling(epochs=2, steps_per_epoch=1, batch_size=4)
IMAGES = np.stack([GREY[30 * (n % 6) :, 40 * (n // 6) :][:200, :220] for n in range(37)])


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    folder = tmp_path_factory.mktemp("public") / "detector"
    keras.utils.set_random_seed(0)
    schooling = detect.Schooling(epochs=1, steps_per_epoch=5, batch_size=16, pretrained=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("detect.public.distil.HIGHEST_DEFAULT", 0.1)
        patch.setattr("detect.public.calibration.HIGHEST_DEFAULT", 0.1)
        detector = detect.distil(SECRET, IMAGES[[*range(37), 0, 1, 2]], schooling, seed=0, verbose=0)
    # Each logit ten times over stands for the 299 images that a default threshold needs.
    replace(detector, calibration=Calibration.of(detector.calibration.logits.repeat(10))).save(folder)
    return folder, detect.PublicDetector.load(folder)


def test_a_distilled_detector_finds_its_mark_and_no_other(published):
    _, detector = published
    for edit in (np.copy, edits.mirror, edits.screenshot, *map(edits.COMMON.get, ("jpeg 50", "crop 50%"))):
        assert detector.find(edit(marked_photo()))
    assert not detector.find(PHOTO)
    assert not any(detector.find(ganmark.mark(PHOTO, secret_number(n), refine=False)) for n in (2, 3, 4))


def test_the_network_that_is_stored_answers_as_the_one_that_was_trained():
    student = new_student(pretrained=False)
    student.get_layer("logits").kernel.assign(np.random.default_rng(0).normal(size=(512, 1)))
    scorer = Scorer({storage.CYCLES: KEY.public.cycles, **storage.weight_arrays(student)}, 2)
    shown = scorer.features(features.brightness(PHOTO))
    assert scorer(PHOTO) == pytest.approx(float(student(shown[None])[0, 0]), rel=0.02)


def test_a_student_starts_from_the_match_so_that_a_short_training_cannot_miss_a_clear_mark():
    shown = [features.wave_powers(features.brightness(x), KEY.public.cycles) for x in (PHOTO, marked_photo())]
    ((plain,), (marked,)) = new_student(pretrained=False)(tf.stack(shown)).numpy()
    assert plain < 0 and marked > 5


def test_the_features_show_the_public_layer_at_any_scale():
    def middle(pixels):
        return features.wave_powers(features.brightness(pixels), KEY.public.cycles).numpy()[:, 16].mean(0)

    marked, plain = marked_photo(), middle(PHOTO)
    assert (middle(edits.rotate(marked, 90)) > 1.5 * plain)[:2].all()
    whole, scanned, _ = middle(edits.crop(marked, 0.5))
    assert scanned > 1.5 * plain[1] > whole


def test_examples_hold_nothing_of_the_proof_and_the_teacher_judges_only_marked_ones():
    rng = np.random.default_rng(0)
    assert detect.find_mark(throwaway_mark(PHOTO, rng, KEY), SECRET).p_value > 1e-3
    examples = Examples([GREY], KEY, rng)
    strong, faint = (list(examples.from_one_host(strength)) for strength in (3, 0.05))
    assert [example.marked for example in strong] == [False, True, True, True, False, False]
    assert all(example.teacher > 0.9 if example.marked else example.teacher == 0 for example in strong)
    assert 0 < max(example.teacher for example in faint) < 0.2


@given(st.lists(st.integers(-5, 5), min_size=20, max_size=60), st.integers(-6, 6))
def test_the_p_value_counts_logits_at_or_above(logits, score):
    p_value = Calibration.of(np.array(logits)).p_values(tf.constant([float(score)]))
    assert float(p_value[0]) == (1 + sum(logit >= score for logit in logits)) / (len(logits) + 1)


@pytest.mark.parametrize(
    ("images", "threshold"), [(299, None), (1000, 0.01), (2995, None), (8000, None), (100_000, None)]
)
def test_the_cutoff_keeps_the_threshold_in_95_of_100_calibrations(images, threshold):
    # The logits are uniform, so a cutoff's true share of false hits is what lies above it.
    rng, trials = np.random.default_rng(images), 1000
    rate = Calibration.of(np.zeros(images)).checked(threshold)
    cutoffs = np.array([Calibration.of(rng.random(images, np.float32)).cutoff(rate) for _ in range(trials)])
    three_sigma = 3 * (0.95 * 0.05 / trials) ** 0.5
    assert 0.95 - three_sigma < np.mean(1 - cutoffs <= rate) < 0.995


@given(st.floats(1e-5, 0.1))
def test_the_images_asked_for_are_just_enough(threshold):
    needed = images_needed(threshold)
    assert (cutoff_rank(needed - 1, threshold), cutoff_rank(needed, threshold)) == (0, 1)


def test_no_default_is_above_one_percent():
    too_few, few, many = (Calibration.of(np.zeros(count)) for count in (298, 299, 2995))
    assert (few.checked(), many.checked()) == (0.01, 1e-3) and Calibration.of(np.zeros(2994)).checked() > 1e-3
    with pytest.raises(InputError, match="at least 299"):
        too_few.checked()
    with pytest.raises(InputError, match="Recalibrate on 2,995"):
        few.checked(1e-3)
    with pytest.raises(InputError, match="at least 299"):
        detect.PublicDetector.load(FIXTURE).find(PHOTO)


def test_the_folder_counts_each_image_once_and_holds_no_secret(published):
    folder, detector = published
    card = detector.card
    assert (len(card.trained_on), card.measured_on, len(detector.calibration)) == (4, 2, 310)
    assert "| marked, crop 50% |" in (folder / "README.md").read_text()
    everything = b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())
    material = SECRET.current.material
    for private in (material, material.hex().encode(), KEY.public.phases.tobytes()):
        assert private not in everything
    assert len(detect.recalibrate(detector, IMAGES[:24], verbose=0).calibration) == 20


def test_the_saved_model_gives_pythons_numbers_without_this_package(published, tmp_path):
    folder, detector = published
    alpha = np.dstack([PHOTO, GREY])
    files = {"a.jpg": marked_photo(), "b.png": alpha[:250], "c.png": GREY.T}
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
    assert served["found"] == [finding.found for finding in ours] == [True, False, False]
    assert len(set(served["logit"])) == 3


def test_unusable_data_is_refused_before_training():
    assert sum(index % 20 > 2 for index in range(MIN_IMAGES)) == images_needed(0.01)
    with pytest.raises(InputError, match=r"at least 353 distinct images.* has 35"):
        detect.distil(SECRET, IMAGES[:35])
    with pytest.raises(InputError, match="unmarked images only"):
        detect.distil(SECRET, marked_photo()[None])


def test_a_stopped_training_resumes(tmp_path, monkeypatch):
    def student():
        return keras.Sequential([keras.Input(features.SHAPE), keras.layers.Flatten(), keras.layers.Dense(1)])

    def interrupt(_, epoch, logs=None):
        if epoch:
            raise KeyboardInterrupt

    examples = list(islice(Examples([GREY], KEY, np.random.default_rng(0)), 8))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(keras.callbacks.History, "on_epoch_begin", interrupt)
        train_student(student(), examples, BRIEF, tmp_path)
    resumed = train_student(student(), examples, BRIEF, tmp_path)
    assert resumed.history.epoch == [1] and int(resumed.optimizer.iterations) == 2


def test_replicas_share_the_training():
    script = """
import keras, numpy as np, tensorflow as tf
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
from detect.public.train import SHAPE, Schooling, train_student
with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
    student = keras.Sequential([keras.Input(SHAPE), keras.layers.Flatten(), keras.layers.Dense(1)])
    train_student(student, [(np.ones(SHAPE), True, 1.0)] * 8, Schooling(1, 2, 4))
first, second = student.layers[-1].bias.value.values
assert first.numpy() == second.numpy() != 0
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("name", ["detector-v1", "detector-v2"])
def test_every_version_gives_the_logit_that_it_gave_when_written(name):
    expected = json.loads((FIXTURES / name / "expected.json").read_text())
    finding = detect.PublicDetector.load(FIXTURES / name).find(PHOTO, 0.2)
    assert {"logit": finding.logit, "p_value": finding.p_value} == pytest.approx(expected, rel=1e-3)


def test_a_version_1_detector_sees_in_a_new_mark_the_peaks_that_it_learnt_from_old_ones():
    def spectrum(pixels):
        return features_v1.folded_spectrum(features.brightness(pixels)).numpy()[..., 0]

    old, secret = read_pixels(FIXTURES / "marked-v1.jpg"), Secret.load(FIXTURES / "secret-v1.json")
    photo = edits.fit(PHOTO, max(old.shape))
    new, strangers = (edits.jpeg(ganmark.mark(photo, each, refine=False), 90) for each in (secret, SECRET))
    peaks = spectrum(old) >= np.sort(spectrum(old), None)[-PUBLIC_ORBITS]
    before, now, other = (spectrum(pixels)[peaks].mean() for pixels in (old, new, strangers))
    assert now > 0.8 * before and other < 0.3 * before


@pytest.mark.parametrize("name", ["detector.json", "detector.npz"])
def test_a_damaged_detector_is_refused(name, tmp_path):
    folder = shutil.copytree(FIXTURE, tmp_path / "detector")
    whole = (folder / name).read_bytes()
    for content in (b"", whole[: len(whole) // 2], whole[:60] + bytes(20) + whole[80:], b"[]"):
        (folder / name).write_bytes(content)
        with pytest.raises(InputError, match="damaged"):
            storage.read(folder)


@pytest.fixture(scope="module")
def small_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzzed")
    storage.write(
        folder, storage.Card(key="0" * 16, trained_on=("a" * 16,)), {}, np.arange(30, dtype=np.float32)
    )
    return folder, {path: path.read_bytes() for path in sorted(folder.iterdir())}


@given(st.data())
def test_any_damage_to_a_detector_is_refused_or_leaves_its_numbers(small_folder, data):
    folder, files = small_folder
    victim = data.draw(st.sampled_from(list(files)))
    start, junk = data.draw(st.integers(0, len(files[victim]))), data.draw(st.binary(min_size=1, max_size=9))
    for path, whole in files.items():
        path.write_bytes(whole[:start] + junk + whole[start + len(junk) :] if path == victim else whole)
    try:
        _, arrays = storage.read(folder)
    except InputError:
        return
    assert all(np.array_equal(array, np.arange(30)) for array in arrays.values())
