import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from keras import layers
from places import ROOT
from small_models import DATA, LOGIT_LOSS, PIXELS, UNSEEN, X, Y, accuracy, build, fit, marked, trained

import frontier
from frontier.classifier import Classifier
from frontier.examples import Examples
from frontier.finetune import safe_rate
from frontier.network_parts import NetworkParts
from frontier.report import Change
from stitchmark import InputError
from stitchmark.value_range import CONVENTIONS

EXAMPLES = Examples(PIXELS.astype(np.uint8), Y, CONVENTIONS["0..1"])


def same(weights, model):
    return all(map(np.array_equal, weights, model.get_weights(), strict=True))


def answers(model, x):
    return np.argmax(model(x), 1)


def test_the_report_describes_the_model_as_its_owner_uses_it():
    (model, key), (x, y) = marked(), UNSEEN
    before, after, report = answers(trained(), x), answers(model, x), key.report
    assert (report.accuracy_before, report.accuracy_after) == pytest.approx(
        (np.mean(before == y), np.mean(after == y))
    )
    assert (
        report.accuracy_after > report.accuracy_before - 0.01 and accuracy(model) > accuracy(trained()) - 0.02
    )
    assert report.answers_changed == pytest.approx(np.mean(before != after))
    falls = [
        np.mean(before[y == label] == label) - np.mean(after[y == label] == label) for label in range(10)
    ]
    assert report.worst_class == str(np.argmax(falls))
    assert report.recall_before - report.recall_after == pytest.approx(max(falls))
    assert report.key_errors == frontier.verify(model, key)["false_preds"] <= 3
    assert "Input range: 0..1" in str(report)


def test_max_loss_keeps_the_strongest_affordable_share_or_nothing():
    """Measured against the model's own answers, every answer that changes is a loss."""
    unmarked, strict = trained().get_weights(), (UNSEEN[0], answers(trained(), UNSEEN[0]))

    def mark(**options):
        keras.utils.set_random_seed(0)
        report = frontier.watermark(model := trained(), DATA, strict, seed=0, verbose=0, **options).report
        return report, np.linalg.norm(model.get_weights()[0] - unmarked[0])

    full, distance = mark(max_loss=0.2)
    limit = 0.8 * full.answers_changed
    lowered, shorter = mark(max_loss=limit)
    assert full.strength == 1 > lowered.strength == pytest.approx(shorter / distance, abs=0.02)
    assert lowered.answers_changed < limit + 0.005
    assert mark(max_loss=0.2, strength=0.8)[1] / distance == pytest.approx(0.8, abs=0.02)
    with pytest.raises(InputError, match=r"left unmarked.*set `max_loss` to 0.0"):
        frontier.watermark(model := trained(), DATA, strict, max_loss=0, verbose=0)
    assert same(unmarked, model)


def test_giving_up_a_rare_class_is_a_loss_though_accuracy_rises():
    labels = np.repeat([0, 1], [9000, 1000])
    before, after = labels.copy(), labels.copy()
    before[:500], after[-70:] = 1, 0
    before[500:940], after[:600] = 1, 1
    change = Change(labels, before, after)
    assert np.mean(after == labels) > np.mean(before == labels)
    assert change.worst_class == 1 and change.loss(1) > 0.005


@given(st.lists(st.tuples(*[st.integers(0, 3)] * 3), min_size=1, max_size=50))
def test_the_loss_is_the_larger_of_two_falls(rows):
    labels, before, after = np.array(rows).T
    falls = [np.mean(before[labels == n] == n) - np.mean(after[labels == n] == n) for n in set(labels)]
    change, plain = Change(labels, before, after), np.mean(before == labels) - np.mean(after == labels)
    assert change.loss() == pytest.approx(max(plain, np.mean(falls))) and change.loss(1) <= change.loss()


def test_statistics_and_the_optimiser_stay_and_preprocessing_needs_no_tuning():
    norm = layers.BatchNormalization(momentum=0.8)
    first = [layers.Rescaling(1 / 255), layers.RandomFlip("horizontal"), norm, layers.Dropout(0.1)]
    model = fit(build(*first, activation="softmax"), PIXELS, loss="sparse_categorical_crossentropy")
    mean, steps = norm.moving_mean.numpy(), int(model.optimizer.iterations)
    key = frontier.watermark(model, (PIXELS, Y), verbose=0)
    assert frontier.verify(model, key)["p_value"] < 1e-30 and key.value_range.high == (255,)
    assert norm.moving_mean.numpy() == mean and int(model.optimizer.iterations) == steps


