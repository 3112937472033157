import numpy as np
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from stitchmark.networks.winograd import FrozenConvolution

RNG = np.random.default_rng(0)
KERNEL, BIAS = np.float32(RNG.normal(0, 0.05, (3, 3, 48, 56))), np.float32(RNG.normal(size=56))


@settings(max_examples=20)
@given(st.integers(1, 2), st.integers(1, 70), st.integers(1, 70))
def test_tiles_give_tensorflows_convolution_and_its_gradient(count, height, width):
    layer, rng = FrozenConvolution(KERNEL, BIAS, name="tiled"), np.random.default_rng(height)
    assert layer.tiled or tf.config.list_physical_devices("GPU")
    maps, upstream = (tf.constant(rng.normal(size=(count, height, width, c)), tf.float32) for c in (48, 56))
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(maps)
        results = layer(maps), tf.nn.conv2d(maps, KERNEL, 1, "SAME") + BIAS
    np.testing.assert_allclose(*results, atol=1e-4)
    np.testing.assert_allclose(*(tape.gradient(result, maps, upstream) for result in results), atol=1e-4)
