"""A mark counts for its own picture, and for no other."""

import cv2
import numpy as np
import pytest
from marked_samples import MESSAGE, PHOTO, SECRET, marked_photo, secret_number
from scipy import linalg

import detect
from ganmark import message, reading
from ganmark.bands import TO_YCC, Patch
from ganmark.embedding import REFINED, Embedding
from ganmark.keyed import mark_key
from ganmark.significance import log_tail
from stitchmark import edits

VICTIM = np.roll(PHOTO[::-1], 150, 1)
MARKED = marked_photo().astype(np.float32)
DETAIL = MARKED - cv2.GaussianBlur(MARKED, (0, 0), 1.5)
DIFFERENCE = MARKED - PHOTO


def plus(image, change):
    return np.clip(np.rint(image + change), 0, 255).astype(np.uint8)


@pytest.mark.parametrize("times", [1, 3, -2])
def test_the_exact_difference_on_another_picture_is_a_transplant(times):
    finding = detect.find_mark(plus(VICTIM, times * DIFFERENCE), SECRET)
    assert (finding.found, finding.transplanted, finding.message) == (False, True, None)


@pytest.mark.parametrize(
    "lifted", [0.7 * DETAIL, MARKED - edits.denoise(marked_photo())], ids=["detail", "noise"]
)
def test_lifted_detail_accuses_no_other_picture(lifted):
    assert not detect.find_mark(plus(VICTIM, lifted), SECRET)


def test_a_patch_of_texture_on_other_grey_levels_is_not_found_but_a_real_piece_is():
    host, window = np.full_like(PHOTO, 128), np.s_[:190, 400:]
    host[:, :150] = VICTIM[:, :150]
    graft, piece = host.copy(), host.copy()
    graft[window] = plus(128, MARKED - cv2.GaussianBlur(MARKED, (0, 0), 10))[window]
    piece[window] = marked_photo()[window]
    finding = detect.find_mark(graft, SECRET)
    assert finding.score > 9 and not finding
    assert detect.find_mark(piece, SECRET)


def blurred(image, sigma):
    return cv2.GaussianBlur(np.float32(image), (0, 0), sigma)


def blended(host, lifted, window):
    weight = np.zeros(host.shape[:2], np.float32)
    weight[window] = 1
    return plus(host, blurred(weight, 3)[..., None] * (lifted - host))


@pytest.mark.parametrize(
    ("sigma", "window"),
    [(40, np.s_[:190, 400:]), (9, np.s_[:, 400:])],
    ids=["with its shading", "over a third of the picture"],
)
def test_shapes_that_are_blended_into_other_colours_are_not_found(sigma, window):
    host = VICTIM[..., ::-1] // 2 + 64
    finding = detect.find_mark(blended(host, MARKED + blurred(host - MARKED, sigma), window), SECRET)
    assert finding.score > 8 and not finding and finding.p_value > 1e-6


def test_a_plain_piece_counts_if_it_is_pasted_on_but_not_if_it_is_blended_in():
    window, alike = np.s_[15:215, 430:585], VICTIM.copy()
    alike[:280, 340:] = plus(0, blurred(PHOTO, 25))[:280, 340:]
    hidden = detect.find_mark(blended(alike, MARKED, window), SECRET)
    assert hidden.score > 9 and not hidden
    unlike = VICTIM[..., ::-1].copy()
    unlike[window] = marked_photo()[window]
    assert detect.find_mark(unlike, SECRET)


def test_the_lattices_are_bound_to_brightness_and_only_the_finer_one_to_colour():
    def lattices(colours):
        patch = Patch.whole(marked_photo())
        return reading.Reading.of(
            mark_key(SECRET.current), Patch(colours(patch.colours), patch.origin)
        ).bands[-2:]

    intact = lattices(np.copy)
    assert intact.min() > 15 and np.abs(lattices(lambda colours: colours + 35)).max() < 4
    finer, coarser = lattices(lambda colours: colours @ TO_YCC[0])
    assert finer < 0.4 * intact[0] and coarser == pytest.approx(intact[1], rel=0.01)


def test_noise_that_gives_flat_cells_shapes_does_not_pass_for_a_transplant():
    smooth = np.hstack([PHOTO[:, 200:260], plus(0, blurred(PHOTO, 40))[:, 60:]])
    marked = Embedding(smooth, mark_key(SECRET.current), MESSAGE, budget=REFINED).pixels()
    grain = cv2.resize(
        np.random.default_rng(0).normal(0, 6, (66, 100)), (600, 400), interpolation=cv2.INTER_CUBIC
    )
    assert detect.find_mark(plus(marked, grain[..., None]), SECRET)


def test_the_difference_on_a_blank_page_is_not_found():
    assert not detect.find_mark(plus(np.full_like(PHOTO, 128), DIFFERENCE), SECRET)


@pytest.mark.parametrize(
    "edit",
    [
        lambda image: plus(image, -4.5 * DETAIL / DETAIL.std()),
        lambda image: cv2.medianBlur(image, 3),
        lambda image: edits.jpeg(edits.fit(image, 200), 75),
        edits.sepia,
    ],
    ids=["detail subtracted", "median", "thumbnail", "sepia"],
)
def test_the_picture_itself_keeps_its_mark(edit):
    assert detect.find_mark(edit(marked_photo()), SECRET).bound


def test_the_p_value_is_no_smaller_than_chance_makes_it():
    # Another secret's mark, on a repeating texture: nothing about it is random but the key.
    patch = Patch.whole(np.tile(marked_photo()[100:132, 200:232], (3, 3, 1)))
    scores = [reading.Reading.of(mark_key(secret_number(n).current), patch).z for n in range(2, 102)]
    p_values = np.exp([log_tail(z, reading.TRIES) for z in scores])
    assert np.sum(p_values < 0.2) <= 20 and p_values.min() > 1e-3 and np.median(scores) > 2


def test_the_transform_scores_every_symbol():
    values = np.random.default_rng(0).normal(size=(2, 64)).astype(np.float32)
    np.testing.assert_allclose(message.walsh_hadamard(values, 6), values @ linalg.hadamard(64), atol=1e-4)


def test_a_message_is_right_or_absent_at_any_noise():
    code, rng = mark_key(SECRET.current).tables.code, np.random.default_rng(0)
    number = MESSAGE << 32 | 1
    signs = message.codeword(code, message.quarters_of(number))
    read = [
        message.decode(code, (signs + rng.normal(0, noise, signs.shape)).astype(np.float32))
        for noise in np.linspace(2, 10, 40)
    ]
    assert read[:8] == [[number]] * 8 and read[-8:] == [[]] * 8
    assert all(one in ([], [number]) for one in read)


def test_only_the_likeliest_message_is_confirmed_by_a_lower_score():
    code, quarters = mark_key(SECRET.current).tables.code, message.quarters_of(MESSAGE)
    slots, check = message.codeword(code, quarters), np.s_[-message.CHECK_SLOTS :]
    slots[check][:522] *= -1
    assert message.check_scores(code, slots, quarters[None]) == pytest.approx(6.6, abs=0.01)
    assert message.decode(code, slots) == [MESSAGE]
    rival = message.codeword(code, message.quarters_of(MESSAGE + 1))
    rival[check] = 0
    assert message.decode(code, slots + 2 * rival) == []
    assert 1 / message.FIRST_TRIES + (3**4 - 1) / message.OTHER_TRIES <= 1
