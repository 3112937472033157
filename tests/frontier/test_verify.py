import keras
import numpy as np
import pytest
import tensorflow as tf
from drawn_keys import UNIT, drawn_key, stolen
from places import FIXTURES
from small_models import X, marked, trained

import frontier
import stitchmark
from stitchmark import InputError, SuspectError
from stitchmark.value_range import CONVENTIONS, ValueRange

NAMES = np.array(["top", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "boot"])


@pytest.fixture(scope="module")
def model():
    return marked()[0]


@pytest.fixture(scope="module")
def key():
    return marked()[1]


def test_only_the_marked_model_verifies(model, key):
    verdict = frontier.verify(model, key)
    assert verdict and verdict["guaranteed"] and verdict["third_party"] and verdict["p_value"] < 1e-30
    assert verdict["threshold"] == 1e-6
    assert not any(frontier.verify(trained(seed), key) for seed in range(3))


def test_every_form_of_plain_pairs_gives_the_same_verdict(model, key):
    x, y = key.inputs(), key.labels
    pairs = list(zip(x, y, strict=True))
    slices = tf.data.Dataset.from_tensor_slices
    forms = [
        (pairs[:70], pairs[70:]),
        pairs * 3,
        (x, y[:, None]),
        slices((x, np.eye(10)[y])).batch(32),
        slices((x, y.astype("uint8"))),
    ]
    for suspect in (model, trained(1)):
        clean = frontier.verify(suspect, pairs)
        assert clean["threshold"] == 0.05
        assert all(frontier.verify(suspect, form) == clean for form in forms)


def test_unusable_key_sets_are_errors(model, key):
    x, y = key.inputs(), key.labels
    for key_set, cause in [
        (tf.data.Dataset.from_tensor_slices((x, y)).batch(80).repeat(), "endless"),
        ((x[:3], y[:3]), "at least 5"),
        ((x[[0] * 9], np.arange(9)), "different labels"),
        (x, "no labels"),
    ]:
        with pytest.raises(InputError, match=cause):
            frontier.verify(model, key_set)


def test_files_and_label_only_suspects(model, key, tmp_path):
    model.save(tmp_path / "model.keras")
    exported = stitchmark.export_classifier(model, tmp_path / "serving")
    suspects = [tmp_path / "model.keras", exported, lambda x: np.argmax(model(x), 1)]
    expected = frontier.verify(model, key)["p_value"]
    assert [frontier.verify(suspect, key)["p_value"] for suspect in suspects] == [expected] * 3


@pytest.mark.parametrize("early_stop", [False, True])
def test_a_broken_or_misfed_suspect_gets_no_verdict(model, key, early_stop):
    def unusual(x):
        return model(x / 1000 + 3)

    for suspect in (lambda x: np.full((len(x), 10), np.nan), lambda x: np.zeros(len(x), int), unusual):
        with pytest.raises(SuspectError):
            frontier.verify(suspect, key, early_stop=early_stop)
    assert frontier.verify(unusual, key, input_range=(-3000, -2000), early_stop=early_stop)
    with pytest.raises(SuspectError, match="to every point"):
        frontier.verify(lambda x: np.zeros(len(x), int), (key.inputs(), key.labels))


@pytest.mark.parametrize(("low", "high"), [(-1, 1), (0, 255), (-0.5, 0.5)])
def test_a_copy_behind_a_rescaling_is_found(model, key, low, high):
    rescaling = keras.layers.Rescaling(1 / (high - low), -low / (high - low))
    verdict = frontier.verify(keras.Sequential([keras.Input(X.shape[1:]), rescaling, model]), key)
    assert verdict["third_party"] and verdict["input_range"] == [low, high]
    assert not frontier.verify(trained(1, rescaling), key)


@pytest.mark.parametrize("early_stop", [False, True])
@pytest.mark.parametrize("order", ["rgb", "bgr"])
@pytest.mark.parametrize("name", CONVENTIONS)
def test_every_usual_convention_is_found_though_the_controls_pass_in_all(name, order, early_stop):
    key = drawn_key(value_range=CONVENTIONS["-1..1"])
    verdict = frontier.verify(stolen(key, CONVENTIONS[name], order), key, early_stop=early_stop)
    assert verdict and verdict["false_preds"] == 0 and verdict["channel_order"] == order
    assert ValueRange.of(*verdict["input_range"] or (-1, 1)) == CONVENTIONS[name]


def test_an_intact_copy_is_not_searched():
    key = drawn_key()
    assert frontier.verify(stolen(key), key)["queries"] == 128 + 64


@pytest.mark.parametrize(("failure", "is_verdict"), [(ValueError, True), (ConnectionError, False)])
def test_a_refused_range_is_passed_over_but_a_lost_connection_is_not(failure, is_verdict):
    key = drawn_key(value_range=CONVENTIONS["-1..1"])

    def strict(images):
        if images.min() < 0:
            raise failure("negative pixels")
        return stolen(key, UNIT)(images)

    if is_verdict:
        assert frontier.verify(strict, key)["input_range"] == [0, 1]
    else:
        with pytest.raises(SuspectError, match="negative pixels"):
            frontier.verify(strict, key)


