import json
import subprocess
import sys

import keras
import numpy as np
import pytest
import suspect_models as models
import tensorflow as tf
from image_samples import picture, saved
from places import FIXTURES
from suspect_models import POINTS, SHAPE

import stitchmark
from stitchmark.errors import InputError
from stitchmark.export import export_classifier, write_versioned
from stitchmark_app.main import dispatch, parse

WITHOUT_US = """
import json, sys
sys.modules.update(stitchmark=None, frontier=None, keras=None)
import tensorflow as tf
model = tf.saved_model.load(sys.argv[1])
outputs = model.signatures["serving_default"](images=tf.constant(json.load(sys.stdin)))
print(json.dumps({name: tensor.numpy().tolist() for name, tensor in outputs.items()}))
"""


def served(folder):
    model = tf.saved_model.load(folder)
    return model.signatures["serving_default"](images=tf.constant(POINTS))["scores"]


def write(text):
    return lambda folder: (folder / "file").write_text(text)


def test_an_export_is_quiet_and_loads_without_stitchmark_or_keras(tmp_path, capfd, caplog):
    layers = [keras.layers.RandomFlip(), keras.layers.BatchNormalization(), models.classifier()]
    model = keras.Sequential([keras.Input(SHAPE), *layers])
    capfd.readouterr()
    folder = export_classifier(model, tmp_path)
    assert (*capfd.readouterr(), caplog.text) == ("", "", "")
    assert folder == tmp_path / "1"
    command = [sys.executable, "-c", WITHOUT_US, folder]
    run = subprocess.run(command, input=json.dumps(POINTS.tolist()), capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    outputs = json.loads(run.stdout)
    assert list(outputs) == ["scores"]
    np.testing.assert_allclose(outputs["scores"], model(POINTS, training=False), atol=1e-5)


def test_image_files_are_not_fed_by_a_guess(tmp_path):
    for options, names in [({}, []), ({"input_range": (-1, 1)}, ["classify"])]:
        model = keras.Sequential([keras.Input((8, 8, 3)), keras.layers.Flatten(), keras.layers.Dense(3)])
        loaded = tf.saved_model.load(export_classifier(model, tmp_path, **options))
        assert sorted(loaded.signatures) == [*names, "serving_default"]


def test_named_inputs_and_subclassed_models(tmp_path):
    class Subclassed(keras.Model):
        def __init__(self):
            super().__init__()
            self.inner = models.classifier()

        def call(self, images):
            return self.inner(images)

    images = keras.Input(SHAPE, name="photo")
    named = keras.Model({"photo": images}, {"head": models.classifier()(images)})
    subclassed = Subclassed()
    with pytest.raises(InputError, match="must be built"):
        export_classifier(subclassed, tmp_path)
    expected = subclassed(POINTS)
    for model in (named, subclassed):
        np.testing.assert_allclose(served(export_classifier(model, tmp_path)), expected, atol=1e-5)
    with pytest.raises(InputError, match="one output"):
        export_classifier(keras.Model(images, [images * 2, images * 3]), tmp_path)


def test_a_model_built_on_one_batch_in_half_precision_serves_any_batch_in_float32(tmp_path):
    half = {"dtype": "mixed_float16"}
    model = keras.Sequential([keras.layers.Flatten(**half), keras.layers.Dense(3, **half)])
    model(POINTS[:5])
    scores = served(export_classifier(model, tmp_path))
    assert scores.dtype == tf.float32
    np.testing.assert_allclose(scores, model(POINTS), atol=0.01)


def test_a_model_may_answer_with_names(tmp_path):
    images = keras.Input(SHAPE)
    names = keras.layers.StringLookup(vocabulary=models.NAMES.tolist(), invert=True, num_oov_indices=0)
    model = keras.Model(images, names(keras.ops.argmax(models.classifier()(images), axis=1)))
    answers = served(export_classifier(model, tmp_path)).numpy()
    assert [name.decode() for name in answers] == models.NAMES[models.LABELS].tolist()


def test_versions_count_up_and_are_never_replaced(tmp_path):
    (tmp_path / "009").mkdir()
    (tmp_path / "notes").mkdir()
    assert write_versioned(tmp_path, write("a")).name == "10"
    assert write_versioned(tmp_path, write("b"), version=3).name == "3"
    for version in (9, 10):
        with pytest.raises(InputError, match="already exists"):
            write_versioned(tmp_path, write("c"), version)
    with pytest.raises(InputError, match="at least 0"):
        write_versioned(tmp_path, write("c"), -1)
    with pytest.raises(InputError, match="Cannot write into"):
        write_versioned(tmp_path / "10" / "file", write("c"))
    assert (tmp_path / "10" / "file").read_text() == "a"
    assert {path.name for path in tmp_path.iterdir()} == {"009", "notes", "10", "3"}


def test_a_failed_export_leaves_nothing(tmp_path):
    def fail(folder):
        write("half")(folder)
        assert not any(path.name.isdigit() for path in tmp_path.iterdir())
        raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        write_versioned(tmp_path, fail)
    assert not list(tmp_path.iterdir())


def test_an_export_that_is_overtaken_takes_the_next_number(tmp_path):
    def slow(folder):
        write("slow")(folder)
        write_versioned(tmp_path, write("fast"))

    write_versioned(tmp_path, slow)
    assert [(tmp_path / name / "file").read_text() for name in "12"] == ["fast", "slow"]


@pytest.mark.parametrize(("shape", "high"), [((8, 12, 3), 255), ((8, 8), 1), ((None, None, 1), 1)])
def test_image_files_of_any_size_are_classified_as_the_loader_would_feed_them(tmp_path, shape, high):
    flat = keras.layers.GlobalMaxPooling2D() if None in shape else keras.layers.Flatten()
    model = keras.Sequential([keras.Input(shape), flat, keras.layers.Dense(3)])
    model.save(tmp_path / "model.keras")
    command = f"export classifier {tmp_path}/model.keras --out {tmp_path}/serving --input-range 0 {high}"
    assert dispatch(parse(["stitchmark", *command.split()])) == 0
    images = [picture(*size, channels=3 if shape[2:] == (3,) else 1) for size in [(64, 96), (50, 33)]]
    loaded = tf.saved_model.load(tmp_path / "serving/1")
    scores = loaded.signatures["classify"](image_bytes=tf.constant([saved(i, "PNG") for i in images]))[
        "scores"
    ]
    for image, row in zip(images, scores, strict=True):
        size = None if None in shape else shape[:2]
        batch, _ = next(
            iter(stitchmark.load((np.atleast_3d(image)[None], np.zeros(1, int)), image_size=size))
        )
        expected = model(high * (batch if len(shape) == 3 else batch[..., 0]))[0]
        np.testing.assert_allclose(row, expected, atol=1e-4 * high)


def test_a_public_detector_says_the_same_as_a_command_and_as_an_export(tmp_path, capsys):
    detector, photo = FIXTURES / "detector-v1", tmp_path / "a.png"
    photo.write_bytes(saved(picture(240, 320), "PNG"))

    def command(line):
        return dispatch(parse(["stitchmark", *line.split(), "--json"])), *capsys.readouterr()

    code, out, err = command(f"detect {photo} --detector {detector}")
    assert (code, out) == (2, "") and "32 calibration images are too few" in err
    code, out, err = command(f"detect {photo} --detector {detector} --threshold 0.1")
    row = json.loads(out)
    # The picture is unmarked.
    assert (code, row["found"], row["data_mining"]) == (1, False, None) and "not proof" in err
    assert command(f"detect {photo} --detector {detector} --threshold 1e-9")[:2] == (2, "")
    exported = json.loads(command(f"export detector {detector} --out {tmp_path}/serving")[1])
    model = tf.saved_model.load(exported["path"])
    answer = model.signatures["serving_default"](image_bytes=tf.constant([photo.read_bytes()]))
    assert float(answer["logit"][0]) == pytest.approx(row["logit"], abs=1e-3) and not exported["holds_secret"]
