"""Many made-up works from few pictures: zoomed, recoloured, darkened, smoothed, or turned into line art."""

import cv2
import numpy as np
import PIL.Image

SIDE, PIECE = 1024, 768  # A work's side as SDXL sees it, and the side of what is kept of each.
# Each kind's share, and the range of its enlargement.
KINDS = {
    "painting": (0.6, (0.9, 2.0)),
    "photo": (0.16, (1.0, 2.8)),
    "wallpaper": (0.14, (0.8, 1.2)),
    "drawing": (0.1, (0.7, 1.8)),
}


def resized(picture, side):
    return np.asarray(PIL.Image.fromarray(picture).resize((side, side), PIL.Image.Resampling.BICUBIC))


def recoloured(rng, picture):
    values = np.float32(picture) / 255
    grey = values.mean(2, keepdims=True)
    if rng.random() < 0.3:
        values = values[..., rng.permutation(3)]
    values = grey + rng.uniform(0.6, 1.3) * (values - grey)
    values = values.clip(0, 1) ** np.float32(np.exp(rng.normal(0, 0.2)))
    if rng.random() < 0.15:
        values = values**1.5 * rng.uniform(0.35, 0.8)
    if rng.random() < 0.12:
        values = cv2.GaussianBlur(values, (0, 0), rng.uniform(0.6, 2))
    return np.uint8(np.rint(255 * values))


def inked(rng, picture):
    """Dark outlines, on white or on a few flat colours."""
    soft = cv2.GaussianBlur(picture, (0, 0), rng.uniform(2, 5))
    edges = cv2.Canny(soft, 15, rng.uniform(25, 50))
    ink = cv2.GaussianBlur(cv2.dilate(edges, np.ones((rng.integers(1, 5),) * 2)), (0, 0), 0.7) / 255
    fill = cv2.GaussianBlur(soft // 64 * 64 + 63, (0, 0), 0.6) if rng.random() < 0.6 else 255 + 0 * soft
    return np.uint8(fill * (1 - ink[..., None]))


def made_up(pictures, seed):
    """A uint8 piece of a work, as SDXL sees it. A small file has less fine detail."""
    rng = np.random.default_rng(seed)
    kind = rng.choice(list(KINDS), p=[share for share, _ in KINDS.values()])
    picture = pictures[kind][rng.integers(len(pictures[kind]))]
    side = round(PIECE / rng.uniform(*KINDS[kind][1]))
    picture = np.pad(
        picture, [(0, max(0, side - length)) for length in picture.shape[:2]] + [(0, 0)], "symmetric"
    )
    top, left = (rng.integers(length - side + 1) for length in picture.shape[:2])
    picture = picture[top : top + side, left : left + side, :][:, :: rng.choice([-1, 1])]
    picture = recoloured(rng, np.rot90(picture, rng.integers(4)).copy())
    if kind != "drawing" and rng.random() < 0.05:
        picture = inked(rng, resized(picture, PIECE))
    if rng.random() < 0.06:
        picture = np.repeat(picture[..., 1:2], 3, 2)
    file_side = 512 * 2 ** rng.uniform(0, rng.choice([1.3, 2.2]))
    if file_side < SIDE:
        picture = resized(picture, round(PIECE * file_side / SIDE))
    return resized(picture, PIECE)
