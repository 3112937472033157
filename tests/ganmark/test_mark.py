import io
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from image_samples import saved
from marked_samples import MESSAGE, PHOTO, SECRET, marked_photo
from PIL import Image
from places import FIXTURES

import detect
import ganmark
import stitchmark
from stitchmark import InputError, edits
from stitchmark.imagefile import read_pixels
from stitchmark.pixels import flatten


def test_the_budget_holds_and_refinement_misleads_the_classifier():
    plain, refined = marked_photo(), marked_photo(refine=True)
    assert ganmark.psnr(PHOTO, plain) >= 45 and ganmark.psnr(PHOTO, refined) >= 41
    for crop in (0.875, 0.95, 1.0):
        before, after = (ganmark.probability_shift(PHOTO, copy, crop=crop) for copy in (plain, refined))
        assert before < 0.7 and after > 1.75
    assert ganmark.max_probability_shift(PHOTO, refined) > 3 * ganmark.max_probability_shift(PHOTO, plain)
    assert ganmark.probability_shift(PHOTO, PHOTO) == 0
    assert detect.find_mark(refined, SECRET).message == MESSAGE


def test_a_users_own_classifier():
    keras.utils.set_random_seed(0)
    layers = [keras.layers.Flatten(), keras.layers.Dense(5, "softmax")]
    classifier = keras.Sequential([keras.Input((64, 64, 3)), *layers])
    refined = ganmark.mark(PHOTO, SECRET, classifier=classifier)
    shifts = [ganmark.probability_shift(PHOTO, copy, classifier) for copy in (marked_photo(), refined)]
    assert shifts[1] > 5 * shifts[0]


@settings(max_examples=8)
@given(
    width=st.integers(150, 900),
    height=st.integers(150, 700),
    mode=st.sampled_from(["L", "RGB", "RGBA"]),
    message=st.none() | st.integers(0, 2**64 - 1),
    pil=st.booleans(),
    refine=st.booleans(),
)
def test_any_size_kind_and_message_comes_back(width, height, mode, message, pil, refine):
    image = Image.fromarray(PHOTO).resize((width, height)).convert(mode)
    original = image if pil else np.array(image)
    marked = ganmark.mark(original, SECRET, message, refine)
    assert isinstance(marked, Image.Image) == pil and np.shape(marked) == np.shape(original)
    np.testing.assert_array_equal(original, image)
    finding = detect.find_mark(marked, SECRET)
    assert finding and finding.message == message


@pytest.mark.filterwarnings("error::ganmark.WeakMarkWarning")
@pytest.mark.parametrize("side", [256, 320, 600])
def test_a_message_that_gives_no_warning_outlasts_an_upload(side):
    marked = ganmark.mark(edits.resize(PHOTO, side, side), SECRET, 42, refine=False)
    assert detect.find_mark(edits.webp(marked, 75), SECRET).message == 42


def test_transparency_is_kept_and_the_mark_survives_flattening():
    alpha = np.zeros(PHOTO.shape[:2], np.uint8)
    alpha[40:360, 100:500] = 255
    original = np.dstack([PHOTO, alpha])
    marked = ganmark.mark(original, SECRET, MESSAGE)
    np.testing.assert_array_equal(marked[..., 3], alpha)
    np.testing.assert_array_equal(marked[alpha == 0], original[alpha == 0])
    assert [detect.find_mark(flatten(marked, page), SECRET).message for page in (0, 255)] == [MESSAGE] * 2


def test_a_marked_image_is_not_marked_again():
    np.testing.assert_array_equal(ganmark.mark(marked_photo(), SECRET, MESSAGE), marked_photo())
    for copy, message in [
        (marked_photo(), 7),
        (marked_photo(), None),
        (edits.rescale(marked_photo(), 0.5), 7),
        (edits.crop(marked_photo(), 0.5), 7),
        (edits.mirror(edits.crop(marked_photo(), 0.7)), 7),
        (edits.rotate(marked_photo(), 90), 7),
    ]:
        with pytest.raises(ganmark.AlreadyMarkedError, match=str(MESSAGE)):
            ganmark.mark(copy, SECRET, message)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((PHOTO[:20], SECRET), "too small"),
        ((np.zeros((300, 300, 4), np.uint8), SECRET), "transparent"),
        ((np.full((300, 300), 255, np.uint8), SECRET), "blank"),
        ((PHOTO / 255, SECRET), "uint8"),
        ((PHOTO, "secret.json"), "Secret.load"),
        ((PHOTO, SECRET, 2**64), "64 bits"),
    ],
)
def test_bad_arguments_name_their_fault(arguments, cause):
    with pytest.raises(InputError, match=cause):
        ganmark.mark(*arguments)


