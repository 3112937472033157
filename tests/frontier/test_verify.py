import itertools
import json
import secrets

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from places import FIXTURES
from small_models import X, Y, marked, trained

import frontier
import stitchmark
from stitchmark import InputError, SuspectError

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
    def centred(x):
        return model(x / 2 + 0.5)

    for suspect in (lambda x: np.full((len(x), 10), np.nan), lambda x: np.zeros(len(x), int), centred):
        with pytest.raises(SuspectError):
            frontier.verify(suspect, key, early_stop=early_stop)
    assert frontier.verify(centred, key, input_range=(-1, 1), early_stop=early_stop)
    with pytest.raises(SuspectError, match="to every point"):
        frontier.verify(lambda x: np.zeros(len(x), int), (key.inputs(), key.labels))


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

    assert frontier.verify(renamed(model), key, label_map="auto")["third_party"]
    np.testing.assert_array_equal(asked[0], key.value_range.from_levels(key.control_codes))
    assert not frontier.verify(renamed(trained(1)), key, label_map="auto")
    assert frontier.verify(renamed(model), key, label_map={name: n for n, name in enumerate(NAMES)})
    for suspect in (renamed(model), lambda x: (np.argmax(model(x), 1) + 1) % 10):
        with pytest.raises(SuspectError, match="auto"):
            frontier.verify(suspect, key)
    with pytest.raises(InputError, match="one-to-one"):
        frontier.verify(model, key, label_map={0: 1, 1: 1})


def test_the_licensee_who_leaked_is_named(monkeypatch):
    seeds, default_rng = itertools.count(), np.random.default_rng
    monkeypatch.setattr(np.random, "default_rng", lambda seed=None: default_rng(next(seeds)))
    monkeypatch.setattr(secrets, "token_bytes", default_rng(0).bytes)
    original = trained()
    keras.utils.set_random_seed(0)
    weights = original.get_weights()
    _, copies, keys = zip(
        *frontier.watermark_copies(original, (X, Y), ["a", "b", "c"], verbose=0), strict=True
    )
    assert all(map(np.array_equal, weights, original.get_weights(), strict=False))
    assert [frontier.verify(copy, keys)["licensees"] for copy in copies] == [["a"], ["b"], ["c"]]
    assert frontier.verify(original, keys)["licensees"] == []
    alone, among = (frontier.verify(copies[0], some)["p_value"] for some in (keys[0], [*keys, keys[0]]))
    assert among / alone == pytest.approx(3)
    original.set_weights(
        [(a + b) / 2 for a, b in zip(*(copy.get_weights() for copy in copies[:2]), strict=True)]
    )
    # Half of each mark is left, which on keys this short is evidence only at a lower bar.
    assert frontier.verify(original, keys, 0.01)["licensees"] in (["a"], ["b"], ["a", "b"])

    def both(x):
        of_a = (x[:, None] == keys[0].inputs(slice(None))).all((2, 3, 4)).any(1)
        return np.where(of_a[:, None], copies[0](x), copies[1](x))

    assert frontier.verify(both, keys)["licensees"] == ["a", "b"]


def test_a_saved_key_is_private_and_never_replaced(model, key, tmp_path):
    for name, saved in [
        ("drawn", key),
        ("lists", frontier.Key.from_pairs((key.inputs(), key.labels), (X, Y))),
    ]:
        saved.save(path := tmp_path / name)
        assert path.stat().st_mode & 0o777 == 0o600
        assert frontier.verify(model, frontier.Key.load(path)) == frontier.verify(model, saved)
        with pytest.raises(InputError, match="already exists"):
            saved.save(path)


def test_the_first_key_format_still_opens():
    key = frontier.Key.load(FIXTURES / "model-v1.key")
    assert key.fingerprint == "707ddcb139267620cd2871313d54bc2e86be7ffd934ccfa1c8cd977d135fd795"
    assert key.check_draw() and key.licensee == "Åsa" and len(key) == 128


@given(data=st.data())
def test_a_damaged_key_file_is_refused_or_harmless(data, tmp_path_factory):
    content = bytearray((FIXTURES / "model-v1.key").read_bytes())
    place = data.draw(st.integers(0, 700) | st.integers(0, len(content) - 1))
    content[place:] = data.draw(st.sampled_from([b"", bytes([content[place] ^ 1]) + content[place + 1 :]]))
    (path := tmp_path_factory.mktemp("key") / "damaged").write_bytes(content)
    try:
        fingerprint = frontier.Key.load(path).fingerprint
    except InputError:
        return
    assert fingerprint == frontier.Key.load(FIXTURES / "model-v1.key").fingerprint


def test_evidence_names_its_kind_and_keeps_text_as_text(model, key, tmp_path):
    verdict = frontier.verify(model, key)
    verdict["licensee"] = "<script>alert(1)</script>"
    record, page = (path.read_text() for path in frontier.write_evidence(verdict, tmp_path / "case"))
    assert json.loads(record)["kind"] == "third-party" and "standard for a third party" in page
    assert key.fingerprint in page and "<script>" not in page
    assert key.salt.hex() not in record + page and len(record) < 1000
    record, page = frontier.write_evidence(frontier.verify(model, key, early_stop=True), tmp_path / "short")
    assert json.loads(record.read_text())["kind"] == "owner" and "owner only" in page.read_text()
