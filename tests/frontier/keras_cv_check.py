"""Needs the keras-cv extra, so `.ci/installs` runs it in that environment, and `make test` does not."""

import keras
import keras_cv
import numpy as np

import frontier
import stitchmark


def test_a_keras_cv_classifier_is_watermarked_saved_and_verified(tmp_path):
    keras.utils.set_random_seed(0)
    with np.load(stitchmark.sample_path()) as sample:
        images = np.repeat(sample["x_train"][:3000].reshape(-1, 28, 28, 1), 3, -1).astype("float32")
        labels = sample["y_train"][:3000]
    backbone = keras_cv.models.ResNetBackbone(
        stackwise_filters=[64],
        stackwise_blocks=[1],
        stackwise_strides=[1],
        block_type="basic_block",
        include_rescaling=True,
        input_shape=(28, 28, 3),
    )
    for layer in backbone.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.8
    model = keras_cv.models.ImageClassifier(backbone=backbone, num_classes=10)
    model.compile("adam", "sparse_categorical_crossentropy")
    model.fit(images, labels, epochs=2, verbose=0)
    model.save(tmp_path / "unmarked.keras")
    key = frontier.watermark(model, (images, labels), seed=0, verbose=0)
    model.save(tmp_path / "marked.keras")
    assert frontier.verify(tmp_path / "marked.keras", key)
    assert not frontier.verify(tmp_path / "unmarked.keras", key)
