import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

from stitchmark import edits

IMAGE = np.random.default_rng(0).integers(0, 256, (60, 90, 3), np.uint8)
ALL = edits.COMMON | edits.PUBLISHED


def as_saved(format, quality):
    Image.fromarray(IMAGE).save(file := io.BytesIO(), format, quality=quality)
    return np.array(Image.open(file))


def resized(image, width, height):
    return np.array(Image.fromarray(image).resize((width, height), Image.Resampling.BICUBIC))


GREY = (IMAGE @ [0.299, 0.587, 0.114])[..., None]
# What each name promises, by another route.
EXPECTED = {
    "none": IMAGE,
    **{f"jpeg {quality}": as_saved("JPEG", quality) for quality in (80, 50, 30)},
    "half size": resized(IMAGE, 45, 30),
    "crop 50%": IMAGE[5:47, 17:81],
    "crop 25%": IMAGE[9:39, 29:74],
    "mirror": np.fliplr(IMAGE),
    "turn 90": np.rot90(IMAGE),
    "greyscale": GREY.repeat(3, 2),
    "brightness 1.3": 1.3 * IMAGE,
    "blur 1.5": ndimage.gaussian_filter(IMAGE.astype(float), (1.5, 1.5, 0), mode="mirror"),
    "wider 1.2": resized(IMAGE, 108, 60),
    "narrower 0.75": resized(IMAGE, 68, 60),
    "4:3 to 16:9": resized(IMAGE, 99, 50),
    "enlarge 1.6": resized(IMAGE, 144, 96),
    "contrast 1.5": GREY.mean() + 1.5 * (IMAGE - GREY.mean()),
    "saturation 1.8": GREY + 1.8 * (IMAGE - GREY),
    "gamma 0.7": 255 * (IMAGE / 255) ** 0.7,
    "webp 75": as_saved("WEBP", 75),
}


@pytest.mark.parametrize("name", EXPECTED)
def test_an_edit_does_what_its_name_says(name):
    np.testing.assert_allclose(ALL[name](IMAGE).astype(float), np.clip(EXPECTED[name], 0, 255), atol=1.5)


@pytest.mark.parametrize("degrees", [5, 17, 45, 133, 251])
def test_turns_are_anticlockwise_about_the_centre(degrees):
    dot = np.zeros((201, 201), np.uint8)
    dot[99:102, 179:182] = 255
    angle = np.radians(degrees)
    expected = 100 - 80 * np.sin(angle), 100 + 80 * np.cos(angle)
    assert ndimage.center_of_mass(ALL[f"turn {degrees}"](dot)) == pytest.approx(expected, abs=0.2)


def test_the_chained_edit_crops_then_scales_then_compresses():
    expected = edits.jpeg(resized(IMAGE[1:55, 7:87], 56, 38), 70)
    assert np.array_equal(ALL["crop, scale, jpeg"](IMAGE), expected)


def test_filters_change_what_they_should():
    step = np.repeat(np.uint8([[60, 180]]), 40, 1).repeat(60, 0)
    sharpened = ALL["sharpen"](step)
    assert sharpened.min() < 20 and sharpened.max() > 220 and sharpened[0, 0] == 60
    noisy = edits.noise(step, 8)
    assert (ALL["denoise"](noisy) - step.astype(int)).std() < 3
    red, green, blue = ALL["sepia"](np.full((4, 4, 3), 100, np.uint8))[0, 0]
    assert (red, green, blue) == (135, 120, 94)
    captioned = ALL["caption"](IMAGE)
    assert np.array_equal(captioned[:51], IMAGE[:51]) and np.median(captioned[51:]) == 0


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
    assert np.array_equal(edits.shift(IMAGE, 3, 2)[2:, 3:], IMAGE[:-2, :-3])
    assert edits.resize(IMAGE, 20, 10).shape == (10, 20, 3)
    assert edits.fit(IMAGE, 30).shape == (20, 30, 3)


def test_noise_is_in_grey_levels():
    assert ALL["noise 10"](np.full((200, 200), 128, np.uint8)).std() == pytest.approx(10, rel=0.02)


def test_a_screenshot_is_mostly_page():
    page = edits.screenshot(np.full((200, 300, 3), (255, 0, 0), np.uint8), 0.5)
    shown = (page == (255, 0, 0)).all(axis=2)
    assert shown.sum() == 100 * 150
    assert shown.mean() < 0.5
