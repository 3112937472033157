"""Whatever a server sends, the result is one label a point, or a SuspectError."""

import contextlib
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from frontier.suspects import Suspect, servers
from frontier.suspects.suspect import SuspectOptions
from stitchmark.errors import SuspectError

POINTS = np.zeros((2, 5, 5, 3), np.float32)
WORDS = st.sampled_from(
    ["b64", "label", "scores", "FP32", "INT8", "BYTES", "BOOL", "DT_UINT8", "DT_STRING", "-1"]
)
LEAVES = (
    st.none() | st.booleans() | st.integers(-2, 5) | st.integers() | st.floats() | WORDS | st.text(max_size=4)
)
JSON = st.recursive(
    LEAVES,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=6,
)


def v1(scores):
    def tensor(*sizes):
        return {"dtype": "DT_FLOAT", "tensor_shape": {"dim": [{"size": str(size)} for size in sizes]}}

    signature = {"inputs": {"x": tensor(-1, 5, 5, 3)}, "outputs": {"scores": tensor(-1, scores.shape[1])}}
    metadata = {"metadata": {"signature_def": {"signature_def": {"serving_default": signature}}}}
    return servers.tf_serving_endpoint, metadata, {"predictions": scores.tolist()}


def v2(scores):
    metadata = {"inputs": [{"name": "x", "datatype": "FP32", "shape": [-1, 5, 5, 3]}]}
    output = {"name": "y", "datatype": "FP32", "shape": list(scores.shape), "data": scores.ravel().tolist()}
    return servers.open_inference_endpoint, metadata, {"outputs": [output]}


def ask(make_endpoint, metadata, reply):
    address = SimpleNamespace(model="model", server="server")
    client = SimpleNamespace(
        address=address, get_if_offered=lambda url: metadata, post=lambda *args: (reply, b"")
    )
    endpoint = make_endpoint(client)
    return Suspect(endpoint, SuspectOptions()).ask(POINTS, (0, 1))


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@pytest.mark.parametrize("protocol", [v1, v2])
@given(scores=arrays(np.float32, st.tuples(st.just(2), st.integers(2, 5)), elements=st.integers(-9, 9)))
def test_valid_replies_give_their_argmax(protocol, scores):
    # Whole scores are written without a decimal point, as a JavaScript gateway would.
    np.testing.assert_array_equal(ask(*protocol(scores.astype(int))), scores.argmax(axis=1))


@pytest.mark.parametrize("protocol", [v1, v2])
@pytest.mark.parametrize("part", ["metadata", "reply"])
@settings(max_examples=150)
@given(data=st.data(), width=st.integers(1, 3))
def test_damaged_replies_give_labels_or_an_error(protocol, part, data, width):
    make_endpoint, metadata, reply = protocol(np.eye(2, width) * 0.9)
    for _ in range(data.draw(st.integers(1, 2))):
        candidates = list(places(metadata if part == "metadata" else reply))
        parent, key = candidates[data.draw(st.integers(0, len(candidates) - 1))]
        parent[key] = data.draw(JSON)
    with contextlib.suppress(SuspectError):
        labels = ask(make_endpoint, metadata, reply)
        assert labels.shape == (2,)
        assert labels.dtype.kind == "U" or (labels.dtype == np.int64 and labels.min() >= 0)


@pytest.mark.parametrize("data", [[0.1] * 5, [[0.1, 0.2]] * 3])
def test_data_that_belies_its_shape_is_an_error(data):
    make_endpoint, metadata, reply = v2(np.zeros((2, 3)))
    reply["outputs"][0]["data"] = data
    with pytest.raises(SuspectError, match="declared with shape"):
        ask(make_endpoint, metadata, reply)