def test_a_table_keeps_its_precision_its_zeros_and_its_categories(tmp_path):
    rng = np.random.default_rng(0)
    normal = rng.normal(size=(6000, 24))
    extra = [np.exp(3 * normal[:, 0]), rng.integers(0, 5, 6000), rng.random(6000) * (rng.random(6000) < 0.5)]
    x, y = np.float32(np.column_stack([*extra, normal[:, 1:]])), np.int64(normal[:, 0] + normal[:, 1] > 0)
    row = keras.Input(x.shape[1:])
    hidden = layers.Dense(96, "relu")(keras.ops.concatenate([keras.ops.log(row[:, :1]) / 3, row[:, 1:]], 1))
    model = fit(keras.Model(row, layers.Dense(2)(hidden)), x[:4000], y[:4000])
    np.savez(tmp_path / "table.npz", x_train=x[:4000], y_train=y[:4000], x_test=x[4000:], y_test=y[4000:])
    before = np.mean(answers(model, x[4000:]) == y[4000:])
    key = frontier.watermark(model, tmp_path / "table.npz", seed=0, verbose=0)
    assert key.report.accuracy_before == pytest.approx(before) and before > 0.95
    assert key.report.accuracy_after == pytest.approx(np.mean(answers(model, x[4000:]) == y[4000:]))
    points = key.inputs()
    assert not key.pictures and (points[:, 1] % 1 == 0).all() and 0.3 < np.mean(points[:, 2] == 0) < 0.7
    assert (key.control_inputs()[:, None] == x).all(2).any(1).all()
    key.save(tmp_path / "table.key")
    assert frontier.verify(model, frontier.Key.load(tmp_path / "table.key"))


def test_a_frozen_backbone_carries_the_mark_and_stays_frozen():
    *body, head = trained().layers
    backbone = keras.Sequential([keras.Input(X.shape[1:]), *body])
    backbone.trainable = False
    model = keras.Model(images := keras.Input(X.shape[1:]), head(backbone(images)))
    kernel = head.kernel.numpy()
    key = frontier.watermark(model, DATA, UNSEEN, seed=0, verbose=0)
    assert not backbone.trainable and not backbone.trainable_weights and (head.kernel.numpy() == kernel).all()
    assert frontier.verify(fit(keras.Sequential([backbone, layers.Dense(10)])), key)
    assert frontier.verify(backbone, key, embeddings=True)


def test_a_large_network_is_cut_between_blocks_and_its_parts_agree_with_it(monkeypatch):
    monkeypatch.setattr("frontier.network_parts._LARGE", 0)
    x = images = keras.Input(X.shape[1:])
    for filters in (8, 3):
        x = layers.MaxPooling2D()(layers.Conv2D(filters, 3, padding="same")(x))
    x = layers.Conv2D(3, 3, padding="same", name="before")(x)
    x += layers.Conv2D(3, 7, padding="same", name="second")(
        layers.Conv2D(3, 9, padding="same", name="first")(x)
    )
    top = [layers.GlobalAveragePooling2D(), layers.Dense(16, "relu"), layers.Dense(10)]
    model = keras.Sequential([keras.Input(X.shape[1:]), keras.Model(images, x), *top])
    parts = NetworkParts(Classifier(model, EXAMPLES))
    assert parts.large and [weight.path.split("/")[0] for weight in parts.weights[::2]] == ["first", "second"]
    activations = parts.stem(X[:9])
    assert parts.embeddings(activations).shape == (9, 3)
    np.testing.assert_allclose(parts.logits(activations, parts.weights), model(X[:9]), atol=1e-5)


def test_a_touchy_model_gets_smaller_steps():
    model = trained()
    weights = [tf.constant(weight) for weight in model.get_weights()]

    def rate(offset):
        """The same answers, from an offset that a weight adds and the model takes away."""
        return safe_rate(
            lambda given: model.stateless_call(given[1:], [], X[:64] + given[0] - offset)[0],
            [tf.constant([offset]), *weights],
            Y[:64],
        )

    assert rate(3000.0) < rate(0.0) / 5


