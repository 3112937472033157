"""The verdict, on toy encoders whose right answers are known."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from marked_samples import PHOTO

import cloak
from cloak import evaluate, tiles
from cloak.canvas import Canvas
from stitchmark import edits, metrics

WORK = edits.resize(PHOTO, 96, 96)


def pooled(images):
    return tf.nn.avg_pool2d(images, 2, 2, "VALID")


WHOLE, LOCAL = cloak.Encoder("whole", pooled), cloak.Encoder("local", pooled, local=True)


def effect(**changes):
    return cloak.Effect(
        **{"family": "", "side": 64, "effect": 0.2, "noise_effect": 0, "noise_lpips": 0} | changes
    )


@pytest.mark.parametrize(
    ("lpips", "sdxl", "took"),
    [
        (0.05, effect(effect=0.11, noise_effect=-0.1), True),
        (0.05, effect(effect=0.09, noise_effect=-0.1), False),
        (0.05, effect(noise_effect=0.05), False),
        (0.05, effect(effect=0.11, margin=0.02), False),
        (0.051, effect(effect=0.9), False),
    ],
)
def test_a_cloak_takes_only_within_budget_and_surely_above_noise_on_every_encoder(lpips, sdxl, took):
    evidence = cloak.Evidence(
        0.05, lpips, 0.01, {"sd": effect(effect=0.5), "sdxl": sdxl}, "vgg16", "dots", WORK
    )
    assert evidence.took is took and (took or lpips > 0.05 or evidence.judge == "sdxl")


def towards_lighter(side):
    return Canvas(np.full((side, side, 3), 100, np.uint8), side, np.full((8, 8, 3), 100 / 255, np.float32))


@pytest.mark.parametrize(("level", "share"), [(100, 0), (150, 0.5), (200, 1), (50, -0.5)])
def test_the_effect_is_the_share_of_the_way_to_the_target(level, share):
    canvas = towards_lighter(64)
    changed = np.full_like(canvas.artwork, level)
    assert evaluate.effect_on(WHOLE, canvas, changed, 1, lambda: None).effect == pytest.approx(
        share, abs=1e-5
    )
    assert evaluate.edited_effect(WHOLE, canvas, changed, 1) == pytest.approx(share, abs=0.02)


def test_an_effect_that_a_blur_removes_is_reported_so():
    stripes = np.tile(np.float32([0.1, -0.1])[:, None], (64, 32, 3))
    canvas = Canvas(np.full((64, 64, 3), 128, np.uint8), 64, stripes)
    pixels, changed = cloak.Encoder("pixels", lambda images: images), canvas.target(64)
    assert evaluate.effect_on(pixels, canvas, changed, 1, lambda: None).effect == 1
    assert evaluate.edited_effect(pixels, canvas, changed, 1) < 0.25


@pytest.mark.parametrize("seed", range(8))
def test_a_sample_does_not_pass_a_patchy_cloak_that_falls_short(monkeypatch, seed):
    monkeypatch.setattr(evaluate, "TILE", 16)
    monkeypatch.setattr(evaluate, "equal_noise", lambda view, *_: (view, 0.0))
    canvas = towards_lighter(197)
    patches = np.random.default_rng(seed).permutation(36).reshape(6, 6) < 12
    changed = canvas.artwork + np.uint8(30) * np.kron(patches, np.ones((33, 33), bool))[:197, :197, None]
    truth, sampled = (evaluate.effect_on(e, canvas, changed, 2, lambda: None) for e in (WHOLE, LOCAL))
    assert 0.08 < truth.effect < 0.1 and truth.margin == 0
    assert abs(sampled.effect - truth.effect) < sampled.margin < 0.06 and not sampled.took


def test_the_control_noise_is_as_visible_as_the_cloak():
    changed = edits.blur(WORK, 0.6)
    noisy, _ = evaluate.equal_noise(WORK, changed, np.ones((96, 96, 1), np.float32))
    assert metrics.lpips(WORK, noisy) == pytest.approx(metrics.lpips(WORK, changed), rel=0.05)


@given(st.integers(64, 700), st.integers(64, 700), st.booleans(), st.integers(0, 99))
def test_pieces_cover_a_picture_once_in_whole_cells(height, width, local, step):
    seen = np.zeros((height, width), int)
    for piece in tiles.pieces(seen.shape, local, step):
        assert not np.any(np.array(seen[piece].shape) % 8)
        assert not local or max(seen[piece].shape) <= tiles.PIECE + 8
        seen[piece] += 1
    assert seen.max() == 1 and seen[7:-7, 7:-7].all()


def test_steps_see_every_shift_but_the_one_that_the_evidence_uses():
    firsts = (next(tiles.pieces((64, 64), False, step)) for step in range(200))
    assert {(rows.min(), columns.min()) for rows, columns in firsts} == set(np.ndindex(8, 8)) - {(5, 5)}
