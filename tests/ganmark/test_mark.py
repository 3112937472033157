import io
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from marked_samples import MESSAGE, PHOTO, SECRET, marked_photo
from PIL import Image, ImageDraw

import detect
import ganmark
from ganmark import channel, read
from stitchmark import InputError, edits
from stitchmark.imagefile import read_pixels
from stitchmark.pixels import flatten


def encoded(pixels, format, **options):
    Image.fromarray(pixels).save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def test_the_budget_holds_and_refinement_misleads_the_classifier():
    plain, refined = marked_photo(), marked_photo(refine=True)
    assert ganmark.psnr(PHOTO, plain) >= 45 and ganmark.psnr(PHOTO, refined) >= 41
    assert ganmark.probability_shift(PHOTO, plain) < 0.7 and ganmark.probability_shift(PHOTO, refined) > 1.6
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


@settings(max_examples=12)
@given(
    width=st.integers(150, 900),
    height=st.integers(150, 700),
    mode=st.sampled_from(["L", "RGB", "RGBA"]),
    message=st.none() | st.integers(0, 2**32 - 1),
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


def line_art():
    page = Image.new("L", (700, 520), 255)
    for step in range(8):
        ImageDraw.Draw(page).ellipse(
            (40 + 50 * step, 60, 300 + 45 * step, 200 + 35 * step), outline=0, width=3
        )
    return np.array(page)


@pytest.mark.parametrize(
    "image", [np.full((520, 700, 3), level, np.uint8) for level in (0, 140, 255)] + [line_art()]
)
def test_flat_pictures_are_marked_faintly(image):
    marked = ganmark.mark(image, SECRET, MESSAGE)
    assert np.mean(np.abs(marked.astype(int) - image) > 2) < 0.03 and ganmark.psnr(image, marked) > 45
    assert detect.find_mark(edits.crop(marked, 0.7), SECRET).message == MESSAGE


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
    ]:
        with pytest.raises(ganmark.AlreadyMarkedError, match=str(MESSAGE)):
            ganmark.mark(copy, SECRET, message)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((PHOTO[:20], SECRET), "too small"),
        ((np.zeros((300, 300, 4), np.uint8), SECRET), "transparent"),
        ((PHOTO / 255, SECRET), "uint8"),
        ((PHOTO, "secret.json"), "Secret.load"),
        ((PHOTO, SECRET, 2**32), "32 bits"),
    ],
)
def test_bad_arguments_name_their_fault(arguments, cause):
    with pytest.raises(InputError, match=cause):
        ganmark.mark(*arguments)


def test_files_are_marked_from_many_threads_and_read_back():
    sky = np.linspace(90, 200, 400).astype(np.uint8)[:, None, None] + np.zeros((1, 600, 3), np.uint8)
    files = [
        encoded(PHOTO, "PNG"),
        encoded(PHOTO, "WEBP"),
        encoded(PHOTO, "JPEG"),
        encoded(sky, "JPEG", quality=40),
    ]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda job: ganmark.mark_file(job[1], SECRET, job[0]), enumerate(files)))
    for message, (content, result) in enumerate(zip(files, results, strict=True)):
        assert Image.open(io.BytesIO(result.content)).format == Image.open(io.BytesIO(content)).format
        assert detect.find_mark(read_pixels(result.content), SECRET).message == message
    assert ganmark.mark_file(results[2].content, SECRET, 2).content == results[2].content


def test_every_ordinary_file_is_marked_or_refused_with_its_cause(shared_data):
    marked = 0
    for path in sorted((shared_data / "formats").glob("*/*")):
        if path.stat().st_size > 500_000:
            continue
        try:
            result = ganmark.mark_file(path.read_bytes(), SECRET, refine=False)
        except InputError as error:
            assert any(cause in str(error) for cause in ("too small", "animat")), path
        else:
            assert detect.find_mark(read_pixels(result.content), SECRET), path
            marked += 1
    assert marked >= 20


def test_training_scores_pictures_as_the_reader_does():
    luma, noise = (
        PHOTO[:64, :64, 1].astype("f4"),
        np.random.default_rng(0).choice(np.float32([-1, 1]), (64, 64)),
    )
    residual = read.residual(luma + noise)
    expected = np.sum(residual * noise) / np.linalg.norm(residual)
    found = channel.score((luma + noise)[None, ..., None], noise[None, ..., None])
    assert float(found[0]) == pytest.approx(expected, rel=0.01)


def test_training_resumes_and_its_generator_marks(tmp_path):
    class Stop(keras.callbacks.Callback):
        def on_epoch_begin(self, epoch, logs=None):
            if epoch == 1:
                raise KeyboardInterrupt

    pictures = np.stack([PHOTO[top : top + 96, 200:296] for top in range(0, 300, 50)])
    settings = ganmark.TrainingSettings(image_size=32, epochs=3, batch_size=3)
    options = {"checkpoint_dir": tmp_path / "checkpoint", "verbose": 0}
    with pytest.raises(KeyboardInterrupt):
        ganmark.train_generator(pictures, settings, callbacks=[Stop()], **options)
    history = keras.callbacks.History()
    generator = ganmark.train_generator(pictures, settings, callbacks=[history], **options)
    assert history.epoch == [1, 2]
    assert not np.allclose(generator.bands, ganmark.Generator().bands)
    generator.write(tmp_path / "own.npz")
    marked = ganmark.mark(
        PHOTO, SECRET, 5, refine=False, generator=ganmark.Generator.read(tmp_path / "own.npz")
    )
    assert detect.find_mark(marked, SECRET).message == 5
