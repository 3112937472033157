import keras
import numpy as np
import pytest
import tensorflow as tf
from small_models import LOGIT_LOSS, PIXELS, X, Y, accuracy, build, fit, trained

import frontier
from stitchmark import InputError

slices = tf.data.Dataset.from_tensor_slices


def columns(pairs):
    return np.stack([x for x, _ in pairs]), np.array([y for _, y in pairs])


def generate(model, dataset=(X[:640], Y[:640]), eps=0.1, l=100, **options):
    true, false = frontier.gen_adversaries(model, l, dataset, eps, **{"seed": 3} | options)
    return columns(true + false)


@pytest.mark.parametrize("seed", range(2))
def test_scripts_written_for_the_reference_verify(seed):
    keras.utils.set_random_seed(seed)
    convolutions = [keras.layers.Conv2D(n, 3, 2, "same", activation="relu") for n in (16, 32)]
    model = fit(build(*convolutions))
    before, weights, dataset = accuracy(model), model.get_weights(), slices((X, Y)).batch(128)
    true_advs, false_advs = frontier.gen_adversaries(model, 100, dataset, 0.1, seed=seed)
    assert len(true_advs + false_advs) == 100
    xs, ys = (slices([pair[side] for pair in true_advs + false_advs]) for side in (0, 1))
    key_set = tf.data.Dataset.zip((xs, ys)).batch(128)
    assert not frontier.verify(trained(seed + 1), key_set, 1e-3)["success"]
    # Its recipe trains on the data and the key together. Its example takes five steps on the key alone.
    points = slices(columns(true_advs + false_advs))
    together = dataset.unbatch().concatenate(points.repeat(5)).shuffle(4000, seed).batch(50)
    for batches, epochs, cost in [(together, 6, 0.015), (key_set, 5, 0.05)]:
        model.set_weights(weights)
        model.compile(keras.optimizers.SGD(0.01, momentum=0.9), LOGIT_LOSS, steps_per_execution=70)
        model.fit(batches, epochs=epochs, shuffle=False, verbose=0)
        info = frontier.verify(model, key_set, 0.05)
        assert info["success"] and info["false_preds"] < info["max_fals_pred_tolerance"] == 42
        assert not info["guaranteed"]
        assert accuracy(model) > before - cost


def test_points_are_valid_distinct_and_spread_and_sorted_by_the_models_answer():
    model = trained()
    true, false = frontier.gen_adversaries(model, 200, (X, Y), 0.05, seed=0)
    for pairs, right in [(true, False), (false, True)]:
        points, labels = columns(pairs)
        assert ((np.argmax(model(points), 1) == labels) == right).all()
    points, labels = columns(true + false)
    assert 70 < len(true) < 130 and len(np.unique(points, axis=0)) == 200
    np.testing.assert_array_equal(np.rint(points * 255).astype(np.uint8).astype(np.float32) / 255, points)
    assert np.bincount(labels, minlength=10).min() >= 5
    assert max(np.abs(X - point).max((1, 2, 3)).min() for point in points[::10]) <= 0.05


def test_a_training_seed_does_not_seed_the_key():
    keys = []
    for _ in range(2):
        keras.utils.set_random_seed(0)
        keys.append(generate(trained(), seed=None)[1].tolist())
    assert keys[0] != keys[1]


def test_the_papers_rule_gives_halves_with_true_labels():
    true, false = frontier.gen_adversaries(trained(), 100, (X, Y), 0.02, labels="original")
    assert len(true) == len(false) == 50
    for point, label in (true + false)[::7]:
        assert Y[np.abs(X - point).max((1, 2, 3)).argmin()] == label


x, y = X[:640], Y[:640]
SAME_DATA = {
    "one-hot": lambda: slices((x, np.eye(10)[y])).batch(64),
    "column": lambda: slices((x, y[:, None].astype("uint8"))).batch(64),
    "int32, unbatched": lambda: slices((x, y.astype("int32"))),
    "weights": lambda: slices((x, y, np.ones(len(y)))).batch(64),
    "dict": lambda: slices(({"pixels": x}, y)).batch(64),
    "no channel axis": lambda: (x[..., 0], y),
}


@pytest.mark.parametrize("kind", SAME_DATA)
def test_ordinary_forms_of_the_data_give_the_same_key(kind):
    for clean, found in zip(generate(trained()), generate(trained(), SAME_DATA[kind]()), strict=True):
        np.testing.assert_array_equal(clean, found)


def with_dict_input():
    image = keras.Input(X.shape[1:])
    return keras.Model({"image": image}, trained()(image))


def saturated():
    logits = trained()
    return keras.Sequential(
        [keras.Input(X.shape[1:]), logits, keras.layers.Rescaling(1024), keras.layers.Softmax()]
    )


@pytest.mark.parametrize("model", [lambda: trained(activation="softmax"), with_dict_input, saturated])
def test_ordinary_forms_of_the_model_give_the_same_key(model):
    np.testing.assert_array_equal(generate(trained())[0], generate(model())[0])


def test_endless_and_class_sorted_data_still_cover_every_class():
    order = np.argsort(Y, kind="stable")
    for dataset in (slices((X[order], Y[order])).batch(50).repeat(), slices((x[:300], y[:300])).repeat()):
        points, labels = generate(trained(), dataset)
        assert len(np.unique(points, axis=0)) == 100 and len(set(labels)) == 10


def test_the_range_is_the_datas_own():
    points, _ = generate(trained(0, keras.layers.Rescaling(1 / 255)), (PIXELS, Y), eps=8)
    assert points.max() == 255 and (points % 1 == 0).all()
    points, _ = generate(trained(0, keras.layers.Rescaling(0.35, 0.3)), ((X - 0.3) / 0.35, Y))
    assert (points.min(), points.max()) == pytest.approx((-0.3 / 0.35, 2), abs=1e-5)


def test_a_sigmoid_output_is_two_classes():
    model = fit(build(outputs=1, activation="sigmoid"), y=Y % 2, loss="binary_crossentropy")
    true, false = frontier.gen_adversaries(model, 100, (X, Y % 2), 0.1, seed=0)
    assert frontier.verify(model, (true, false))["false_preds"] == len(true)


def test_a_long_key():
    assert len(generate(trained(), (X, Y), l=1500)[0]) == 1500


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"dataset": (X[:60], Y[:60])}, "data gives 60"),
        ({"dataset": (X, (Y + 3) % 10)}, "right"),
        ({"dataset": (X, Y + 1)}, "10 classes"),
        ({"dataset": X}, "no labels"),
        ({"dataset": (X * np.nan, Y)}, "NaN"),
        ({"dataset": (X[:, :9], Y)}, "does not take inputs"),
        ({"dataset": (PIXELS, Y)}, "own units"),
        ({"eps": 0}, "eps"),
        ({"l": 0}, "`l`"),
        ({"eps": 1, "labels": "original"}, "too few false"),
    ],
)
def test_bad_arguments_name_their_fault(options, cause):
    with pytest.raises(InputError, match=cause):
        generate(trained(), **options)
