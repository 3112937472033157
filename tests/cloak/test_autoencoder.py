"""The fixture holds diffusers' outputs, recorded by benchmarks/parity.py."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from places import FIXTURES

from cloak.encoders import resolve
from stitchmark.networks import autoencoder
from stitchmark.networks.groupnorm import EPSILON, FrozenGroupNorm

PYTORCH = dict(np.load(FIXTURES / "pytorch.npz"))
IMAGE = PYTORCH["images"][0].astype(np.float32) / 255
LATENT = PYTORCH["latent"] * autoencoder.LATENT_SCALE


def test_the_encoder_matches_diffusers():
    np.testing.assert_allclose(autoencoder.encoder()(IMAGE[None]), LATENT, atol=1e-4)


def test_the_decoder_matches_diffusers():
    np.testing.assert_allclose(autoencoder.decoder()(LATENT)[:, ::3, ::3], PYTORCH["decoded"], atol=1e-4)


def test_the_judge_is_close_to_diffusers_in_whichever_arithmetic_it_runs():
    assert np.linalg.norm(resolve("sd").encode(IMAGE) - LATENT) < 0.03 * np.linalg.norm(LATENT)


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
        fused = FrozenGroupNorm(gamma, beta, silu=silu, dtype="float32")(x)
    np.testing.assert_allclose(fused, expected, atol=1e-4)
    np.testing.assert_allclose(*(tape.gradient(y, x, upstream) for y in (fused, expected)), atol=1e-4)
