"""The cloak at a trainer's side of 64 px. Most tests mislead a toy encoder, which costs nothing."""

import io
import json
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from marked_samples import PHOTO
from PIL import Image

import cloak
from cloak import pipeline
from cloak.budget import LOCAL_BUDGETS, added, strength_for, within_budget
from cloak.canvas import Canvas
from cloak.masking import masks
from cloak.preprocess import MAX_PANEL_ASPECT, long_axis, panels, to_unit, trainer_view
from cloak.visibility import lpips_map
from stitchmark import edits, metrics
from stitchmark.errors import InputError
from stitchmark.imagefile import read_pixels

WORK = edits.resize(PHOTO, 96, 96)
TOY = cloak.Encoder("toy", lambda images: tf.nn.avg_pool2d(images, 2, 2, "VALID"))
QUICK = {"side": 64, "effort": cloak.Effort(3), "encoders": [TOY], "judge": TOY}


def fitted(work, coordinates, finish=lambda pixels: pixels, side=64):
    canvas = Canvas(work, side, np.zeros((8, 8, 3), np.float32))
    start = np.broadcast_to(np.float32(coordinates), canvas.shape)
    return within_budget(canvas, start, lambda x: SimpleNamespace(pixels=finish(x)), 0.05, lambda: None)


def grain(side, sigma=0.3):
    return np.random.default_rng(0).normal(0, sigma, (side, side, 3))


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


@pytest.mark.parametrize("ink", [(0, 0, 0), (0.6, 0.1, 0.1)])
def test_on_a_drawing_only_the_lines_may_change_and_only_in_brightness(ink):
    drawing = np.ones((20, 20, 3), np.float32)
    drawing[:, 10] = ink
    brightness, colour = np.moveaxis(masks(drawing), 2, 0)
    assert np.flatnonzero(brightness.any(0)).tolist() == [10] and not colour.any()


def test_pulling_a_gradient_back_is_the_transpose_of_showing_a_cloak():
    (panel,) = Canvas(WORK // 2 + 64, 64, np.zeros((8, 8, 3), np.float32)).panels()
    coordinates, gradient = np.float32(grain(96, 0.01)), np.float32(grain(96)[::-1])
    shown = panel.seen(coordinates, 96) - to_unit(panel.views[96])
    pulled = panel.pull_back(gradient, 96)
    assert np.vdot(shown, gradient) == pytest.approx(np.vdot(coordinates, pulled), abs=1e-3)


def test_blank_paper_does_not_pay_for_damage_to_one_corner():
    page = np.full((160, 160, 3), 255, np.uint8)
    page[:48, :48] = WORK[:48, :48]
    after = fitted(page, grain(160, 0.15), side=160).saved.pixels
    patches = cv2.blur(lpips_map(to_unit(page), to_unit(after)), (2, 2))
    assert 0.05 < patches.max() < 1.25 * LOCAL_BUDGETS * 0.05


@pytest.mark.parametrize("exposure", [0.25, 1, 2])
def test_the_final_pixels_have_no_colour_cast(exposure):
    work = edits.brightness(WORK, exposure)
    difference = fitted(work, grain(96, 0.06) + np.array([0.04, 0.05, -0.03])).saved.pixels.astype(int) - work
    assert np.abs(difference).mean() > 0.5 > np.abs(difference.mean((0, 1))).max()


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
    assert again.summary() == json.loads(json.dumps(result.summary()))


def test_a_long_grey_work_stays_grey():
    strip = np.tile(WORK[:64, :64, 1], (2, 1))
    result = cloak.apply(strip, "woodcut", **QUICK)
    assert result.image.shape == strip.shape and 0.02 < metrics.lpips(strip, result.image) <= 0.05


def test_a_blank_page_is_reported_as_not_cloaked():
    blank = np.full_like(WORK, 200)
    result = cloak.apply(blank, "dots", **QUICK)
    assert not result and np.array_equal(result.image, blank)


def test_a_change_far_over_the_budget_is_weakened():
    assert 0.04 < metrics.lpips(WORK, fitted(WORK, grain(96)).saved.pixels) <= 0.05


def test_the_budget_holds_when_the_sample_misses_the_damage(monkeypatch):
    monkeypatch.setattr("cloak.budget._sample", lambda image: to_unit(image[:32, :32]))
    coordinates = grain(96, 0.075)
    coordinates[:36, :36] *= 0.3
    assert 0.035 < metrics.lpips(WORK, fitted(WORK, coordinates).saved.pixels) <= 0.05


def test_a_finish_that_alone_breaks_the_budget_is_refused():
    with pytest.raises(InputError, match="Raise the budget"):
        fitted(WORK, 0, lambda pixels: 255 - pixels)


@pytest.mark.parametrize(("verdicts", "rounds"), [([0.2], 1), ([0.08, 0.2], 2), ([0.08, 0.09, 0.09], 3)])
def test_polishing_goes_on_only_until_the_cloak_has_taken(monkeypatch, verdicts, rounds):
    left, reports = iter(verdicts), []
    monkeypatch.setattr(pipeline, "STEPS_A_ROUND", 1)
    monkeypatch.setattr("cloak.evaluate.effect_on", lambda *_: cloak.Effect("toy", 64, next(left), 0, 0.05))
    settings = QUICK | {"effort": cloak.Effort(extra_steps=2)}
    result = cloak.apply(WORK[:64, :64], "dots", progress=lambda share, _: reports.append(share), **settings)
    assert result.effect == verdicts[rounds - 1] and result.took == (verdicts[-1] > 0.1)
    assert reports == sorted(reports) and reports[-1] == 1 > reports[-2]


def test_works_side_by_side_come_out_as_they_do_alone():
    def cloaked(work):
        return cloak.apply(work, "dots", **QUICK | {"effort": cloak.Effort(1)}).image

    works = WORK[:64, :64], WORK[-64:, -72:]
    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(cloaked, works))
    assert np.array_equal(together[1], cloaked(works[1]))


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
        ({"encoders": ["../up/and/out"]}, "a hub name"),
        ({"encoders": ["clip"]}, "sd, sdxl, vgg"),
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
