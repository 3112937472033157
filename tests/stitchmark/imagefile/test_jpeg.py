"""JPEG files as phones write them: without an end marker, or larger than Pillow likes."""

import io

import numpy as np
import PIL.Image
import pytest
from image_samples import picture, saved

from stitchmark.errors import InputError
from stitchmark.imagefile import ImageFile, read_pixels

KINDS = {"plain": {}, "progressive": {"progressive": True}, "restarts": {"restart_marker_blocks": 2}}
TAILS = {
    "nothing": b"",
    "a maker's trailer": np.random.default_rng(0).bytes(5000),
    "a picture": saved(picture(), "JPEG"),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("tail", TAILS)
def test_a_jpeg_with_all_its_pixels_needs_no_end_marker(kind, tail):
    whole = saved(picture(), "JPEG", **KINDS[kind])
    file = ImageFile.decode(whole[:-2] + TAILS[tail])
    assert np.array_equal(file.pixels, PIL.Image.open(io.BytesIO(whole)))
    assert file.encode(file.pixels).endswith(b"\xff\xd9")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("padding", [b"", bytes(2000)], ids=["bare", "zeros"])
def test_no_cut_gives_other_pixels(kind, padding):
    whole = saved(picture(32, 48), "JPEG", quality=90, **KINDS[kind])
    accepted = []
    for length in range(3, len(whole) - 2):
        try:
            pixels = read_pixels(whole[:length] + padding)
        except InputError:
            continue
        accepted.append((len(whole) - length, np.array_equal(pixels, read_pixels(whole))))
    assert all(same for _, same in accepted) and len(accepted) <= 1, accepted


def test_200_megapixels_are_read_and_written():
    file = ImageFile.decode(saved(PIL.Image.new("L", (16320, 12240), 120), "JPEG"))
    assert file.pixels.shape == (12240, 16320) and file.pixels[-1, -1] == 120
    assert read_pixels(file.encode(file.pixels))[-1, -1] == 120
