import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from small_models import PIXELS, X, Y, fit, trained

import frontier
from frontier.sampling import read_examples
from stitchmark import InputError
from stitchmark.value_range import CONVENTIONS, ValueRange


def taking(low, high):
    return trained(0, keras.layers.Rescaling(1 / (high - low), -low / (high - low)))


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    np.savez(path := tmp_path_factory.mktemp("data") / "data.npz", x_train=PIXELS, y_train=Y)
    return path


@pytest.mark.parametrize("bounds", [(0, 1), (0, 255), (-1, 1), (-0.5, 0.5)])
def test_the_usual_ranges_are_found_from_files_and_from_arrays(bounds, stored):
    for source in (stored, (X, Y), (PIXELS, Y)):
        assert ValueRange.of(*frontier.find_input_range(taking(*bounds), source)) == ValueRange.of(*bounds)


def test_standardised_data_is_found_and_an_unusual_range_is_refused(stored):
    own = ValueRange.standardised(X.mean(), X.std())
    found = frontier.find_input_range(taking(own.low[0], own.high[0]), stored)
    np.testing.assert_allclose(found, own.bounds, atol=0.06)
    for bounds in [(-3, 0.5), (-400, 400)]:
        with pytest.raises(InputError, match="--input-range"):
            frontier.find_input_range(taking(*bounds), stored)


def test_imagenets_range_is_found_and_bgr_is_refused():
    colour = np.concatenate([X, X[:, ::-1], np.zeros_like(X) + 0.3], -1)
    inputs = CONVENTIONS["imagenet"].from_levels(colour * 255)
    model = fit(
        keras.Sequential([keras.Input(inputs.shape[1:]), keras.layers.Flatten(), keras.layers.Dense(10)]),
        inputs,
    )
    assert ValueRange.of(*frontier.find_input_range(model, (colour, Y))) == CONVENTIONS["imagenet"]
    with pytest.raises(InputError, match="BGR"):
        frontier.find_input_range(model, (np.uint8(colour[..., ::-1] * 255), Y))


def test_a_power_spectrogram_is_not_taken_for_a_picture():
    rng = np.random.default_rng(0)
    power = np.exp(rng.normal(size=(300, 12, 9, 1)) * 3).astype(np.float32)
    for values in (power, power / power.max(), np.log(power)):
        examples = read_examples((values, Y[:300]), 300, rng)
        assert not examples.pictures
        np.testing.assert_array_equal(
            np.sort(examples.for_key(examples.inputs()), None), np.sort(values, None)
        )


@given(low=st.floats(-300, 300), width=st.floats(0.5, 600))
def test_codes_survive_any_range(low, width):
    value_range, codes = ValueRange.of(low, low + width), np.arange(256, dtype=np.uint8)
    np.testing.assert_array_equal(value_range.to_codes(value_range.decode(codes)), codes)
