import hashlib
import hmac
import io
import json
import os
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from image_samples import picture, saved
from marked_samples import MESSAGE, PHOTO, SECRET, marked_photo, secret_number
from PIL import Image

import detect
import ganmark
import stitchmark
from ganmark.serving import export_marker, hashes
from stitchmark import edits, graph_images
from stitchmark.imagefile import read_pixels
from stitchmark_app.main import dispatch, parse

WITHOUT_US = """
import json, pathlib, sys
sys.modules.update(stitchmark=None, ganmark=None, keras=None, cv2=None)
import tensorflow as tf
model = tf.saved_model.load("serving/1")
for name, message in json.loads(sys.argv[1]).items():
    file = pathlib.Path(name)
    try:
        answer = model.signatures["mark"](
            image_bytes=tf.constant([file.read_bytes()]), message=tf.constant([message], tf.int64)
        )
        file.with_suffix(".out").write_bytes(answer["image_bytes"].numpy()[0])
    except tf.errors.InvalidArgumentError as error:
        file.with_suffix(".error").write_text(error.message)
"""
ROTATED = stitchmark.Secret((*SECRET.keys, *secret_number(2).keys))


def turned(pixels, format, orientation, endian="<"):
    tags = Image.Exif()
    tags.endian, tags[0x0112] = endian, orientation
    return saved(pixels, format, exif=tags)


def cut_out():
    pixels = np.dstack([PHOTO, np.full(PHOTO.shape[:2], 255, np.uint8)])
    pixels[:60, :, 3], pixels[60:90, :, 3] = 0, 128
    return pixels


GOOD = {
    "photo": (saved(PHOTO, "PNG"), MESSAGE),
    "turned": (turned(edits.resize(PHOTO, 700, 1100), "JPEG", 6), 0),
    "cut-out": (saved(cut_out(), "PNG"), 2**32 - 1),
    "small-grey": (saved(edits.resize(PHOTO, 150, 131)[..., 1].copy(), "PNG"), -1),
    "panorama": (saved(np.tile(PHOTO[:120], (1, 5, 1)), "PNG"), 7),
}
BAD = {
    "tiny": (saved(picture(), "PNG"), 1, "too small"),
    "text": (b"no image", 1, "JPEG or PNG"),
    "negative": (GOOD["photo"][0], -2, "A message is"),
    "invisible": (saved(np.zeros((200, 200, 4), np.uint8), "PNG"), 1, "cannot be read back"),
    "bomb": (GOOD["photo"][0][:16] + bytes([0, 1, 0, 0] * 2) + GOOD["photo"][0][24:], 1, "64 megapixels"),
}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("marker")
    ROTATED.save(folder / "secret")
    command = ["export", "marker", "--secret", folder / "secret", "--out", folder / "serving", "--no-refine"]
    assert dispatch(parse(["stitchmark", *map(str, command)])) == 0
    blank = saved(np.full((240, 240), 200, np.uint8), "PNG")
    requests = GOOD | BAD | {"marked": (saved(marked_photo(), "PNG"), 5), "blank": (blank, 9)}
    for name, (content, *_) in requests.items():
        (folder / name).write_bytes(content)
    messages = json.dumps({name: request[1] for name, request in requests.items()})
    # TensorFlow rewrites and schedules the graph differently there.
    one_thread = os.environ | {"TF_NUM_INTEROP_THREADS": "1"}
    run = subprocess.run(
        [sys.executable, "-c", WITHOUT_US, messages],
        cwd=folder,
        env=one_thread,
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stderr
    return folder


@pytest.mark.parametrize("name", GOOD)
def test_the_graph_marks_as_python_does(served, name):
    original, message = read_pixels(GOOD[name][0]), None if GOOD[name][1] < 0 else GOOD[name][1]
    marked = read_pixels(served / f"{name}.out")
    difference = np.abs(marked.astype(int) - ganmark.mark(original, ROTATED, message, refine=False))
    assert difference.max() <= 1 and difference.mean() < 0.01 * np.abs(marked.astype(int) - original).mean()
    finding = detect.find_mark(marked, ROTATED)
    assert finding and (finding.message, finding.key) == (message, ROTATED.current.fingerprint)


def test_a_blank_image_is_marked_too(served):
    assert detect.find_mark(read_pixels(served / "blank.out"), ROTATED).message == 9


@pytest.mark.parametrize(
    ("name", "cause"), [*((n, bad[2]) for n, bad in BAD.items()), ("marked", "already has")]
)
def test_a_request_that_cannot_be_met_is_an_error(served, name, cause):
    assert cause in (served / f"{name}.error").read_text()


def test_the_export_is_private_and_says_so(served):
    folder = served / "serving" / "1"
    assert not any(path.stat().st_mode & 0o077 for path in (folder, *folder.rglob("*")))
    assert "holds a stitchmark secret" in (folder / "SECRET.txt").read_text()


def test_the_refined_graph_misleads_as_python_does_in_a_batch(tmp_path):
    model = tf.saved_model.load(export_marker(SECRET, tmp_path))
    files, messages = (
        tf.constant([GOOD["photo"][0], GOOD["small-grey"][0]]),
        tf.constant([MESSAGE, -1], tf.int64),
    )
    answer = model.signatures["serving_default"](image_bytes=files, message=messages)
    marked, grey = (np.asarray(Image.open(io.BytesIO(file))) for file in answer["image_bytes"].numpy())
    expected, finding = marked_photo(refine=True), detect.find_mark(marked, SECRET)
    assert finding.message == MESSAGE and grey.ndim == 2 and detect.find_mark(grey, SECRET)
    assert float(answer["score"][0]) == pytest.approx(finding.score, rel=0.01)
    assert stitchmark.psnr(PHOTO, marked) == pytest.approx(stitchmark.psnr(PHOTO, expected), abs=0.2)
    shifts = [ganmark.probability_shift(PHOTO, image) for image in (marked, expected, marked_photo())]
    assert shifts[0] == pytest.approx(shifts[1], abs=0.2) and shifts[0] > 2 * shifts[2]


@settings(max_examples=8)
@given(st.binary(max_size=64), st.lists(st.binary(max_size=55), min_size=1, max_size=3), st.integers(1, 300))
def test_the_hashes_are_those_of_the_standard_library(key, texts, length):
    digests = hashes.hmac_sha256(key, tf.constant(texts))
    expected = [hmac.digest(key, text, "sha256") for text in texts]
    assert [bytes(row.tolist()) for row in digests.numpy()] == expected
    streams = hashes.shake256(digests, length).numpy()
    assert [row.tobytes() for row in streams] == [hashlib.shake_256(seed).digest(length) for seed in expected]


def test_files_are_turned_upright_as_in_python():
    decode = tf.function(graph_images.decode, [tf.TensorSpec((), tf.string)])
    for orientation in range(10):
        for format, endian in [("JPEG", "<"), ("JPEG", ">"), ("PNG", ">")]:
            content = turned(picture(), format, orientation, endian)
            assert np.array_equal(decode(content), read_pixels(content)), (orientation, format)
