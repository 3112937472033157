"""The mark in pages, photos, collages and splices, and the outlines that come with it."""

import itertools
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from marked_samples import MESSAGE, PHOTO, SECRET, marked_photo, secret_number
from places import FIXTURES, ROOT

import detect
import stitchmark
from detect.readings import results
from detect.regions import quadrilaterals
from detect.search import NUDGES, Search
from ganmark import grid
from ganmark.embedding import REFINED, Embedding
from ganmark.keyed import mark_key
from stitchmark import edits
from stitchmark.imagefile import read_pixels

HEIGHT, WIDTH = PHOTO.shape[:2]
# Softened, since its brushwork would drown a mark that was made for the smooth photo.
OTHER = edits.blur(edits.resize(read_pixels(ROOT / "cloak/styles/starry-night.jpg"), WIDTH, HEIGHT), 2)
OLD, OLD_SECRET = read_pixels(FIXTURES / "marked-v1.jpg"), stitchmark.Secret.load(FIXTURES / "secret-v1.json")


def rectangle(left, top, width, height):
    return np.float32([[left, top], [left + width, top], [left + width, top + height], [left, top + height]])


def pasted(page, picture, left, top):
    page[top : top + picture.shape[0], left : left + picture.shape[1]] = picture
    return rectangle(left, top, *picture.shape[1::-1])


def overlap(outline, truth):
    ours, true = (cv2.fillPoly(np.zeros((1200, 2000), "u1"), [np.int32(p)], 1) for p in (outline, truth))
    return (ours & true).sum() / (ours | true).sum()


def photographed(picture, margin):
    height, width = picture.shape[:2]
    flat = rectangle(0, 0, width, height)
    seen = flat + np.float32([[0.1, 0.02], [-0.08, 0.09], [0.01, -0.05], [-0.02, 0.01]]) * flat[2] + margin
    size = width + 2 * margin, height + 2 * margin
    shot = cv2.warpPerspective(picture, cv2.getPerspectiveTransform(flat, seen), size, flags=cv2.INTER_CUBIC)
    return edits.jpeg(edits.gamma(edits.blur(shot, 0.6), 0.9), 90), seen


@pytest.mark.parametrize("version", [1, 2])
def test_a_small_picture_is_outlined_in_a_screenshot(version):
    picture, secret, message = (
        (OLD, OLD_SECRET, 20270102) if version == 1 else (marked_photo(), SECRET, MESSAGE)
    )
    page = edits.resize(edits.screenshot(OTHER), 1920, 1080)
    truth = pasted(page, edits.fit(picture, 400), 1450, 700)
    finding = detect.find_mark(page, secret)
    (mark,) = finding.marks
    assert (mark.message, mark.version, finding.bound) == (message, version, version == 2)
    assert np.abs(mark.corners - truth).max() <= 2 and not mark.replaced and not finding.transplants


@pytest.mark.parametrize("margin", [60, -50], ids=["with its edges", "without them"])
def test_a_photo_from_the_side_is_straightened(margin):
    shot, seen = photographed(marked_photo(), margin)
    (mark,) = detect.find_mark(shot, SECRET).marks
    assert mark.message == MESSAGE and (margin < 0 or np.abs(mark.corners - seen).max() < 8)


@pytest.mark.parametrize("picture, room", [((90, 40, 40), (40, 65, 40)), (12, 18)], ids=["hue", "dark grey"])
def test_a_screen_is_told_from_a_room_that_is_about_as_bright(picture, room):
    corners = np.array([[140, 90], [700, 130], [660, 520], [110, 480]])
    shot = np.full((600, 800, *np.shape(room)), room, np.uint8)
    cv2.fillPoly(shot, [corners], picture, cv2.LINE_AA)
    assert np.abs(quadrilaterals(shot, 1)[0] - corners).max() < 8


def test_waves_without_a_proof_in_a_part_are_too_damaged_to_tell():
    waves = grid.cut(mark_key(SECRET.current).sync_plane, grid.grid_shape((HEIGHT, WIDTH)))
    faded = np.clip(PHOTO + 2 * grid.resampled(waves, (HEIGHT, WIDTH))[..., None], 0, 255).astype(np.uint8)
    finding = detect.find_mark(photographed(faded, 60)[0], SECRET)
    assert not finding and finding.too_damaged and not finding.transplanted


def test_a_version_1_mark_that_misses_a_strict_threshold_is_not_called_moved():
    finding = detect.find_mark(OLD, OLD_SECRET, threshold=1e-308)
    assert not finding and not finding.transplanted


def test_a_version_1_mark_is_found_in_perspective():
    assert detect.find_mark(photographed(OLD, 40)[0], OLD_SECRET).message == 20270102


