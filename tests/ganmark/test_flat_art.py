import io

import numpy as np
import pytest
from image_samples import saved
from marked_samples import MESSAGE, PHOTO, SECRET
from PIL import Image, ImageDraw, ImageFont

import detect
import ganmark
from ganmark.pixel_art import blocks_of
from stitchmark import edits
from stitchmark.imagefile import read_pixels
from stitchmark_app.main import dispatch, parse


def marked_file(content, refine=False):
    result = ganmark.mark_file(content, SECRET, MESSAGE, refine)
    assert not result.weak and detect.find_mark(read_pixels(result.content), SECRET).message == MESSAGE
    return result.content


@pytest.mark.parametrize("refine", [False, True])
def test_white_margins_stay_pure_up_to_the_picture(refine):
    page = np.pad(PHOTO, [(90, 90), (30, 30), (0, 0)], constant_values=255)
    marked = read_pixels(marked_file(saved(page, "PNG"), refine)).copy()
    marked[90:-90, 30:-30] = 255
    assert marked.min() == 255


def test_black_ink_gets_no_other_and_bare_paper_none():
    inks = np.zeros((600, 700, 4), np.uint8)
    inks[100:500, 50:650, 3] = 255 - edits.resize(PHOTO, 600, 400)[..., 1]
    content = saved(Image.frombytes("CMYK", (700, 600), inks.tobytes()), "TIFF")
    after = np.asarray(Image.open(io.BytesIO(marked_file(content))))
    assert not after[..., :3].any() and not after[:100].any()


@pytest.mark.parametrize("size", [(960, 672), (880, 616)])
def test_a_sprite_keeps_its_blocks_and_stays_small(size):
    sprite = Image.fromarray(PHOTO).resize((160, 112)).quantize(16, dither=0).resize(size, Image.NEAREST)
    content = marked_file(saved(sprite, "PNG"))
    assert len(content) < 7 * len(saved(sprite, "PNG"))
    assert [len(starts) for starts in blocks_of(read_pixels(content))] == [112, 160]
    assert blocks_of(PHOTO) is None


def text_page():
    page, rng = Image.new("L", (900, 1100), 255), np.random.default_rng(0)
    for top in range(60, 1040, 35):
        line = "".join(rng.choice(list("etaoinshrdlu  "), 72))
        ImageDraw.Draw(page).text((60, top), line, font=ImageFont.load_default(22), fill=0)
    return page


def line_art():
    page = Image.new("L", (700, 520), 255)
    for step in range(5):
        ImageDraw.Draw(page).ellipse(
            (40 + 50 * step, 60, 300 + 45 * step, 200 + 35 * step), outline=0, width=3
        )
    return page


def test_a_page_of_text_keeps_its_message_through_an_upload():
    marked = read_pixels(marked_file(saved(text_page(), "PNG")))
    assert ganmark.psnr(np.array(text_page()), marked) > 39
    assert detect.find_mark(edits.webp(marked, 75), SECRET).message == MESSAGE


def test_a_few_thin_lines_keep_a_mark_through_an_upload_but_are_too_weak_for_a_message():
    plain, named = (ganmark.mark_file(saved(line_art(), "PNG"), SECRET, n, False) for n in (None, MESSAGE))
    assert (plain.weak, named.weak) == (False, True)
    assert detect.find_mark(edits.webp(read_pixels(plain.content), 75), SECRET)


def test_a_logo_that_an_upload_would_strip_is_reported_as_weak(tmp_path, capsys):
    logo = Image.new("RGBA", (1024, 1024))
    ImageDraw.Draw(logo).ellipse((212, 120, 812, 720), outline="black", width=60)
    ImageDraw.Draw(logo).text((200, 760), "STUDIO", font=ImageFont.load_default(170), fill="black")
    with pytest.warns(ganmark.WeakMarkWarning):
        assert detect.find_mark(ganmark.mark(logo, SECRET, 7, refine=False), SECRET).message == 7
    logo.save(tmp_path / "logo.png")
    SECRET.save(tmp_path / "secret")
    line = ["mark", tmp_path / "logo.png", "--secret", tmp_path / "secret", "--out", tmp_path / "out"]
    assert dispatch(parse(["stitchmark", *map(str, line), "--no-refine", "--message", "7"])) == 1
    assert "weak" in capsys.readouterr().out
