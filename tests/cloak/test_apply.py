"""The cloak at a trainer's side of 64 px. Most tests mislead a toy encoder, which costs nothing."""

import io
import json
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from marked_samples import PHOTO
from PIL import Image

import cloak
from cloak import evaluate
from cloak.budget import added, within_budget
from cloak.perception import cover
from cloak.preprocess import MAX_PANEL_ASPECT, long_axis, panels, trainer_view
from cloak.strength import strength_for
from stitchmark import edits, metrics
from stitchmark.errors import InputError
from stitchmark.imagefile import read_pixels

WORK = edits.resize(PHOTO, 96, 96)
TOY = cloak.Encoder("toy", lambda images: tf.nn.avg_pool2d(images, 2, 2, "VALID"))
QUICK = {"side": 64, "effort": cloak.Effort(3), "encoders": [TOY], "judge": TOY}


def test_a_transparent_work_keeps_its_kind_alpha_and_flat_colour():
    pixels = np.dstack([WORK, np.full(WORK.shape[:2], 255, np.uint8)])
    pixels[:16, :, 3] = 0
    pixels[56:, :, :3] = (40, 120, 200)
    shares = []
    result = cloak.apply(Image.fromarray(pixels), "dots", progress=lambda s, _: shares.append(s), **QUICK)
    after = np.asarray(result.image)
    assert result.image.mode == "RGBA" and np.array_equal(after[..., 3], pixels[..., 3])
    assert np.array_equal(after[:16], pixels[:16])
    assert np.array_equal(after[62:], pixels[62:])
    assert np.abs(after[20:50].astype(int) - pixels[20:50]).mean() > 0.5
    assert shares == sorted(shares) and (shares[0], shares[-1]) == (0, 1)


def test_flat_colour_gives_no_cover_even_beside_a_line():
    drawing = np.ones((20, 20, 3), np.float32)
    drawing[:, 10] = 0
    assert np.flatnonzero(cover(drawing).any((0, 2))).tolist() == [10]


def test_the_budget_holds_on_the_saved_file_after_finishing():
    file = io.BytesIO()
    Image.fromarray(WORK).save(file, "JPEG", quality=90)
    before = read_pixels(file.getvalue())

    def finish(pixels):
        return edits.noise(pixels, 1)

    result = cloak.apply_file(file.getvalue(), "facets", finish=finish, opt_out=True, budget=0.03, **QUICK)
    after = read_pixels(result.content)
    assert Image.open(io.BytesIO(result.content)).format == "JPEG" and b"DataMining" in result.content
    distances = metrics.lpips(before, after), metrics.lpips(trainer_view(before, 64), trainer_view(after, 64))
    assert 0.015 < max(distances) <= 0.03
    assert (result.lpips_full, result.lpips_at_scale) == pytest.approx(distances)
    again = cloak.measure(before, after, "facets", budget=0.03, **QUICK)
    assert again.summary() == pytest.approx(json.loads(json.dumps(result.summary())))


def test_a_long_grey_work_stays_grey():
    strip = np.tile(WORK[:64, :64, 1], (2, 1))
    result = cloak.apply(strip, "woodcut", **QUICK)
    assert result.image.shape == strip.shape and 0.02 < metrics.lpips(strip, result.image) <= 0.05


def test_a_blank_page_is_reported_as_not_cloaked():
    blank = np.full_like(WORK, 200)
    result = cloak.apply(blank, "dots", **QUICK)
    assert not result and np.array_equal(result.image, blank)


def test_a_change_far_over_the_budget_is_weakened():
    change = np.random.default_rng(0).normal(0, 0.3, (64, 64, 3)).astype(np.float32)
    saved, *_ = within_budget(
        WORK, change, lambda pixels: SimpleNamespace(pixels=pixels), 0.05, 64, lambda: None
    )
    assert 0.02 < metrics.lpips(WORK, saved.pixels) <= 0.05


def test_a_finish_that_alone_breaks_the_budget_is_refused():
    change = np.zeros((64, 64, 3), np.float32)
    with pytest.raises(InputError, match="Raise the budget"):
        within_budget(
            WORK, change, lambda pixels: SimpleNamespace(pixels=255 - pixels), 0.05, 64, lambda: None
        )