def test_a_turned_cut_out_is_outlined_in_another_picture():
    turned = edits.rotate(marked_photo(), 25)
    oval = cv2.ellipse2Poly((WIDTH // 2, HEIGHT // 2), (WIDTH // 3, HEIGHT // 3), 0, 0, 360, 10)
    inside = cv2.fillPoly(np.zeros((HEIGHT, WIDTH), "u1"), [oval], 1)[..., None]
    (mark,) = detect.find_mark(np.roll(np.where(inside, turned, OTHER), 70, axis=1), SECRET).marks
    assert overlap(mark.outline, oval + np.array([70, 0])) > 0.7 and len(mark.corners) == 4


def test_a_piece_that_is_pasted_at_its_own_place_is_not_taken_for_the_whole():
    copy = OTHER.copy()
    truth = pasted(copy, marked_photo()[130:256, 200:390], 200, 130)
    (mark,) = detect.find_mark(copy, SECRET).marks
    assert overlap(mark.outline, truth) > 0.8


def test_a_picture_is_outlined_in_a_collage_without_borders():
    others = [np.roll(OTHER, 150 * index, axis=1) for index in range(12)]
    sheet = np.vstack([np.hstack(others[first : first + 4]) for first in (0, 4, 8)])
    truth = pasted(sheet, marked_photo(), WIDTH, HEIGHT)
    (mark,) = detect.find_mark(edits.jpeg(edits.rescale(sheet, 0.75), 90), SECRET).marks
    assert mark.message == MESSAGE and overlap(mark.outline, 0.75 * truth) > 0.8


def test_a_tenth_of_a_picture_is_enough():
    picture = edits.resize(PHOTO, 900, 600)
    marked = Embedding(picture, mark_key(SECRET.current), budget=REFINED).pixels()
    assert detect.find_mark(edits.jpeg(marked[230:420, 300:585], 85), SECRET)


def test_each_picture_of_a_page_is_named_even_as_a_thumbnail_or_a_crop():
    page = np.full((500, 1000, 3), 255, np.uint8)
    pasted(page, edits.fit(OTHER, 200), 20, 300)
    truths = {
        MESSAGE: pasted(page, edits.fit(marked_photo(), 220), 20, 20),
        222: pasted(page, edits.fit(marked_photo(222), 240), 260, 20),
        333: pasted(page, edits.fit(marked_photo(333)[:, 30 : 30 + HEIGHT], 300), 600, 150),
    }
    finding = detect.find_mark(page, SECRET)
    assert finding and finding.message is None and sorted(m.message for m in finding.marks) == sorted(truths)
    assert all(overlap(mark.corners, truths[mark.message]) > 0.95 for mark in finding.marks)


def test_a_splice_names_both_customers_and_their_halves():
    half = WIDTH // 2
    finding = detect.find_mark(np.hstack([marked_photo()[:, :half], marked_photo(222)[:, half:]]), SECRET)
    truths = {MESSAGE: rectangle(0, 0, half, HEIGHT), 222: rectangle(half, 0, half, HEIGHT)}
    assert finding.message is None and sorted(mark.message for mark in finding.marks) == sorted(truths)
    assert all(overlap(mark.outline, truths[mark.message]) > 0.8 for mark in finding.marks)


def test_a_splice_of_version_1_copies_names_both_customers():
    finding = detect.find_mark(read_pixels(FIXTURES / "spliced-v1.jpg"), OLD_SECRET)
    left_to_right = sorted(finding.marks, key=lambda mark: mark.corners[0][0])
    assert [mark.message for mark in left_to_right] == [111, 222]


@pytest.mark.parametrize("with_the_mark", [False, True], ids=["pasted over", "with the mark laid back on"])
def test_a_replaced_part_is_shown(with_the_mark):
    copy, part = marked_photo().copy(), np.s_[100:260, 150:370]
    change = (marked_photo().astype(int) - PHOTO) * with_the_mark
    truth = pasted(copy, np.clip(OTHER + change, 0, 255)[part], 150, 100)
    (mark,) = detect.find_mark(copy, SECRET).marks
    assert mark.message == MESSAGE and [overlap(gap, truth) > 0.6 for gap in mark.replaced] == [True]


def test_a_white_panel_that_was_left_without_the_mark_is_not_called_replaced():
    copy = marked_photo().copy()
    copy[100:, 300:] = 255
    for top in (150, 250, 350):
        cv2.line(copy, (330, top), (570, top), (0, 0, 0))
    (mark,) = detect.find_mark(copy, SECRET).marks
    assert mark.message == MESSAGE and not mark.replaced


@pytest.mark.parametrize("edit", [np.copy, edits.screenshot, edits.COMMON["crop 50%"]])
def test_a_moved_mark_accuses_nobody_wherever_it_ends_up(edit):
    forged = np.clip(OTHER.astype(int) + marked_photo() - PHOTO, 0, 255).astype(np.uint8)
    finding = detect.find_mark(edit(forged), SECRET)
    assert not finding and finding.transplanted and finding.p_value == 1 and not finding.marks
    assert finding.message is None and [mark.message for mark in finding.transplants] == [None]


def test_a_moved_mark_does_not_hide_a_real_one_beside_it():
    forged = np.clip(OTHER.astype(int) + marked_photo(222) - PHOTO, 0, 255).astype(np.uint8)
    finding = detect.find_mark(np.hstack([forged, marked_photo()]), SECRET)
    assert finding.message == MESSAGE and not finding.transplanted
    assert finding.transplants[0].corners[0][0] < WIDTH / 2 < finding.marks[0].corners[0][0]


@pytest.mark.parametrize("tiles", [(7, 6), (48, 1)], ids=["huge", "long"])
def test_a_screenful_of_a_large_picture_is_enough(tiles):
    # The mark at its default strength, without the classifier's part.
    large = Embedding(np.tile(PHOTO, (*tiles, 1)), mark_key(SECRET.current), 7, budget=REFINED).pixels()
    assert detect.find_mark(large[1111:1911, -800:], SECRET).message == 7


@pytest.mark.parametrize(
    "damage", [lambda x: edits.blur(x, 8), lambda x: edits.noise(x, 90), lambda x: edits.jpeg(x, 3)]
)
def test_a_miss_on_a_damaged_copy_says_so(damage):
    finding = detect.find_mark(damage(marked_photo()), SECRET)
    assert not finding and finding.too_damaged and not finding.transplanted


def test_a_miss_on_a_clean_image_does_not():
    assert not any(detect.find_mark(x, SECRET).too_damaged for x in (PHOTO, edits.jpeg(PHOTO, 75)))


def test_the_tries_add_up_to_no_more_than_the_p_value_allows_for():
    keys = [mark_key(secret.current) for secret in (SECRET, secret_number(2))]
    page = edits.screenshot(np.hstack([marked_photo(), marked_photo(222)]))
    for image in (edits.fit(marked_photo(), 200), page):
        tries = [placement.tries for placement in Search(image, keys)]
        assert len(tries) >= 12 and sum(1 / count for count in tries) <= 1


def test_a_thumbnail_is_tried_on_the_grid_of_its_picture_though_its_sides_were_rounded():
    grids = {}
    for height in range(380, 400):
        small = edits.fit(PHOTO[:height], 160)
        if grid.scaled_shape(small.shape[:2]) != grid.grid_shape((height, WIDTH)):
            grids[height] = list(Search(small, [mark_key(SECRET.current)]))
    assert grids
    for height, placements in grids.items():
        assert grid.grid_shape((height, WIDTH)) in [one.patch.colours.shape[:2] for one in placements]
        assert sum(1 / one.tries for one in placements[:8] if one.tries <= 24) <= 0.5


def test_a_pose_shares_its_chance_with_all_of_its_neighbours():
    first = next(
        one for one in Search(marked_photo()[100:230, 200:390], [mark_key(SECRET.current)]) if one.nudged
    )
    shares = [1 / first.nudged(steps).tries for steps in itertools.product(NUDGES, repeat=4)]
    # The first pose has half of the poses' quarter.
    assert sum(shares) == pytest.approx(1 / 8)


def test_a_pose_that_is_a_little_off_is_read_from_a_neighbour():
    crop = edits.jpeg(marked_photo()[100:260, 200:440], 90)
    first = next(one for one in Search(crop, [mark_key(SECRET.current)]) if one.nudged)
    off = replace(
        first.nudged((2, -2, 0, 0)),
        nudged=lambda steps: first.nudged(tuple(np.clip(np.add(steps, (2, -2, 0, 0)), -2, 2))),
    )
    alone, helped = (next(results(one)) for one in (replace(off, nudged=None), off))
    assert helped.p_value < min(1e-6, alone.p_value / 1000)


def test_the_search_never_looks_at_the_scoring_signs():
    key = mark_key(SECRET.current)

    class WavesOnly:
        sync, public = key.sync, key.public

    copy = edits.screenshot(marked_photo())
    for ours, blind in zip(Search(copy, [key]), Search(copy, [WavesOnly()]), strict=True):
        assert np.array_equal(ours.patch.colours, blind.patch.colours) and ours.tries == blind.tries
        assert np.array_equal(ours.patch.valid, blind.patch.valid)


@settings(max_examples=20)
@given(st.integers(30, 300), st.integers(30, 2000), st.sampled_from([(), (3,), (4,)]), st.integers(1, 60))
def test_blocky_images_of_any_shape_give_a_plain_miss(height, width, channels, block):
    cells = np.random.default_rng(block).integers(0, 2, (height // block + 1, width // block + 1, *channels))
    image = np.uint8(255 * cells).repeat(block, 0).repeat(block, 1)[:height, :width]
    finding = detect.find_mark(image, SECRET)
    assert not finding and not finding.transplanted and finding.p_value > 1e-4
