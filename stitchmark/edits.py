"""What happens to an image once it is published.

Each edit takes a uint8 array, H×W×3 or H×W, and returns a new one with the same channels.
The same arguments always give the same result.
"""

import io
from collections.abc import Callable
from functools import partial

import cv2
import numpy as np
import PIL.Image
from PIL import ImageDraw, ImageEnhance, ImageFilter, ImageFont

from stitchmark.errors import InputError

Edit = Callable[[np.ndarray], np.ndarray]

_pil = PIL.Image.fromarray
_SEPIA = np.array([[0.393, 0.769, 0.189], [0.349, 0.686, 0.168], [0.272, 0.534, 0.131]])
_TEXT = "The quick brown fox jumps over the lazy dog, and 12 more follow it home. "


def _recompress(image: np.ndarray, format: str, quality: int) -> np.ndarray:
    original, file = _pil(image), io.BytesIO()
    original.save(file, format, quality=quality)
    return np.array(PIL.Image.open(file).convert(original.mode))


def jpeg(image: np.ndarray, quality: int) -> np.ndarray:
    return _recompress(image, "JPEG", quality)


def webp(image: np.ndarray, quality: int) -> np.ndarray:
    return _recompress(image, "WEBP", quality)


def resize(image: np.ndarray, width: int, height: int) -> np.ndarray:
    """Bicubic and anti-aliased."""
    return np.array(_pil(image).resize((width, height), PIL.Image.Resampling.BICUBIC))


def stretch(image: np.ndarray, across: float, down: float) -> np.ndarray:
    height, width = image.shape[:2]
    return resize(image, max(1, round(width * across)), max(1, round(height * down)))


def rescale(image: np.ndarray, factor: float) -> np.ndarray:
    return stretch(image, factor, factor)


def fit(image: np.ndarray, side: int) -> np.ndarray:
    """Shrink, if need be, until the longer side is `side` pixels."""
    return rescale(image, min(1, side / max(image.shape[:2])))


def crop(image: np.ndarray, area: float) -> np.ndarray:
    """Keep this share of the area: off centre, and at odd offsets, so off every block grid."""
    if not 0 < area <= 1:
        raise InputError(f"A crop keeps a share of the area above 0 and up to 1, but got {area}.")

    def span(length: int, place: float) -> slice:
        kept = max(1, round(length * area**0.5))
        start = min(int((length - kept) * place) | 1, length - kept)
        return slice(start, start + kept)

    return image[span(image.shape[0], 0.31), span(image.shape[1], 0.63)].copy()


def shift(image: np.ndarray, dx: int, dy: int) -> np.ndarray:
    """Move right by `dx` and down by `dy` pixels; the edge is mirrored into the gap."""
    move = np.array([[1, 0, dx], [0, 1, dy]], np.float32)
    size = (image.shape[1], image.shape[0])
    return cv2.warpAffine(image, move, size, flags=cv2.INTER_NEAREST, borderMode=cv2.BORDER_REFLECT)


def mirror(image: np.ndarray) -> np.ndarray:
    return image[:, ::-1].copy()


def rotate(image: np.ndarray, degrees: float) -> np.ndarray:
    """Turn anticlockwise. Quarter turns are exact; others keep the frame, with black corners."""
    return np.array(_pil(image).rotate(degrees, PIL.Image.Resampling.BICUBIC, expand=degrees % 90 == 0))


def greyscale(image: np.ndarray) -> np.ndarray:
    return saturation(image, 0)


def saturation(image: np.ndarray, factor: float) -> np.ndarray:
    return np.array(ImageEnhance.Color(_pil(image)).enhance(factor))


def brightness(image: np.ndarray, factor: float = 1.3) -> np.ndarray:
    return np.array(ImageEnhance.Brightness(_pil(image)).enhance(factor))


def contrast(image: np.ndarray, factor: float) -> np.ndarray:
    return np.array(ImageEnhance.Contrast(_pil(image)).enhance(factor))


def gamma(image: np.ndarray, exponent: float) -> np.ndarray:
    return cv2.LUT(image, np.rint(255 * np.linspace(0, 1, 256) ** exponent).astype(np.uint8))


def sepia(image: np.ndarray) -> np.ndarray:
    """A grey image has no channels to tint, and stays as it is."""
    return image.copy() if image.ndim == 2 else cv2.transform(image, _SEPIA)


