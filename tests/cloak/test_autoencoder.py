"""The fixture holds diffusers' outputs, recorded by benchmarks/parity.py."""

import keras
import numpy as np
import pytest
import safetensors.numpy
import tensorflow as tf
from marked_samples import PHOTO
from places import FIXTURES

import cloak
from cloak.encoders import resolve
from cloak.networks import autoencoder
from cloak.networks.features import STYLE_LAYERS, feature_network
from cloak.networks.groupnorm import EPSILON, FrozenGroupNorm
from stitchmark import edits
from stitchmark.errors import InputError
from stitchmark.networks.vgg import CONVOLUTIONS

PYTORCH = dict(np.load(FIXTURES / "pytorch.npz"))
IMAGE = PYTORCH["images"][0].astype(np.float32) / 255
SD = autoencoder.CHECKPOINTS["sd"]


def test_the_encoder_matches_diffusers():
    np.testing.assert_allclose(autoencoder.encoder(SD)(IMAGE[None]), PYTORCH["latent"], atol=5e-4)


def test_the_decoder_matches_diffusers():
    decoded = autoencoder.decoder(SD)(PYTORCH["latent"])
    np.testing.assert_allclose(decoded[:, ::3, ::3], PYTORCH["decoded"], atol=1e-4)


@pytest.mark.parametrize("family", ["sd", "sdxl"])
def test_each_judge_matches_diffusers(family):
    latent = PYTORCH["latent"] if family == "sd" else np.load(FIXTURES / "sdxl-latent.npy")
    assert np.linalg.norm(resolve(family).encode(IMAGE) - latent) < 0.001 * np.linalg.norm(latent)


# 1,300 rows are two blocks and a part of a third.
@pytest.mark.parametrize(("silu", "height"), [(True, 5), (False, 5), (True, 1300)])
def test_group_norm_and_its_gradient_match_keras(silu, height):
    rng = np.random.default_rng(0)
    gamma, beta = rng.normal(size=(2, 64)).astype(np.float32)
    x, upstream = tf.constant(rng.normal(1, 2, (2, 1, height, 7, 64)), tf.float32)
    plain = keras.layers.GroupNormalization(32, epsilon=EPSILON)
    plain.build(x.shape)
    plain.set_weights([gamma, beta])
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        expected = tf.nn.silu(plain(x)) if silu else plain(x)
        fused = FrozenGroupNorm(gamma, beta, silu=silu)(x)
    np.testing.assert_allclose(fused, expected, atol=1e-4)
    np.testing.assert_allclose(*(tape.gradient(y, x, upstream) for y in (fused, expected)), atol=1e-4)


def save(tensors, path):
    path.parent.mkdir(parents=True)
    safetensors.numpy.save_file({name: np.float32(values) for name, values in tensors.items()}, path)


def test_an_autoencoder_of_sixteen_channels_joins_by_its_hub_name(tmp_path, monkeypatch):
    """A narrow one in the layout of Flux's: newer names in the attention, and no `quant_conv`."""
    rng, tensors = np.random.default_rng(0), {}
    for name, values in autoencoder.CHECKPOINTS["sdxl"].load(prefix="encoder.").items():
        if "conv_shortcut" not in name and ("down_blocks" not in name or "resnets.1" not in name):
            shape = [3 if length == 3 else 32 for length in values.shape]
            tensors[name] = rng.normal(size=shape) / np.prod(shape[1:]) ** 0.5
    save(tensors, tmp_path / "some/model/vae" / autoencoder.FILENAME)
    save({"weight": np.zeros(1)}, tmp_path / "some/other" / autoencoder.FILENAME)
    monkeypatch.setenv("STITCHMARK_WEIGHTS", str(tmp_path))
    assert resolve("some/model/vae").encode(IMAGE[:32, :48]).shape == (1, 4, 6, 16)

    work = cloak.Style.of("starry-night").pixels[:64, :64]
    result = cloak.apply(work, "dots", encoders=["some/model/vae"], effort=cloak.Effort(2), side=64)
    assert result.measured == ["some/model/vae"] and result.effects["some/model/vae"].side == 128
    assert result.effect > max(result.noise_effect, 0)
    with pytest.raises(InputError, match="has no tensor"):
        resolve("some/other")


def test_vgg19_is_used_when_its_file_lies_as_on_the_hub(tmp_path, monkeypatch):
    rng, tensors, position, channels = np.random.default_rng(0), {}, 0, 3
    for count, filters in zip(CONVOLUTIONS[19], (64, 128, 256, 512, 512), strict=True):
        for _ in range(count):
            kernel = rng.standard_normal((filters, channels, 3, 3), np.float32) * (2 / 9 / channels) ** 0.5
            tensors |= {f"features.{position}.weight": kernel, f"features.{position}.bias": np.zeros(filters)}
            position, channels = position + 2, filters
        position += 1
    assert max(tensors, key=lambda name: int(name.split(".")[1])) == "features.34.weight"
    save(tensors | {"head.fc.bias": np.zeros(1000)}, tmp_path / "timm/vgg19.tv_in1k/model.safetensors")
    monkeypatch.setenv("STITCHMARK_WEIGHTS", str(tmp_path))
    network = feature_network.__wrapped__(None)
    assert network.name == "vgg19" and tuple(network(IMAGE[None])) == STYLE_LAYERS

    work, folder = cloak.Style.of("starry-night").pixels[:64, :64], tmp_path / "timm/vgg19.tv_in1k"
    result = cloak.apply(
        work, "dots", encoders=["vgg"], judge="vgg", vgg19=folder, effort=cloak.Effort(2), side=64
    )
    assert result.features == "vgg19" and result.effect > max(result.noise_effect, 0)


@pytest.fixture(scope="module")
def result():
    return cloak.apply(cloak.Style.of("starry-night").pixels[100:228, 100:228], "dots", side=64)


def test_the_default_cloak_takes_on_both_real_encoders(result):
    assert result.took and result.measured == ["Stable Diffusion 1 and 2", "SDXL"]
    assert [effect.side for effect in result.effects.values()] == [64, 128]
    assert all(effect.edited_effect > 2 * effect.noise_effect for effect in result.effects.values())


def test_half_of_the_effect_outlasts_each_edit(result):
    assert all(effect.edited_effect > effect.effect / 2 for effect in result.effects.values())


@pytest.mark.parametrize("family", ["sd", "sdxl"])
def test_steps_on_a_sketch_move_the_real_encoder_further_than_a_blend(family):
    work = edits.resize(PHOTO, 128, 128)
    blend, stepped = (
        cloak.apply(work, "dots", encoders=[family], effort=cloak.Effort(steps, edits=False), side=96)
        for steps in (0, 12)
    )
    assert stepped.effect > 1.4 * blend.effect > 0
