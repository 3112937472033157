import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, softmax
from suspect_models import LABELS, NAMES, POINTS, UNIT, logits

from frontier.suspects import open_suspect
from stitchmark.errors import InputError, SuspectError


def ask(reply, points=POINTS, **options):
    return open_suspect(lambda x: reply(logits(x)), **options).ask(points, UNIT)


def in_pieces(suspect, size):
    return np.concatenate([suspect.ask(POINTS[i : i + size], UNIT) for i in range(0, len(POINTS), size)])


def top(row, k=3):
    """The best (class, score) pairs, worst first."""
    return [(int(n), float(row[n])) for n in np.argsort(row)[-k:]]


FORMS = {
    "logits": lambda z: z,
    "probabilities": lambda z: softmax(z, axis=1),
    "tensor": tf.constant,
    "lists": lambda z: z.tolist(),
    "list of rows": list,
    "list of tensors": lambda z: [tf.constant(row) for row in z],
    "bfloat16": lambda z: tf.one_hot(z.argmax(1), 4, dtype=tf.bfloat16),
    "one-hot": lambda z: np.eye(4, dtype=int)[z.argmax(1)],
    "quantised": lambda z: (np.eye(4)[z.argmax(1)] * 200 + 7).astype(np.uint8),
    "indices": lambda z: z.argmax(1),
    "column of indices": lambda z: z.argmax(1).astype(np.uint8)[:, None],
    "tuple of indices": lambda z: tuple(z.argmax(1)),
    "float indices": lambda z: z.argmax(1).astype(np.float32),
    "objects": lambda z: z.argmax(1).astype(object),
    "one named output": lambda z: {"anything": z},
    "scores and features": lambda z: {"features": -z, "logits": z},
    "label and confidence": lambda z: {"scores": softmax(z, axis=1).max(1), "label": z.argmax(1)},
    "a dict a row": lambda z: [{"label": int(row.argmax()), "score": 0.9} for row in z],
    "top-k dicts": lambda z: [[{"label": n, "score": s} for n, s in top(row)] for row in z],
    "top-1 dicts": lambda z: [[{"class_id": n, "confidence": s} for n, s in top(row, 1)] for row in z],
    "top-k pairs": lambda z: [top(row) for row in z],
    "top-k in a field": lambda z: [{"predictions": top(row), "took": 0.1} for row in z],
    "top-k arrays": lambda z: {"classes": np.argsort(z)[:, -3:], "scores": np.sort(z)[:, -3:]},
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("size", [1, 4, 70])
def test_every_form_gives_the_same_labels_at_any_batch_size(form, size):
    labels = in_pieces(open_suspect(lambda x: FORMS[form](logits(x))), size)
    assert labels.dtype == np.int64
    np.testing.assert_array_equal(labels, LABELS)


@pytest.mark.parametrize("form", [np.asarray, list, tf.constant, lambda names: names[:, None]])
def test_names_stay_names(form):
    assert ask(lambda z: form(NAMES[z.argmax(1)])).tolist() == NAMES[LABELS].tolist()


@pytest.mark.parametrize(
    "form",
    [
        lambda pairs: [{"label": name, "score": score} for name, score in pairs],
        lambda pairs: [("n0123", name, np.float32(score)) for name, score in pairs],
        dict,
    ],
    ids=["Hugging Face", "decode_predictions", "TorchServe"],
)
def test_top_k_names(form):
    answers = ask(lambda z: [form([(str(NAMES[n]), score) for n, score in top(row)]) for row in z])
    assert answers.tolist() == NAMES[LABELS].tolist()


@pytest.mark.parametrize(
    "form",
    [
        lambda z: z,
        lambda z: {"logits": -z, "features": z},
        lambda z: np.stack([z - 1, z + 1], axis=1),
        lambda z: np.tile(z[:, None, None], (1, 3, 3, 1)),
        lambda z: np.tile(z[:, :, None, None], (1, 1, 3, 3)),
    ],
    ids=["vectors", "named", "tokens", "maps", "maps with channels first"],
)
def test_embeddings_are_one_vector_an_image(form):
    vectors = open_suspect(lambda x: form(logits(x))).embed(POINTS, UNIT)
    np.testing.assert_allclose(vectors, logits(POINTS), atol=1e-5)


@pytest.mark.parametrize("form", [lambda z: z.argmax(1), lambda z: z[:, :1], lambda z: z[1:]])
def test_what_is_no_embedding_is_an_error(form):
    with pytest.raises(SuspectError, match="a vector or a feature map"):
        open_suspect(lambda x: form(logits(x))).embed(POINTS, UNIT)


@pytest.mark.parametrize("form", [lambda z: z, expit, lambda z: expit(99 * z), lambda z: z > 0])
@given(order=st.permutations(range(len(POINTS))), size=st.integers(1, 70), column=st.booleans())
def test_one_number_is_read_alike_whatever_comes_with_it(form, order, size, column):
    suspect = open_suspect(lambda x: form(logits(x)[:, :1] if column else logits(x)[:, 0]))
    labels = [suspect.ask(POINTS[order[i : i + size]], UNIT) for i in range(0, len(order), size)]
    np.testing.assert_array_equal(np.concatenate(labels), logits(POINTS)[order, 0] > 0)


@pytest.mark.parametrize(
    ("form", "value", "label"),
    [
        (lambda x: x, 0.3, 0),
        (lambda x: 8 * x - 2.1, 0.3, 1),
        (lambda x: np.rint(4 * x), 0.75, 3),
        (lambda x: 7.5 * x - 4.5, 1.0, 1),
    ],
)
def test_a_lone_ambiguous_number_is_settled_by_probes(form, value, label):
    suspect = open_suspect(lambda x: form(x[:, 0]))
    assert suspect.ask(np.full((1, 4), value), UNIT).tolist() == [label]
    assert suspect.queries == 1 + 8


def test_a_reading_that_proves_wrong_is_an_error():
    suspect = open_suspect(lambda x: np.where(x[:, 0] == 0.5, -2.5, 0.3))
    suspect.ask(np.zeros((1, 4)), UNIT)
    with pytest.raises(SuspectError, match=r"read as a probability.*integer labels"):
        suspect.ask(np.full((1, 4), 0.5), UNIT)


BROKEN = {
    "NaN": lambda z: np.where(z > 3, np.nan, z),
    "infinity": lambda z: np.full(len(z), np.inf),
    "null": lambda z: [None] * len(z),
    r"shape \(69, 4\)": lambda z: z[1:],
    r"shape \(4, 70\)": lambda z: z.T,
    r"shape \(70, 1, 4\)": lambda z: z[:, None],
    r"shape \(70, 0\)": lambda z: z[:, :0],
    r"shape \(\)": lambda z: 1,
    "Received: None": lambda z: None,
    "numbers or names": lambda z: z * 1j,
    "regular array": lambda z: [[1.0], [1.0, 2.0]] * 35,
    "mixes text": lambda z: [1, "busy"] * 35,
    "empty name": lambda z: [""] * len(z),
    "rather than a class name": lambda z: [str(row.tolist()) for row in z],
    "a score or a message": lambda z: [f"{value:.5f}" for value in z[:, 0]],
    "best labels": lambda z: np.argsort(-z)[:, :3],
    "Received -1": lambda z: z.argmax(1) - 1,
    "refusal to answer": lambda z: np.sign(z[:, 0]),
    "Name one with `output`": lambda z: (z, -z),
    "no evident class output": lambda z: {"classes": np.argsort(-z), "weights": -np.sort(-z)},
    "none for others": lambda z: [top(row) for row in z[1:]] + [[]],
    "NaN, null": lambda z: [[{"label": "cat", "score": None}]] * len(z),
    "ZeroDivisionError": lambda z: 1 / 0,
}


@pytest.mark.parametrize("cause", BROKEN)
def test_a_broken_answer_is_an_error_that_names_the_cause(cause):
    with pytest.raises(SuspectError, match=cause):
        ask(BROKEN[cause])


def test_output_picks_by_name_or_position():
    np.testing.assert_array_equal(ask(lambda z: (-z, z), output="1"), LABELS)
    np.testing.assert_array_equal(ask(lambda z: {"scores": -z, "head": z}, output="head"), LABELS)
    with pytest.raises(SuspectError, match=r"no output 'tail'.*head"):
        ask(lambda z: {"head": z}, output="tail")


def test_a_suspect_may_not_change_its_form():
    suspect = open_suspect(lambda x: np.ones((len(x), len(x))))
    suspect.ask(POINTS[:3], UNIT)
    with pytest.raises(SuspectError, match=r"3 scores.*then with a float"):
        suspect.ask(POINTS[:1], UNIT)


def test_many_points_go_in_batches_and_are_counted():
    sizes = []
    suspect = open_suspect(lambda x: sizes.append(len(x)) or x)
    assert (suspect.queries, suspect.classes) == (0, None)
    points = np.random.default_rng(0).random((100_000, 3), np.float32)
    np.testing.assert_array_equal(suspect.ask(points, UNIT), points.argmax(axis=1))
    assert (suspect.queries, suspect.classes, max(sizes)) == (100_000, 3, 256)
    assert suspect.ask(points[:0], UNIT).shape == (0,)
    assert open_suspect(suspect) is suspect


@pytest.mark.parametrize(
    "options", [{"input_range": (1, 0)}, {"input_range": 255}, {"input_size": 32}, {"input_size": (0, 3)}]
)
def test_bad_options_are_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        open_suspect(logits, **options)


def test_what_is_no_suspect_is_refused():
    with pytest.raises(InputError, match="Received: ndarray"):
        open_suspect(POINTS)