def test_a_key_that_does_not_hold_leaves_the_model_as_it_was():
    model = fit(
        keras.Sequential(
            [keras.Input(X.shape[1:]), layers.AveragePooling2D(4), layers.Flatten(), layers.Dense(2)]
        ),
        y=Y // 5,
    )
    weights = model.get_weights()
    with pytest.raises(InputError, match="key points wrong, so it was left unmarked"):
        frontier.watermark(model, (X, Y // 5), verbose=0)
    assert same(weights, model)


def multi_label():
    return fit(
        build(outputs=3, activation="sigmoid"),
        y=np.float32(Y[:, None] < [5, 7, 9]),
        loss="binary_crossentropy",
    )


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        (trained, {"dataset": (X, np.select([Y == 1, Y == 8], [8, 1], Y))}, "1 as class 8; 8 as class 1"),
        (multi_label, {"dataset": (X, np.float32(Y[:, None] < [5, 7, 9]))}, "multi-label"),
        (multi_label, {"dataset": (X, Y % 3)}, "multi-label"),
        (trained, {"strength": float("nan")}, "`strength`"),
        (trained, {"max_loss": 0.5}, "half a point is 0.005"),
        (trained, {"input_range": (1, 0)}, "input range"),
        (trained, {"validation_data": (X[:, :7], Y)}, "shape"),
    ],
)
def test_what_cannot_be_marked_is_refused_by_name(model, options, cause):
    with pytest.raises(InputError, match=cause):
        frontier.watermark(model(), **{"dataset": DATA, "verbose": 0} | options)


def test_another_backend_is_refused_by_name(monkeypatch):
    model = trained()
    monkeypatch.setattr(keras.backend, "backend", lambda: "jax")
    with pytest.raises(InputError, match=r"jax.*KERAS_BACKEND=tensorflow"):
        frontier.watermark(model, DATA)


def test_licensees_share_no_source_and_colluders_are_both_named():
    original = trained()
    weights, data = original.get_weights(), tuple(map(np.concatenate, zip(DATA, UNSEEN, strict=True)))
    _, copies, keys = zip(
        *frontier.watermark_copies(original, data, ["a", "b"], max_loss=0.02, verbose=0), strict=True
    )
    assert same(weights, original)
    keys = [
        *keys,
        frontier.watermark(third := trained(), data, max_loss=0.02, licensee="c", other_keys=keys, verbose=0),
    ]
    pictures = data[0].reshape(len(data[0]), -1)
    sources = [np.square(pictures - point.ravel()).sum(1).argmin() for key in keys for point in key.inputs()]
    assert len(set(sources)) == len(sources)
    assert [frontier.verify(copy, keys)["licensees"] for copy in (*copies, third)] == [["a"], ["b"], ["c"]]
    assert frontier.verify(original, keys)["licensees"] == []
    alone, among = (frontier.verify(copies[0], some)["p_value"] for some in (keys[0], [*keys, keys[0]]))
    assert among / alone == pytest.approx(3)
    original.set_weights([(a + b) / 2 for a, b in zip(*(copy.get_weights() for copy in copies), strict=True)])
    assert frontier.verify(original, keys, 1e-6)["licensees"] == ["a", "b"]


def test_the_callback_marks_at_the_end_of_fit_and_again_after_retraining(tmp_path):
    model, path = trained(), tmp_path / "model.key"
    model.compile(keras.optimizers.Adam(5e-3), LOGIT_LOSS, steps_per_execution=24)
    stop = keras.callbacks.EarlyStopping("loss", restore_best_weights=True)

    def train(epochs, order=1, **options):
        callback = frontier.WatermarkCallback(
            path, DATA, **{"validation_data": UNSEEN, "max_loss": 0.02, "verbose": 0} | options
        )
        model.fit(X, Y, batch_size=125, epochs=epochs, verbose=0, callbacks=[stop, callback][::order])
        return callback.key

    with pytest.raises(InputError, match="last in `callbacks`"):
        train(1, order=-1)
    with pytest.raises(InputError, match=r"left unmarked.*weights are saved in") as failure:
        train(1, max_loss=0, validation_data=(UNSEEN[0], answers(model, UNSEEN[0])), l=1000)
    (rescued := trained(1)).load_weights(str(failure.value).rpartition("saved in ")[2][:-1])
    assert same(rescued.get_weights(), model) and not path.exists()
    first = train(1)
    assert frontier.verify(model, frontier.Key.load(path))["false_preds"] <= 3
    model.set_weights(trained(1).get_weights())
    assert not frontier.verify(model, first)
    assert train(1).fingerprint == first.fingerprint and frontier.verify(model, first)["p_value"] < 1e-30


def test_marking_under_a_mirrored_strategy():
    script = """
import tensorflow as tf
cpu, = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
import frontier
from small_models import DATA, UNSEEN, build, trained
weights = trained().get_weights()
with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
    (model := build()).set_weights(weights)
    key = frontier.watermark(model, DATA, UNSEEN, seed=0, verbose=0)
first, second = model.layers[-2].kernel.value.values
assert (first.numpy() == second.numpy()).all() and frontier.verify(model, key)["third_party"]
"""
    subprocess.run([sys.executable, "-c", script], cwd=ROOT / "tests/support", check=True)
