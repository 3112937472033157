import numpy as np
import PIL.Image
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from stitchmark.errors import InputError
from stitchmark.pixels import MAX_PIXELS, Samples, as_array, flatten, like

RGB = np.random.default_rng(0).integers(20, 230, (12, 17, 3), np.uint8)


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (np.zeros((4, 4, 3), np.float32), "float32"),
        (np.zeros((4, 4), np.uint16), "uint16"),
        (np.zeros((3, 9, 9), np.uint8), r"\(3, 9, 9\)"),
        (np.zeros((1, 4, 4, 3), np.uint8), "one image"),
        (np.zeros(4, np.uint8), "shape"),
        (np.zeros((0, 4, 3), np.uint8), "at least one pixel"),
        (np.broadcast_to(np.uint8(0), (MAX_PIXELS // 1000 + 1, 1000)), "megapixels"),
        ("photo.jpg", "read_pixels"),
        (PIL.Image.new("F", (4, 4)), "mode F"),
        (PIL.Image.new("I", (4, 4), 70000), "70000"),
    ],
)
def test_bad_images_are_refused_with_the_cause(image, cause):
    with pytest.raises(InputError, match=cause):
        as_array(image)


@pytest.mark.parametrize(
    ("mode", "returned"),
    [(m, m) for m in ("L", "LA", "RGB", "RGBA", "RGBa", "RGBX", "CMYK", "YCbCr")]
    + [("1", "L"), ("P", "RGB"), ("PA", "RGBA")],
)
def test_a_faint_change_survives_in_every_mode(mode, returned):
    original = PIL.Image.fromarray(RGB).convert("RGBA" if mode == "RGBa" else "RGB").convert(mode)
    original.info["dpi"] = (300, 300)
    changed = as_array(original).copy()
    colours = changed[..., :3] if changed.ndim == 3 else changed
    colours[:] = np.clip(colours.astype(int) - 3, 0, 255)
    result = like(original, changed)
    assert (result.mode, result.size, result.info["dpi"]) == (returned, original.size, (300, 300))
    assert np.abs(as_array(result).astype(int) - changed).max() <= (3 if mode == "YCbCr" else 0)


@pytest.mark.parametrize(("mode", "dtype"), [("I;16", "<u2"), ("I;16B", ">u2"), ("I", "<i4")])
def test_16_bit_grey_is_scaled_and_keeps_its_low_bits(mode, dtype):
    values = np.array([[0, 1000, 32896, 65000]], dtype)
    original = PIL.Image.fromarray(values)
    assert as_array(original).tolist() == [[0, 4, 128, 253]]
    result = like(original, as_array(original) + 1)
    assert result.mode == mode
    assert np.array_equal(result, values + 257)


def test_a_transparent_palette_entry_becomes_alpha():
    original = PIL.Image.fromarray(np.array([[0, 1]], np.uint8))
    original.putpalette([9, 8, 7, 1, 2, 3])
    original.info["transparency"] = 1
    assert as_array(original).tolist() == [[[9, 8, 7, 255], [1, 2, 3, 0]]]
    assert "transparency" not in like(original, as_array(original)).info


def test_like_refuses_another_shape():
    with pytest.raises(InputError, match="shape"):
        like(RGB, RGB[1:])


@given(arrays(np.uint8, (3, 5, 4)), st.integers(0, 255))
def test_flatten_follows_the_compositing_formula(rgba, background):
    alpha = rgba[..., 3:] / 255
    assert np.abs(flatten(rgba, background) - (rgba[..., :3] * alpha + background * (1 - alpha))).max() < 1
    assert np.array_equal(flatten(rgba[..., 0].copy()), rgba[..., [0, 0, 0]])


@given(arrays(np.uint16, (3, 5, 5)), st.sampled_from([1, 3, 4]), st.booleans())
def test_unchanged_pixels_leave_the_samples_alone(values, colours, alpha):
    samples = Samples(values, colours, alpha, top=65535, premultiplied=alpha)
    assert np.array_equal(samples.changed_to(samples.pixels()).values, values)


@given(arrays(np.uint8, (4, 4, 4), elements=st.integers(30, 200)))
def test_cmyk_shows_the_change_and_inks_move_little(inks):
    samples = Samples(inks, colours=4)
    changed = samples.changed_to(samples.pixels() + 4)
    assert np.abs(changed.pixels().astype(int) - samples.pixels() - 4).max() <= 2
    assert np.abs(changed.values.astype(int) - inks).max() <= 12