def test_files_are_marked_from_many_threads_and_read_back():
    files = [
        saved(PHOTO, "PNG"),
        saved(PHOTO, "WEBP"),
        saved(PHOTO, "JPEG"),
        saved(PHOTO, "JPEG", quality=30),
    ]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda job: ganmark.mark_file(job[1], SECRET, job[0]), enumerate(files)))
    for message, (content, result) in enumerate(zip(files, results, strict=True)):
        assert Image.open(io.BytesIO(result.content)).format == Image.open(io.BytesIO(content)).format
        assert detect.find_mark(read_pixels(result.content), SECRET).message == message
    assert ganmark.mark_file(results[2].content, SECRET, 2).content == results[2].content


def test_every_ordinary_file_is_marked_or_refused_with_its_cause(shared_data):
    marked, blank = 0, []
    for path in sorted((shared_data / "formats").glob("*/*")):
        if path.stat().st_size > 500_000:
            continue
        try:
            result = ganmark.mark_file(path.read_bytes(), SECRET, refine=False)
        except InputError as error:
            assert any(cause in str(error) for cause in ("too small", "animat", "blank", "GIF")), path
            if "blank" in str(error):
                blank.append(read_pixels(path))
        else:
            assert detect.find_mark(read_pixels(result.content), SECRET), path
            marked += 1
    assert marked + len(blank) >= 20
    # Plain colour and gradients, which have no shapes to bind a mark to.
    assert all(ganmark.psnr(pixels, edits.blur(pixels, 2)) > 45 for pixels in blank)


@pytest.mark.parametrize(("version", "message"), [(1, 20270102), (2, 0xFEEDFACECAFEF00D)])
def test_stored_marks_of_each_version_are_found_and_not_marked_again(version, message):
    secret = stitchmark.Secret.load(FIXTURES / "secret-v1.json")
    stored = read_pixels(FIXTURES / f"marked-v{version}.jpg")
    finding = detect.find_mark(stored, secret)
    assert (finding.message, finding.marks[0].version, finding.bound) == (message, version, version > 1)
    with pytest.raises(ganmark.AlreadyMarkedError, match=str(message)):
        ganmark.mark(stored, secret, 1, refine=False)


def test_a_part_of_a_very_long_picture_carries_the_mark():
    strip = np.vstack([edits.resize(np.roll(PHOTO, 70 * turn, 1), 800, 800) for turn in range(8)])
    marked = ganmark.mark(strip, SECRET, MESSAGE, refine=False)
    assert ganmark.psnr(strip, marked) >= 45 and detect.find_mark(marked[2500:3780], SECRET)


def test_the_command_without_refinement_opts_out_and_loads_no_tensorflow(tmp_path):
    SECRET.save(tmp_path / "secret")
    (tmp_path / "photo.jpg").write_bytes(saved(PHOTO, "JPEG"))
    # A module that cannot be imported, in workers too.
    (tmp_path / "tensorflow.py").write_text("raise SystemExit('TensorFlow was imported')")
    line = "mark photo.jpg --secret secret --out marked --no-refine --opt-out --message 0xFFFFFFFFFFFFFFFF"
    script = "from stitchmark_app.main import main; main()"
    run = subprocess.run([sys.executable, "-c", script, *line.split()], cwd=tmp_path, capture_output=True)
    assert run.returncode == 0, run.stderr
    content = (tmp_path / "marked" / "photo.jpg").read_bytes()
    assert b"DMI-PROHIBITED-AIMLTRAINING" in content
    assert detect.find_mark(read_pixels(content), SECRET).message == 2**64 - 1
