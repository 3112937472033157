import functools
import gc

import keras
import numpy as np
import pytest
import suspect_models as models
import tensorflow as tf
from suspect_models import LABELS, NAMES, POINTS, SHAPE, UNIT

from frontier.suspects import open_suspect
from stitchmark.errors import SuspectError
from stitchmark.export import export_classifier


def check(thing, expected=LABELS, **options):
    np.testing.assert_array_equal(open_suspect(thing, **options).ask(POINTS, UNIT), expected)


class Counting(keras.Model):
    def __init__(self):
        super().__init__()
        self.inner = models.classifier()
        self.calls = 0

    def call(self, images):
        self.calls += 1
        return self.inner(images)


def test_a_keras_model_is_traced_once():
    model = Counting()
    model(POINTS)
    model.calls = 0
    suspect = open_suspect(model)
    for count in (1, 7, 70, 3):
        np.testing.assert_array_equal(suspect.ask(POINTS[:count], UNIT), LABELS[:count])
    assert (model.calls, suspect.classes, suspect.queries) == (1, 4, 81)


@pytest.mark.parametrize("nest", [lambda x: x, lambda x: [x], lambda x: {"photo": x}])
@pytest.mark.parametrize("batch_size", [None, 32])
@pytest.mark.filterwarnings("error:The structure of")
def test_keras_inputs(nest, batch_size):
    images = keras.Input(SHAPE, batch_size, name="photo")
    check(keras.Model(nest(images), models.classifier()(images)))


def test_keras_outputs_go_by_their_names():
    images = keras.Input(SHAPE)
    features = keras.layers.Flatten(name="features")(images)
    head = keras.layers.Identity(name="head")(models.classifier()(images))
    check(keras.Model(images, [features, head]), output="head")
    check(keras.Model(images, {"features": features, "probabilities": head}))
    with pytest.raises(SuspectError, match=r"features.*head"):
        check(keras.Model(images, [features, head]))


def test_two_inputs_are_refused():
    a, b = keras.Input((3,), name="a"), keras.Input((3,), name="b")
    with pytest.raises(SuspectError, match="exactly one input"):
        open_suspect(keras.Model([a, b], a + b))


@pytest.mark.parametrize(("activation", "bias", "label"), [(None, 0.3, 1), ("sigmoid", -0.85, 0)])
def test_the_last_layer_says_what_0_3_means(activation, bias, label):
    model = keras.Sequential([keras.Input(SHAPE), keras.layers.Flatten(), keras.layers.Dense(1, activation)])
    model.set_weights([np.zeros((144, 1)), np.array([bias])])
    suspect = open_suspect(model)
    assert (suspect.ask(POINTS[:1], UNIT).tolist(), suspect.queries) == ([label], 1)


def test_paths_and_loaded_models(tmp_path):
    model = models.classifier()
    model.save(tmp_path / "model.keras")
    model.export(tmp_path / "by_keras", verbose=False)
    models.save_function(tmp_path / "base" / "9", lambda images: -models.graph_logits(images))
    newest = export_classifier(model, tmp_path / "base")
    for path in ("model.keras", "by_keras", "base", "base/10", "base/10/saved_model.pb"):
        check(str(tmp_path / path))
    loaded = tf.saved_model.load(newest)
    check(loaded.signatures["serving_default"])
    suspect = open_suspect(loaded)
    del loaded
    gc.collect()
    check(suspect)


def test_saved_models_of_other_forms(tmp_path):
    check(models.save_pixels_to_indices(tmp_path / "pixels"))
    check(models.save_files_to_names(tmp_path / "files"), NAMES[LABELS])
    check(models.save_function(tmp_path / "one", models.graph_logits, (1, *SHAPE), signature="classify"))
    check(models.save_function(tmp_path / "any", models.graph_logits, None))


def test_a_failure_inside_a_graph_names_its_cause(tmp_path):
    folder = models.save_function(tmp_path, lambda images: tf.reshape(images, (-1, 11)), (None,) * 4)
    with pytest.raises(SuspectError, match="requires a multiple of 11"):
        check(folder)


def test_the_description_of_a_callable_holds_no_arguments():
    suspect = open_suspect(functools.partial(lambda x, token: x, token="hunter2"))
    assert suspect.description == "callable partial"