def sharpen(image: np.ndarray, amount: float = 1.5) -> np.ndarray:
    return np.array(_pil(image).filter(ImageFilter.UnsharpMask(2, round(100 * amount), threshold=0)))


def blur(image: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), sigma)


def noise(image: np.ndarray, sigma: float, seed: int = 0) -> np.ndarray:
    """Add Gaussian noise; `sigma` is in grey levels (0 to 255)."""
    grain = np.random.default_rng(seed).standard_normal(image.shape, np.float32)
    return np.clip(np.rint(image + sigma * grain), 0, 255).astype(np.uint8)


def denoise(image: np.ndarray, strength: float = 10) -> np.ndarray:
    """Smooth away differences of about `strength` grey levels and keep edges (a bilateral filter)."""
    return cv2.bilateralFilter(image, 7, 3 * strength, 2)


def caption(image: np.ndarray, text: str = "Seen on the internet today") -> np.ndarray:
    """Cover the lowest seventh with a black band and white text."""
    canvas = _pil(image).copy()
    width, height = canvas.size
    draw, font = ImageDraw.Draw(canvas), ImageFont.load_default(max(6, min(height // 12, width // 16)))
    draw.rectangle((0, height * 6 // 7, width, height), fill="black")
    draw.text((width / 2, height * 13 / 14), text, fill="white", font=font, anchor="mm")
    return np.array(canvas)


def screenshot(image: np.ndarray, factor: float = 0.8) -> np.ndarray:
    """The image at another scale in a page of text, where it takes up under half of the area."""
    shown = _pil(rescale(image, factor))
    page = PIL.Image.new(shown.mode, (shown.width * 3 // 2 + 40, shown.height * 3 // 2 + 80), "white")
    draw = ImageDraw.Draw(page)
    draw.rectangle((0, 0, page.width, 36), fill="steelblue")
    font = ImageFont.load_default(15)
    for line, top in enumerate(range(48, page.height, 22)):
        draw.text((12, top), (_TEXT * (2 + page.width // 400))[line * 7 % 60 :], fill="black", font=font)
    page.paste(shown, (shown.width // 7 + 13, shown.height // 5 + 51))
    return np.array(page)


def chain(*edits: Edit) -> Edit:
    """One edit that applies these in order."""

    def apply(image: np.ndarray) -> np.ndarray:
        for edit in edits:
            image = edit(image)
        return image

    return apply


COMMON: dict[str, Edit] = {
    "none": np.copy,
    "jpeg 80": partial(jpeg, quality=80),
    "jpeg 50": partial(jpeg, quality=50),
    "jpeg 30": partial(jpeg, quality=30),
    "half size": partial(rescale, factor=0.5),
    "crop 50%": partial(crop, area=0.5),
    "crop 25%": partial(crop, area=0.25),
    "mirror": mirror,
    "turn 90": partial(rotate, degrees=90),
    "turn 5": partial(rotate, degrees=5),
    "greyscale": greyscale,
    "brightness 1.3": partial(brightness, factor=1.3),
    "blur 1.5": partial(blur, sigma=1.5),
    "noise 10": partial(noise, sigma=10),
    "crop, scale, jpeg": chain(
        partial(crop, area=0.8), partial(rescale, factor=0.7), partial(jpeg, quality=70)
    ),
}

PUBLISHED: dict[str, Edit] = {
    "turn 17": partial(rotate, degrees=17),
    "turn 45": partial(rotate, degrees=45),
    "turn 133": partial(rotate, degrees=133),
    "turn 251": partial(rotate, degrees=251),
    "wider 1.2": partial(stretch, across=1.2, down=1),
    "narrower 0.75": partial(stretch, across=0.75, down=1),
    "4:3 to 16:9": partial(stretch, across=1.1, down=0.825),
    "enlarge 1.6": partial(rescale, factor=1.6),
    "sepia": sepia,
    "contrast 1.5": partial(contrast, factor=1.5),
    "saturation 1.8": partial(saturation, factor=1.8),
    "gamma 0.7": partial(gamma, exponent=0.7),
    "sharpen": sharpen,
    "denoise": denoise,
    "webp 75": partial(webp, quality=75),
    "caption": caption,
    "screenshot 0.8": partial(screenshot, factor=0.8),
    "screenshot 1.25": partial(screenshot, factor=1.25),
}
