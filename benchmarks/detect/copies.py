"""Copies in which people meet a stolen picture. Each comes with the picture's true outline in it."""

import itertools

import cv2
import numpy as np
import PIL.Image
from PIL import ImageDraw, ImageFont

from stitchmark import edits

_WORDS = ["the", "of", "and", "picture", "shop", "print", "free", "delivery", "reviews", "12", "$40", "new"]


def rectangle(left, top, width, height):
    return np.array([[0, 0], [width, 0], [width, height], [0, height]], float) + np.array([left, top])


def _part(rng, picture, width, height):
    top, left = (
        rng.integers(side - kept + 1) for side, kept in zip(picture.shape, (height, width), strict=False)
    )
    return picture[top : top + height, left : left + width]


def covering(picture, width, height):
    """Scaled to fill this size, with the rest cut off."""
    factor = max(width / picture.shape[1], height / picture.shape[0])
    return edits.rescale(picture, factor * 1.002)[:height, :width]


def page(rng, others, width, height):
    """A light or dark web page, with text and unmarked pictures."""
    unit, dark = max(1, width // 1920), rng.random() < 0.3
    sheet = PIL.Image.new("RGB", (width, height), "#18191a" if dark else "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(15 * unit)
    draw.rectangle((0, 0, width, 56 * unit), fill="steelblue")
    for top in range(70 * unit, height, 24 * unit):
        words = " ".join(rng.choice(_WORDS, rng.integers(5, 45)))
        draw.text((20 * unit, top), words, fill="#ddd" if dark else "#222", font=font)
    for top in range(80 * unit, height - 200 * unit, 230 * unit):
        shown = covering(others[rng.integers(len(others))], 300 * unit, 200 * unit)
        sheet.paste(PIL.Image.fromarray(shown), (width - 320 * unit, top))
    return np.array(sheet)


def screenshot(rng, picture, others, size=(1920, 1080), width=400):
    shown = edits.fit(edits.rescale(picture, width / picture.shape[1]), size[1] - 100)
    sheet, (height, width) = page(rng, others, *size), shown.shape[:2]
    left, top = rng.integers(20, size[0] * 0.8 - width), rng.integers(60, size[1] - height)
    sheet[top : top + height, left : left + width] = shown
    return sheet, rectangle(left, top, width, height)


def photo_of_screen(rng, picture, others, off=0.13, margin=0.18):
    """Corners moved by up to `off` of the sides, then blur, uneven light, noise and JPEG.

    With a margin, a dim room lies around the picture. With a negative one, its edges are out of the frame.
    """
    picture = edits.rescale(picture, 900 / max(picture.shape))
    sides = np.array(picture.shape[1::-1])
    size = np.rint(sides * (1 + 2 * margin)).astype(int).tolist()
    flat = rectangle(0, 0, *sides)
    seen = flat + sides * (margin + rng.uniform(-off, off, (4, 2)))
    warp = cv2.getPerspectiveTransform(np.float32(flat), np.float32(seen))
    room = 0.5 * edits.blur(covering(others[rng.integers(len(others))], *size), 2)
    inside = cv2.warpPerspective(np.ones(picture.shape, np.float32), warp, size)
    shot = cv2.warpPerspective(
        np.float32(picture), warp, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
    )
    light = cv2.resize(rng.uniform(0.7, 1.1, (3, 3)), size, interpolation=cv2.INTER_CUBIC)[..., None]
    shot = cv2.GaussianBlur(inside * shot + (1 - inside) * room, (0, 0), 1.0) * light
    shot = np.clip(np.rint(shot + rng.normal(0, 3, shot.shape)), 0, 255).astype(np.uint8)
    return edits.jpeg(shot, 85), seen


def collage(rng, picture, others):
    """Twelve pictures edge to edge, of which the marked one is 8%."""
    shown = edits.rescale(picture, 420 / np.sqrt(picture.shape[0] * picture.shape[1]))
    (height, width), place = shown.shape[:2], rng.integers(12)
    cells = [covering(others[index], width, height) for index in rng.choice(len(others), 12, replace=False)]
    cells[place] = shown
    sheet = np.vstack([np.hstack(cells[first : first + 4]) for first in (0, 4, 8)])
    return edits.jpeg(sheet, 85), rectangle(place % 4 * width, place // 4 * height, width, height)


def cut_out(rng, picture, others):
    """An oval of 15% of the picture, at 70% to 100% of its size, in another photo of the picture's size."""
    height, width = picture.shape[:2]
    share = np.sqrt(0.15 * 4 / np.pi)
    part = edits.rescale(_part(rng, picture, int(width * share), int(height * share)), rng.uniform(0.7, 1))
    host = covering(others[rng.integers(len(others))], width, height).copy()
    top, left = rng.integers(height - part.shape[0]), rng.integers(width - part.shape[1])
    angles, half = np.linspace(0, 2 * np.pi, 48, endpoint=False), np.array(part.shape[1::-1]) / 2
    oval = half + half * np.column_stack([np.cos(angles), np.sin(angles)])
    inside = cv2.fillPoly(np.zeros(part.shape[:2], np.uint8), [np.int32(oval)], 1) > 0
    host[top : top + part.shape[0], left : left + part.shape[1]][inside] = part[inside]
    return edits.jpeg(host, 92), oval + np.array([left, top])


def detail(rng, picture, others, size):
    return _part(rng, picture, *size).copy(), rectangle(0, 0, *size)


def crop(rng, picture, others):
    """10% of the area, at JPEG 85."""
    part, outline = detail(rng, picture, others, [round(side * 0.1**0.5) for side in picture.shape[1::-1]])
    return edits.jpeg(part, 85), outline


def thumbnails(rng, pictures, others, width=240):
    """A page with every picture in a grid. Gives each one's outline."""
    sheet, outlines = page(rng, others, 1920, 1080), []
    sheet[60:, :1580] = sheet[60, 0]
    for index, picture in enumerate(pictures):
        shown = edits.fit(picture, width)
        left, top = 24 + index % 6 * (width + 16), 80 + index // 6 * (width + 8)
        sheet[top : top + shown.shape[0], left : left + shown.shape[1]] = shown
        outlines.append(rectangle(left, top, *shown.shape[1::-1]))
    return sheet, outlines


def overlap(outline, truth, shape):
    """Intersection over union of two polygons, inside the image."""
    ours, true = (
        cv2.fillPoly(np.zeros(shape[:2], np.uint8), [np.int32(np.rint(p))], 1) for p in (outline, truth)
    )
    return (ours & true).sum() / (ours | true).sum()


def replaced(rng, picture, others):
    """9% of the picture covered by another, at JPEG 85. The outline is that part's."""
    height, width = (round(0.3 * side) for side in picture.shape[:2])
    copy, (top, left) = picture.copy(), (rng.integers(0.7 * side) for side in picture.shape[:2])
    copy[top : top + height, left : left + width] = covering(others[rng.integers(len(others))], width, height)
    return edits.jpeg(copy, 85), rectangle(left, top, width, height)


def comic_strip(panels, height):
    """800 px wide, with white between the panels."""
    rows = []
    for panel in itertools.cycle(panels):
        rows += [
            edits.resize(panel, 800, panel.shape[0] * 800 // panel.shape[1]),
            np.full((80, 800, 3), 255, "u1"),
        ]
        if sum(map(len, rows)) >= height:
            return np.vstack(rows)[:height]
