import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stitchmark import edits

IMAGE = np.random.default_rng(0).integers(0, 256, (60, 90, 3), np.uint8)
ALL = edits.COMMON | edits.PUBLISHED


def test_the_common_edits_are_the_fifteen_that_peers_were_measured_on():
    assert len(edits.COMMON) == 15
    assert len(ALL) == 15 + len(edits.PUBLISHED)


@pytest.mark.parametrize("name", ALL)
def test_edits_are_pure_and_repeatable(name):
    for original in (IMAGE, IMAGE[..., 0]):
        image = original.copy()
        edited = ALL[name](image)
        assert (edited.dtype, edited.shape[2:]) == (np.uint8, image.shape[2:])
        assert np.array_equal(image, original)
        assert not np.shares_memory(edited, image)
        assert np.array_equal(edited, ALL[name](image))
    assert np.array_equal(ALL[name](IMAGE), IMAGE) == (name == "none")


@given(st.integers(200, 700), st.integers(200, 700), st.floats(0.1, 0.8))
def test_crops_keep_their_area_off_centre_and_off_grid(height, width, area):
    kept = edits.crop(np.dstack(np.mgrid[:height, :width]), area)
    top, left = kept[0, 0]
    assert kept[..., 0].size == pytest.approx(area * height * width, rel=0.02)
    assert top % 2 == left % 2 == 1
    assert top < (height - kept.shape[0]) / 2


def test_geometry_agrees_with_numpy():
    assert np.array_equal(edits.rotate(IMAGE, 90), np.rot90(IMAGE))
    assert np.array_equal(edits.shift(IMAGE, 3, 2)[2:, 3:], IMAGE[:-2, :-3])
    assert edits.resize(IMAGE, 20, 10).shape == (10, 20, 3)
    assert edits.fit(IMAGE, 30).shape == (20, 30, 3)


def test_noise_is_in_grey_levels():
    assert edits.noise(np.full((200, 200), 128, np.uint8), 10).std() == pytest.approx(10, rel=0.02)


def test_a_screenshot_is_mostly_page():
    page = edits.screenshot(np.full((200, 300, 3), (255, 0, 0), np.uint8), 0.5)
    shown = (page == (255, 0, 0)).all(axis=2)
    assert shown.sum() == 100 * 150
    assert shown.mean() < 0.5
