import subprocess
import sys

import numpy as np
import pytest
from marked_samples import MESSAGE, PHOTO, SECRET, marked_photo, secret_number
from places import FIXTURES

import detect
import stitchmark
from ganmark import grid
from ganmark.keyed import mark_key
from stitchmark import edits

EDITS = edits.COMMON | edits.PUBLISHED
SMALL = edits.fit(PHOTO, 200)


@pytest.mark.parametrize("edit", EDITS)
def test_the_mark_is_found_after_an_edit(edit):
    finding = detect.find_mark(EDITS[edit](marked_photo()), SECRET)
    assert finding and finding.p_value < 1e-6 and finding.message in (MESSAGE, None)
    assert finding.message == MESSAGE or edit in ("jpeg 30", "noise 10")


@pytest.mark.parametrize("quarters", range(4))
def test_a_mirrored_turned_and_stretched_crop_is_found(quarters):
    copy = np.rot90(edits.mirror(edits.stretch(edits.crop(marked_photo(), 0.7), 1.15, 0.9)), quarters)
    assert detect.find_mark(copy, SECRET).message == MESSAGE


def test_unmarked_images_and_other_secrets_are_not_found():
    for image, secret in [
        (PHOTO, SECRET),
        (marked_photo(), secret_number(2)),
        (np.full((300, 300), 255, "u1"), SECRET),
    ]:
        finding = detect.find_mark(image, secret)
        assert not finding and not finding.too_small and finding.message is None and finding.p_value > 1e-3


@pytest.mark.parametrize("shape", [(1, 1), (20, 3000), (32, 32), (40, 900, 3), (150, 100, 4)])
def test_too_small_to_tell_differs_from_not_found(shape):
    finding = detect.find_mark(np.random.default_rng(0).integers(0, 256, shape, np.uint8), SECRET)
    assert not finding and finding.too_small


def test_old_marks_are_found_after_rotation_and_each_key_is_paid_for():
    rotated = stitchmark.Secret((*SECRET.keys, secret_number(2).current))
    copy = edits.fit(edits.noise(marked_photo(), 10), 400)
    alone, among = (detect.find_mark(copy, secret) for secret in (SECRET, rotated))
    assert among.key == SECRET.current.fingerprint and among.p_value / alone.p_value == pytest.approx(2)


def test_the_public_and_sync_layers_neither_forge_nor_carry_the_verdict():
    key, shape = mark_key(SECRET.current), grid.grid_shape(PHOTO.shape[:2])
    waves = grid.resampled(grid.cut(key.public_plane + key.sync_plane, shape), PHOTO.shape[:2])
    forged = np.clip(PHOTO + 2 * waves[..., None], 0, 255).round().astype(np.uint8)
    assert not detect.find_mark(forged, SECRET)
    drowned = np.clip(marked_photo() + 2 * np.roll(waves, 77)[..., None], 0, 255).round().astype(np.uint8)
    assert detect.find_mark(drowned, SECRET).message == MESSAGE


def test_averaged_copies_never_give_a_third_message():
    for other in (MESSAGE ^ 1, 0x12345678, MESSAGE ^ 0x10001):
        average = ((marked_photo().astype(int) + marked_photo(other) + 1) // 2).astype(np.uint8)
        finding = detect.find_mark(average, SECRET)
        assert finding and finding.message in (MESSAGE, other, None)


def test_an_image_of_the_first_format_is_found_without_tensorflow():
    script = f"""
import sys, detect, stitchmark
from stitchmark.imagefile import read_pixels
secret = stitchmark.Secret.load({str(FIXTURES / "secret-v1.json")!r})
image = read_pixels({str(FIXTURES / "marked-v1.jpg")!r})
assert [detect.find_mark(copy, secret).message for copy in (image, image[31:, 50:])] == [20270102] * 2
assert "tensorflow" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
