"""The fixture holds PyTorch's outputs, recorded by benchmarks/parity.py."""

from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
import safetensors.numpy
import tensorflow as tf
from places import FIXTURES

from stitchmark import metrics
from stitchmark.errors import InputError
from stitchmark.networks import imagenet
from stitchmark.networks.lpips import lpips_distance
from stitchmark.networks.resnet import frozen_resnet18, resnet18
from stitchmark.networks.vgg import vgg

PYTORCH = dict(np.load(FIXTURES / "pytorch.npz"))
IMAGES = PYTORCH["images"].astype(np.float32) / 255


def test_resnet_matches_pytorch_after_a_safe_reload(tmp_path):
    resnet18().save(tmp_path / "resnet.keras")
    model = keras.saving.load_model(tmp_path / "resnet.keras", safe_mode=True)
    np.testing.assert_allclose(model(IMAGES[:1]), PYTORCH["resnet18"], atol=1e-3)
    assert sum(np.prod(weight.shape) for weight in model.trainable_weights) == 11_689_512


def test_frozen_resnet_matches_pytorch_and_is_built_once():
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(lambda _: frozen_resnet18(), range(3))
    assert all(other is first for other in others)
    np.testing.assert_allclose(first(IMAGES[:1]), PYTORCH["resnet18"], atol=1e-3)


@pytest.mark.parametrize("pretrained", [True, False])
def test_resnet_with_a_new_head_tells_images_apart(pretrained):
    logits = resnet18(2, pretrained=pretrained)(IMAGES).numpy()
    assert logits.shape == (4, 2)
    assert not np.allclose(logits[0], logits[3])


def test_lpips_matches_its_authors():
    distances = lpips_distance(np.repeat(IMAGES[:1], 3, 0), IMAGES[1:])
    np.testing.assert_allclose(distances, PYTORCH["lpips"], atol=1e-5)
    assert metrics.lpips(*PYTORCH["images"][[0, 2]]) == pytest.approx(PYTORCH["lpips"][1], abs=1e-5)


def test_lpips_gradient_is_its_slope_and_is_finite_on_black():
    images, others = tf.stack([IMAGES[2], 0 * IMAGES[2]]), IMAGES[[0, 0]]
    with tf.GradientTape() as tape:
        tape.watch(images)
        before = lpips_distance(images, others)
    gradient = tape.gradient(before, images)
    assert np.isfinite(gradient).all()
    after = lpips_distance(images - 1e-2 * tf.math.l2_normalize(gradient, (1, 2, 3)), others)
    assert float(before[0] - after[0]) == pytest.approx(1e-2 * np.linalg.norm(gradient[0]), rel=0.1)


def test_vgg19_from_a_folder_matches_keras_applications(tmp_path):
    keras.utils.set_random_seed(0)
    reference = keras.applications.VGG19(include_top=False, weights=None)
    convolutions = [layer for layer in reference.layers if layer.weights]
    positions = [0, 2, 5, 7, 10, 12, 14, 16, 19, 21, 23, 25, 28, 30, 32, 34]  # torchvision's
    tensors = {}
    for position, layer in zip(positions, convolutions, strict=True):
        layer.bias.assign(keras.random.normal(layer.bias.shape, stddev=0.01))
        tensors[f"features.{position}.weight"] = layer.kernel.numpy().transpose(3, 2, 0, 1).copy()
        tensors[f"features.{position}.bias"] = layer.bias.numpy()
    safetensors.numpy.save_file(tensors, tmp_path / "model.safetensors")
    outputs = {name: reference.get_layer(name).output for name in ("block4_conv1", "block5_conv4")}
    expected = keras.Model(reference.input, outputs)((IMAGES[:1] - imagenet.MEAN) / imagenet.STD)
    for name, features in vgg(19, list(outputs), folder=tmp_path)(IMAGES[:1]).items():
        np.testing.assert_allclose(features, expected[name], atol=1e-5)


def test_a_layer_that_vgg16_lacks_is_refused():
    with pytest.raises(InputError, match="no layer"):
        vgg(16, ["block3_conv4"])
