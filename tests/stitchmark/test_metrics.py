import math
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from stitchmark import metrics
from stitchmark.errors import InputError


def noisy_pair(height, width, seed=0):
    rng = np.random.default_rng(seed)
    a = rng.integers(0, 256, (height, width, 3), np.uint8)
    return a, np.clip(a + rng.normal(0, 30, a.shape), 0, 255).astype(np.uint8)


@given(st.sampled_from([11, 40, 138, 139, 300]), st.sampled_from([11, 23]), st.integers(0, 99))
def test_psnr_and_ssim_agree_with_tensorflow(height, width, seed):
    a, b = noisy_pair(height, width, seed)
    assert metrics.psnr(a, b) == pytest.approx(float(tf.image.psnr(a, b, 255)), abs=1e-3)
    assert metrics.ssim(a, b) == pytest.approx(float(tf.image.ssim(a, b, 255)), abs=1e-4)


def test_equal_images_of_different_kinds():
    grey = noisy_pair(20, 24)[0][..., 0]
    same = Image.fromarray(grey).convert("RGB")
    assert metrics.psnr(grey, same) == math.inf
    assert metrics.ssim(grey, same) == pytest.approx(1)
    assert metrics.lpips(grey, same) == 0


def test_colour_under_full_transparency_does_not_count():
    a, b = (np.dstack([image, np.zeros((20, 20), np.uint8)]) for image in noisy_pair(20, 20))
    assert metrics.psnr(a, b) == math.inf


@pytest.mark.parametrize("shape", [(421, 19), (19, 400)])
def test_lpips_in_tiles_equals_lpips_of_the_whole(monkeypatch, shape):
    a, b = noisy_pair(*shape)
    whole = metrics.lpips(a, b)
    monkeypatch.setattr(metrics, "TILE", 128)
    assert metrics.lpips(a, b) == pytest.approx(whole, rel=1e-5)


@pytest.mark.parametrize("metric", [metrics.psnr, metrics.ssim, metrics.lpips])
def test_different_sizes_are_refused(metric):
    with pytest.raises(InputError, match="30×20 and 20×30"):
        metric(noisy_pair(20, 30)[0], noisy_pair(30, 20)[0])


@pytest.mark.parametrize("metric", [metrics.ssim, metrics.lpips])
def test_tiny_images_are_refused(metric):
    with pytest.raises(InputError, match="at least"):
        metric(*noisy_pair(8, 30))


def test_importing_does_not_load_tensorflow():
    code = "import sys, stitchmark.metrics; sys.exit('tensorflow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