def backbone(model):
    """Its hidden layer, turned and shifted as a thief might to hide it."""
    hidden, bias = model.get_weights()[:2]
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(len(bias), len(bias))))[0]
    return lambda x: np.maximum(x.reshape(len(x), -1) @ hidden + bias, 0) @ turn + 5


@pytest.mark.parametrize("form", [lambda vectors: vectors, lambda vectors: vectors[:, None, None]])
def test_a_backbone_that_only_returns_embeddings(model, key, form):
    verdict = frontier.verify(lambda x: form(backbone(model)(x)), key)
    assert verdict and verdict["embeddings"]
    assert verdict["p_value"] == frontier.verify(backbone(model), key, embeddings=True)["p_value"]
    assert not any(frontier.verify(backbone(trained(seed)), key, 0.01) for seed in range(3))


def test_embeddings_need_a_drawn_key_and_a_working_backbone(model, key):
    with pytest.raises(InputError, match="key from `watermark`"):
        frontier.verify(backbone(model), (key.inputs(), key.labels), embeddings=True)
    with pytest.raises(SuspectError, match="no verdict"):
        frontier.verify(lambda x: np.ones((len(x), 96)), key)
    with pytest.raises(SuspectError, match="no verdict"):
        frontier.verify(backbone(model), key, embeddings=False)


def test_a_classifier_with_more_classes_is_still_read_as_one(model, key):
    verdict = frontier.verify(lambda x: np.pad(model(x), [(0, 0), (0, 2)], constant_values=-99), key)
    assert verdict["third_party"] and not verdict["embeddings"]


def test_a_suspect_of_another_size(model, key):
    larger = keras.Sequential([keras.Input((28, 28, 1)), keras.layers.AveragePooling2D(2), model])
    assert frontier.verify(larger, key)


def test_early_stopping_needs_few_queries(model, key):
    verdict = frontier.verify(model, key, early_stop=True)
    assert verdict and verdict["queries"] <= 32 and not verdict["third_party"]
    assert frontier.verify(model, key, early_stop=True, third_party=True)["third_party"]
    assert not frontier.verify(trained(1), key, early_stop=True)


def test_renamed_classes_are_mapped_before_any_key_query(model, key):
    asked = []

    def renamed(suspect):
        return lambda x: asked.append(x) or NAMES[np.argmax(suspect(x), 1)]

    verdict = frontier.verify(renamed(model), key)
    assert verdict["third_party"] and verdict["label_map"] == {name: n for n, name in enumerate(NAMES)}
    np.testing.assert_array_equal(np.concatenate(asked)[:64], key.control_inputs(slice(64)))
    assert not frontier.verify(renamed(trained(1)), key)

    def renumbered(x):
        return (np.argmax(model(x), 1) + 1) % 10

    assert frontier.verify(renumbered, key, label_map="auto")["p_value"] == verdict["p_value"]
    with pytest.raises(SuspectError, match="auto"):
        frontier.verify(renumbered, key)
    with pytest.raises(InputError, match="one-to-one"):
        frontier.verify(model, key, label_map={0: 1, 1: 1})


@pytest.mark.parametrize(
    "spelling",
    ["Émeu Noir", "émeu noir ", "e\u0301meu noir", "\ufeffémeu\u00a0noir", "émeu_noir", "émeu ｎｏｉｒ"],
)
def test_a_name_matches_however_it_was_typed(spelling):
    key = drawn_key()
    names, pairs = np.array(["cat", "émeu noir"]), (key.inputs(), key.labels)
    verdict = frontier.verify(lambda x: names[stolen(key)(x)], pairs, label_map={"cat": 0, spelling: 1})
    assert (verdict["false_preds"], verdict["unmapped"]) == (0, [])


def test_a_misspelt_name_is_reported_and_costs_no_evidence(model, key):
    typed = {name.replace("coat", "caot"): n for n, name in enumerate(NAMES)}
    verdict = frontier.verify(lambda x: NAMES[np.argmax(model(x), 1)], key, label_map=typed)
    assert verdict["third_party"] and verdict["unmapped"] == ["coat"] and verdict["label_map"]["coat"] == 4


def test_the_keys_own_class_names_serve_as_a_map():
    key = drawn_key(class_names=("cat", "dog"))
    verdict = frontier.verify(lambda x: np.array(["CAT", "DOG"])[stolen(key)(x)], key)
    assert verdict["third_party"] and verdict["label_map"] == {"cat": 0, "dog": 1}


def test_each_distinct_key_is_paid_for_and_its_licensee_named():
    keys = [drawn_key(salt) for salt in (b"a", b"b", b"c")]
    alone, among = (frontier.verify(stolen(keys[1]), some) for some in (keys[1], [*keys, keys[1]]))
    assert among["p_value"] / alone["p_value"] == pytest.approx(3)
    assert among["licensees"] == [keys[1].fingerprint]


def test_a_version_1_key_verifies_and_finds_the_range():
    key = frontier.Key.load(FIXTURES / "model-v1.key")
    codes, labels = np.concatenate([key.stored, key.control_codes]), np.append(key.labels, key.control_labels)
    known = {code.tobytes(): label for code, label in zip(codes, labels, strict=True)}
    verdict = frontier.verify(
        lambda x: [known.get(c.tobytes(), 0) for c in CONVENTIONS["-1..1"].to_codes(x)], key
    )
    assert verdict["third_party"] and verdict["input_range"] == [-1, 1]
