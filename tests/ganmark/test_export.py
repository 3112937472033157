import json
import os
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from image_samples import picture, saved
from marked_samples import MESSAGE, PHOTO, SECRET, marked_photo, secret_number
from PIL import Image

import detect
import ganmark
import stitchmark
from ganmark import export
from ganmark.classifier import classifier_of
from ganmark.keyed import mark_key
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
    "cut-out": (saved(cut_out(), "PNG"), 2**63 - 1),
    "small-grey": (saved(edits.resize(PHOTO, 260, 201)[..., 1].copy(), "PNG"), -1),
    "panorama": (saved(np.tile(PHOTO[:120], (1, 5, 1)), "PNG"), 7),
}
BAD = {
    "tiny": (saved(picture(), "PNG"), 1, "too small"),
    "text": (b"no image", 1, "JPEG or PNG"),
    "negative": (GOOD["photo"][0], -2, "A message is"),
    "invisible": (saved(np.zeros((200, 200, 4), np.uint8), "PNG"), 1, "cannot be read back"),
    "blank": (saved(np.full((120, 120), 200, np.uint8), "PNG"), 9, "cannot be read back"),
    "bomb": (GOOD["photo"][0][:16] + bytes([0, 1, 0, 0] * 2) + GOOD["photo"][0][24:], 1, "64 megapixels"),
}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("marker")
    ROTATED.save(folder / "secret")
    command = ["export", "marker", "--secret", folder / "secret", "--out", folder / "serving", "--no-refine"]
    assert dispatch(parse(["stitchmark", *map(str, command)])) == 0
    requests = GOOD | BAD | {"marked": (saved(marked_photo(), "PNG"), 5)}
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
def test_the_graph_marks_as_python_does(served, name, monkeypatch):
    # A graph has no WebP, so JPEG stands in for the upload that decides the strength.
    monkeypatch.setattr(edits, "webp", lambda pixels, _: edits.jpeg(pixels, export._UPLOAD_QUALITY))
    original, message = read_pixels(GOOD[name][0]), None if GOOD[name][1] < 0 else GOOD[name][1]
    marked = read_pixels(served / f"{name}.out")
    difference = np.abs(marked.astype(int) - ganmark.mark(original, ROTATED, message, refine=False))
    assert difference.mean() < 0.01 * np.abs(marked.astype(int) - original).mean()
    # A sample halfway between two lattice points may go to either.
    assert np.mean(difference > 1) < 5e-4
    finding = detect.find_mark(marked, ROTATED)
    assert finding and (finding.message, finding.key) == (message, ROTATED.current.fingerprint)


@pytest.mark.parametrize(
    ("name", "cause"), [*((n, bad[2]) for n, bad in BAD.items()), ("marked", "already has")]
)
def test_a_request_that_cannot_be_met_is_an_error(served, name, cause):
    assert cause in (served / f"{name}.error").read_text()


def test_the_export_is_private_and_says_so(served):
    folder = served / "serving" / "1"
    assert not any(path.stat().st_mode & 0o077 for path in (folder, *folder.rglob("*")))
    assert "holds a stitchmark secret" in (folder / "SECRET.txt").read_text()


def test_the_graphs_refinement_misleads_as_pythons_does():
    # Step by step, since tracing a second graph would double the time of these tests.
    marker = export._Marker([mark_key(SECRET.current)], classifier_of(None))
    content, _, weak = marker.marked_file(tf.constant(GOOD["photo"][0]), tf.constant(MESSAGE, tf.int64))
    marked, expected = read_pixels(content.numpy()), marked_photo(refine=True)
    assert not weak and detect.find_mark(marked, SECRET).message == MESSAGE
    assert stitchmark.psnr(PHOTO, marked) == pytest.approx(stitchmark.psnr(PHOTO, expected), abs=0.2)
    assert ganmark.probability_shift(PHOTO, marked) > 1.75


def test_files_are_turned_upright_as_in_python():
    decode = tf.function(graph_images.decode, [tf.TensorSpec((), tf.string)])
    for orientation in range(10):
        for format, endian in [("JPEG", "<"), ("JPEG", ">"), ("PNG", ">")]:
            content = turned(picture(), format, orientation, endian)
            assert np.array_equal(decode(content), read_pixels(content)), (orientation, format)