@pytest.mark.parametrize(
    ("lpips", "effect", "noise", "took"),
    [(0.05, 0.11, -0.1, True), (0.05, 0.09, -0.1, False), (0.05, 0.2, 0.05, False), (0.051, 0.9, 0, False)],
)
def test_a_cloak_takes_only_within_budget_and_well_above_noise(lpips, effect, noise, took):
    assert cloak.Evidence(0.05, lpips, 0.01, effect, noise, 0.01, "sd", "vgg16", "dots", WORK).took is took


def test_the_effect_is_the_share_of_the_way_to_the_target():
    view, target, halfway = (np.full((64, 64, 3), level, np.uint8) for level in (100, 200, 150))
    found = evaluate.effects(TOY, view, target, view, halfway, target, stepped=lambda: None)
    assert found == pytest.approx([0, 0.5, 1], abs=1e-5)


def test_the_control_noise_is_as_visible_as_the_cloak():
    noisy, _ = evaluate.equal_noise(WORK, np.ones((96, 96, 1), np.float32), 0.04)
    assert metrics.lpips(WORK, noisy) == pytest.approx(0.04, rel=0.05)


@pytest.mark.parametrize("name", ["dots", "woodcut"])
def test_the_chosen_style_is_not_the_artists_own(name):
    assert cloak.choose_style([cloak.Style.of(name).pixels]).name != name


def test_a_portfolio_keeps_its_style_across_runs(tmp_path):
    record = tmp_path / "record"
    record.write_text('{"format": "stitchmark-cloak-style", "version": 1, "style": "facets"}')
    assert cloak.portfolio_style(record, [cloak.Style.of("facets").pixels]).name == "facets"
    assert cloak.portfolio_style(record, [], WORK).name == "custom"
    with pytest.raises(InputError, match="Name that image"):
        cloak.portfolio_style(record, [WORK])
    record.write_text('{"format": "stitchmark-cloak-style", "version": 2, "style": "facets"}')
    with pytest.raises(InputError, match="version 1"):
        cloak.portfolio_style(record, [WORK])


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"image": WORK[:40]}, "at least 64 px"),
        ({"image": np.zeros((64, 2600), np.uint8)}, "times as long"),
        ({"image": np.broadcast_to(np.uint8(0), (10_001, 10_000))}, "megapixels"),
        ({"style": "picasso"}, "one of starry-night"),
        ({"style": 0 * WORK}, "flat colour"),
        ({"budget": float("nan")}, "The budget"),
        ({"effort": "quick"}, "The effort"),
        ({"encoders": "sd"}, "a list"),
        ({"encoders": ["clip"]}, "sd, vgg"),
        ({"encoders": [cloak.Encoder("blind", tf.stop_gradient)]}, "differentiable"),
        ({"vgg19": "absent"}, "must hold model.safetensors"),
    ],
)
def test_bad_input_is_refused_with_the_reason(arguments, complaint):
    with pytest.raises(InputError, match=complaint):
        cloak.apply(**{"image": WORK, "style": "dots", **QUICK, **arguments})


@given(st.integers(64, 90), st.integers(64, 900), st.booleans())
def test_panels_are_squarish_and_rejoin(short, long, upright):
    image = np.arange(short * long).reshape((long, short) if upright else (short, long))
    pieces = [piece for (piece,) in panels(image)]
    assert np.array_equal(np.concatenate(pieces, long_axis(image)), image)
    assert all(max(piece.shape) <= MAX_PANEL_ASPECT * min(piece.shape) + 1 for piece in pieces)


@given(st.floats(0.005, 0.2), st.floats(0.005, 0.5), st.floats(0.8, 2.5))
def test_the_strength_is_found_for_any_power_law(wanted, scale, power):
    strength, _ = strength_for(wanted, lambda strength: scale * strength**power)
    assert scale * strength**power == pytest.approx(wanted, rel=0.031)


@given(st.floats(-2, 2, width=32), st.integers(0, 255))
def test_adding_a_change_saturates_and_never_wraps(step, level):
    result = added(np.full((9, 7, 3), level, np.uint8), np.full((4, 4, 3), step, np.float32))
    assert np.abs(result - np.clip(level + 255 * step, 0, 255)).max() <= 0.501
