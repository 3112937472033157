import subprocess
import sys

import keras
import numpy as np
import pytest
from places import ROOT
from small_models import PIXELS, X, Y, accuracy, build, fit, marked, trained

import frontier
from frontier.plots import audit_chart
from stitchmark import InputError


def test_marking_reports_a_small_cost():
    model, key = marked()
    assert key.report.accuracy_after > key.report.accuracy_before - 0.03
    assert accuracy(model) > accuracy(trained()) - 0.02
    assert key.report.key_errors == frontier.verify(model, key)["false_preds"] <= 3


def test_a_lower_strength_keeps_that_share_of_the_change(monkeypatch):
    monkeypatch.setattr("frontier.watermarking._ERRORS_AIMED_AT", 0.1)  # so that both end after one round
    before, moved = trained().get_weights()[0], []
    for strength in (1, 0.8):
        keras.utils.set_random_seed(0)
        key = frontier.watermark(
            model := trained(), (X, Y), l=40, max_loss=0.1, strength=strength, seed=0, verbose=0
        )
        assert frontier.verify(model, key)
        moved.append(np.linalg.norm(model.get_weights()[0] - before))
    assert moved[1] / moved[0] == pytest.approx(0.8, abs=0.02)
    with pytest.raises(InputError, match="strength"):
        frontier.watermark(model, (X, Y), strength=float("nan"))


def test_batch_norm_dropout_and_preprocessing_need_no_tuning():
    norm = keras.layers.BatchNormalization(momentum=0.8)
    first = [
        keras.layers.Rescaling(1 / 255),
        keras.layers.RandomFlip("horizontal"),
        norm,
        keras.layers.Dropout(0.1),
    ]
    model = fit(build(*first, activation="softmax"), PIXELS, loss="sparse_categorical_crossentropy")
    mean, steps = norm.moving_mean.numpy(), int(model.optimizer.iterations)
    key = frontier.watermark(model, (PIXELS, Y), verbose=0)
    assert frontier.verify(model, key)["p_value"] < 1e-30 and key.value_range.high == (255,)
    assert norm.moving_mean.numpy() == mean and int(model.optimizer.iterations) == steps


def test_a_key_that_does_not_hold_leaves_the_model_as_it_was():
    model = trained()
    for layer in model.layers:
        layer.trainable = False
    model.layers[-1].bias.trainable = True
    weights = model.get_weights()
    with pytest.raises(InputError, match="left unmarked"):
        frontier.watermark(model, (X, Y), verbose=0)
    assert all(map(np.array_equal, weights, model.get_weights(), strict=False))


def test_marking_and_distilling_under_a_mirrored_strategy():
    script = """
import tensorflow as tf
cpu, = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
import keras, frontier
from small_models import LOGIT_LOSS, X, Y, build
with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
    model = build(keras.layers.BatchNormalization(momentum=0.8))
    model.compile("adam", LOGIT_LOSS)
model.fit(X, Y, batch_size=100, epochs=5, verbose=0)
key = frontier.watermark(model, (X, Y), verbose=0)
first, second = model.layers[-1].kernel.value.values
assert (first.numpy() == second.numpy()).all() and frontier.verify(model, key)["third_party"]

import numpy as np, detect.public.student as school
from detect.public.lessons import Lessons
from ganmark.keyed import mark_key
from marked_samples import PHOTO, SECRET
school.new_student = lambda _: keras.Sequential([keras.layers.Flatten(), keras.layers.Dense(1)])
lessons = Lessons([PHOTO[..., 1].copy()], mark_key(SECRET.current), True, np.random.default_rng(0))
with model.distribute_strategy.scope():
    student = school.train_student(lessons, school.Schooling(1, 2, 4), None, 0)
first, second = student.layers[-1].bias.value.values
assert first.numpy() == second.numpy() != 0
"""
    subprocess.run([sys.executable, "-c", script], cwd=ROOT / "tests/support", check=True)


def test_audit_changes_only_copies():
    model, key = marked()
    weights = model.get_weights()
    rows = {row.change: row for row in frontier.audit(model, key, (X, Y), extraction_epochs=2, verbose=0)}
    assert all(map(np.array_equal, weights, model.get_weights(), strict=False))
    assert list(rows) == list(frontier.CHANGES)
    assert rows["unchanged"].third_party and rows["quantise"].third_party and rows["fine-tune"].verified
    for change in ("prune-80", "new-last-layer", "low-rank", "mirror", "extract-labels"):
        assert (rows[change].accuracy, rows[change].key_errors) != (rows["unchanged"].accuracy, 0)
    assert rows["extract-labels"].key_errors > rows["unchanged"].key_errors + 10
    assert audit_chart(list(rows.values())).startswith(b"\x89PNG")
    with pytest.raises(InputError, match="nothing to audit"):
        frontier.audit(trained(1), key, (X, Y))
