import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from suspect_models import POINTS, UNIT

from frontier.suspects import Suspect, open_suspect
from frontier.suspects.endpoint import Endpoint, InputSpec
from frontier.suspects.suspect import SuspectOptions
from stitchmark.errors import InputError, SuspectError

PIXELS = np.rint(POINTS * 255).astype(np.uint8)
MEAN, STD = np.array([0.49, 0.46, 0.41]), np.array([0.23, 0.22, 0.26])
STANDARD = (-MEAN / STD, (1 - MEAN) / STD)


def received(points=POINTS, value_range=UNIT, spec=None, **options):
    """What a suspect is sent."""
    batches = []

    def record(batch):
        batches.append(batch)
        return np.zeros(len(batch), int)

    if spec:
        suspect = Suspect(Endpoint("", record, spec), SuspectOptions(**options))
    else:
        suspect = open_suspect(record, **options)
    assert len(suspect.ask(points, value_range)) == len(points)
    return np.concatenate(batches)


def test_points_pass_unchanged_but_as_a_copy():
    points = POINTS + np.float32(1e-4)
    np.testing.assert_array_equal(received(points), points)
    kept = points.copy()
    open_suspect(lambda x: x.fill(0) or [0] * len(x)).ask(points, UNIT)
    np.testing.assert_array_equal(points, kept)


@given(low=st.floats(-300, 300), width=st.floats(20, 1000))
def test_any_range_maps_onto_whole_pixels(low, width):
    sent = received(low + POINTS.astype(float) * width, (low, low + width), input_range=(0, 255))
    np.testing.assert_array_equal(sent, PIXELS)


def test_standardised_ranges_map_both_ways():
    standard = (POINTS - MEAN) / STD
    np.testing.assert_allclose(received(input_range=STANDARD), standard, atol=1e-5)
    np.testing.assert_allclose(received(standard, STANDARD, input_range=UNIT), POINTS, atol=1e-6)
    first = received(standard, STANDARD, InputSpec((None, 3, 6, 8)))
    np.testing.assert_allclose(first, standard.transpose(0, 3, 1, 2), atol=1e-5)
    np.testing.assert_array_equal(received(first, STANDARD, InputSpec((None, 6, 8, 3), "uint8")), PIXELS)
    with pytest.raises(SuspectError, match="input_range"):
        received(standard, STANDARD, InputSpec((None, 6, 8, 1)))
    with pytest.raises(InputError, match="one a channel"):
        received(input_range=([0, 0], [1, 1]))


@pytest.mark.parametrize("shape", [(None,), (None, 1), None])
@pytest.mark.parametrize("channels", [slice(None), 0])
def test_encoded_images_are_lossless(shape, channels):
    files = received(POINTS[..., channels], spec=InputSpec(shape, "string"))
    assert files.ndim == len(shape or "1")
    decoded = [np.asarray(Image.open(io.BytesIO(file))) for file in files.flat]
    np.testing.assert_array_equal(decoded, PIXELS[..., channels])


def test_channels_are_adapted():
    grey = np.array([np.asarray(Image.fromarray(image).convert("L")) for image in PIXELS]) / 255
    np.testing.assert_allclose(received(spec=InputSpec((None, 6, 8))), grey, atol=0.003)
    np.testing.assert_allclose(received(grey, spec=InputSpec((None, 6, 8, 1)))[..., 0], grey, atol=1e-6)
    rgb = received(grey, spec=InputSpec((None, None, None, 3)))
    np.testing.assert_allclose(rgb, np.stack([grey] * 3, axis=-1), atol=1e-6)


@pytest.mark.parametrize("size", [(12, 20), (3, 5)])
def test_resizing_agrees_with_pillow(size):
    grey = POINTS[..., 0]
    expected = [np.asarray(Image.fromarray(g).resize(size[::-1], Image.Resampling.BILINEAR)) for g in grey]
    np.testing.assert_allclose(received(grey, input_size=size), expected, atol=1e-4)
    np.testing.assert_allclose(received(spec=InputSpec((None, 3, *size)))[:, 0], expected, atol=1e-4)


def test_flat_vectors_and_images_convert():
    flat = POINTS.reshape(len(POINTS), -1)
    np.testing.assert_allclose(received(spec=InputSpec((None, 144))), flat, atol=1e-6)
    np.testing.assert_allclose(received(flat, spec=InputSpec((None, 6, 8, 3))), POINTS, atol=1e-6)
    np.testing.assert_allclose(received(flat, input_range=(-1, 1)), 2 * flat - 1, atol=1e-6)


def test_the_range_applies_before_the_channels_are_reversed():
    standard = (POINTS - MEAN) / STD
    np.testing.assert_allclose(
        received(input_range=STANDARD, channel_order="bgr"), standard[..., ::-1], atol=1e-5
    )
    first = received(spec=InputSpec((None, 3, 6, 8), "uint8"), channel_order="bgr")
    np.testing.assert_array_equal(first, PIXELS.transpose(0, 3, 1, 2)[:, ::-1])
    with pytest.raises(InputError, match="Only colour images"):
        received(POINTS[..., :1], channel_order="bgr")


@pytest.mark.parametrize(
    ("spec", "channels", "options", "count"),
    [
        (InputSpec(), 3, {}, 12),
        (InputSpec(), 1, {}, 4),
        (InputSpec((None, 6, 8, 1)), 3, {}, 4),
        (InputSpec(), 3, {"channel_order": "bgr"}, 6),
        (InputSpec(None, "uint8"), 3, {}, 2),
        (InputSpec((None,), "string"), 1, {}, 1),
    ],
)
def test_only_conventions_that_send_other_values_are_open(spec, channels, options, count):
    suspect = Suspect(Endpoint("", len, spec), SuspectOptions(**options))
    conventions = suspect.conventions((6, 8, channels), UNIT)
    assert (len(conventions), conventions[0], suspect.queries) == (count, suspect.convention, 0)


def test_a_fixed_batch_is_padded():
    sent = received(spec=InputSpec((32, 6, 8, 3)))
    assert len(sent) == 96
    np.testing.assert_array_equal(sent[:70], POINTS)


@pytest.mark.parametrize(
    ("spec", "options", "cause"),
    [
        (InputSpec((None, 100)), {}, "cannot be made to fit"),
        (InputSpec((None, 6, 8, 7)), {}, "cannot be made to fit"),
        (InputSpec((6, 8, 3)), {}, "cannot be made to fit"),
        (InputSpec((), "string"), {}, "batch axis"),
        (InputSpec((None, 6, 8, 3), "bool"), {}, "numbers or encoded images"),
        (InputSpec((None, 6, 8, 3)), {"input_size": (9, 9)}, "Leave input_size out"),
        (InputSpec((None, 10**6, 10**6, 3)), {}, "at most 4096"),
        (InputSpec((10**9, 6, 8, 3)), {}, "at most 2"),
    ],
)
def test_an_input_that_cannot_be_fed_is_an_error(spec, options, cause):
    with pytest.raises(SuspectError, match=cause):
        received(spec=spec, **options)
