"""Users' images on the way in and out. In between, everything is a uint8 array."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
import PIL.Image

from stitchmark.errors import InputError

type Image = np.ndarray | PIL.Image.Image

MAX_PIXELS = 250_000_000
LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_BAND_PIXELS = 1 << 19


def check_size(width: int, height: int) -> None:
    if width < 1 or height < 1:
        raise InputError(f"An image needs at least one pixel, but this one is {width}×{height}.")
    if width * height > MAX_PIXELS:
        raise InputError(
            f"An image may have up to {MAX_PIXELS // 10**6} megapixels, but this one is {width}×{height}. "
            "Scale it down first."
        )


def as_array(image: Image) -> np.ndarray:
    """The image as uint8 H×W (grey), H×W×3 (RGB) or H×W×4 (RGBA). It may share memory with `image`."""
    if isinstance(image, PIL.Image.Image):
        return Samples.from_pil(image).pixels()
    if not isinstance(image, np.ndarray):
        raise InputError(
            f"An image is a uint8 array or a PIL image, but got {type(image).__name__}. "
            "Read a file with stitchmark.imagefile.read_pixels; convert a tensor with np.asarray."
        )
    if image.dtype != np.uint8:
        raise InputError(
            f"An image array must be uint8 (0 to 255), but got {image.dtype}. "
            "For floats from 0 to 1, pass np.round(image * 255).astype(np.uint8)."
        )
    if image.ndim < 2 or image.shape[2:] not in ((), (3,), (4,)):
        raise InputError(
            f"An image array is H×W, H×W×3 or H×W×4, but got shape {image.shape}. "
            "Pass one image, with channels last and no axis of length 1 for grey."
        )
    check_size(image.shape[1], image.shape[0])
    return np.ascontiguousarray(image)


def like(original: Image, array: np.ndarray) -> Image:
    """`array`, a changed copy of `as_array(original)`, as the kind of image that `original` is.

    A PIL image keeps its mode and `info`, except that modes which cannot hold a faint change
    (1, P, a transparent colour key) become L, LA, RGB or RGBA.
    """
    if isinstance(original, np.ndarray):
        _check_change(original.shape, array)
        return array
    image = Samples.from_pil(original).changed_to(array).to_pil()
    if original.mode in ("I", "I;16B", "I;16L", "I;16N"):
        image = image.convert("I").convert(original.mode)
    elif original.mode in ("YCbCr", "HSV", "LAB", "RGBX", "RGBa", "La"):
        image = image.convert(original.mode)
    # These two point into a palette, or name a colour that the change has moved.
    image.info = {k: v for k, v in original.info.items() if k not in ("transparency", "background")}
    return image


def flatten(array: np.ndarray, background: int = 255) -> np.ndarray:
    """uint8 H×W×3, as the image shows on a page whose grey level is `background`."""
    if array.ndim == 2:
        return cv2.cvtColor(array, cv2.COLOR_GRAY2RGB)
    if array.shape[2] == 3:
        return array
    layer = PIL.Image.fromarray(array)
    page = PIL.Image.new("RGB", layer.size, (background,) * 3)
    page.paste(layer, mask=layer)
    return _copy_out(page)


@dataclass(frozen=True)
class Samples:
    """An image as it is stored, which may be deeper than 8 bits or made of inks.

    Attributes:
        values: H×W×channels: the colours, then alpha if there is any, then channels that are only carried.
        colours: 1 for grey, 3 for RGB, 4 for CMYK.
        top: The value of a full sample, such as 1023 for 10 bits.
    """

    values: np.ndarray
    colours: int
    alpha: bool = False
    top: int = 255
    premultiplied: bool = False

    @classmethod
    def of(cls, values: np.ndarray, top: int = 255, premultiplied: bool = False) -> Samples:
        """Grey or RGB, each with or without alpha, told apart by the number of channels."""
        values = np.atleast_3d(values)
        channels = values.shape[2]
        return cls(values, 1 if channels < 3 else 3, channels in (2, 4), top, premultiplied)

    @classmethod
    def from_pil(cls, image: PIL.Image.Image) -> Samples:
        check_size(*image.size)
        if image.mode == "F":
            raise InputError("A PIL image of floats (mode F) has no fixed range. Convert it to mode L.")
        if image.mode.startswith("I"):
            values = np.asarray(image)
            if values.min() < 0 or values.max() > 65535:
                raise InputError(
                    f"A PIL image of mode I must lie within 0 to 65535, but this one spans "
                    f"{values.min()} to {values.max()}. Rescale it."
                )
            return cls.of(values.astype(np.uint16), 65535)
        if image.mode == "CMYK":
            return cls(_copy_out(image), colours=4)
        mode = "L" if image.mode in ("1", "L", "LA", "La") else "RGB"
        mode += "A" if image.has_transparency_data else ""
        return cls.of(_copy_out(image if image.mode == mode else image.convert(mode)))

    def squeezed(self) -> np.ndarray:
        """`values` as encoders want them: H×W if there is one channel."""
        return self.values[..., 0] if self.values.shape[2] == 1 else self.values

    def to_pil(self) -> PIL.Image.Image:
        height, width = self.values.shape[:2]
        if self.colours == 4:
            return PIL.Image.frombytes("CMYK", (width, height), self.values.tobytes())
        return PIL.Image.fromarray(self.squeezed())

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of `pixels()`."""
        return self.values.shape[:2] + ((4,) if self.alpha else () if self.colours == 1 else (3,))

    def pixels(self) -> np.ndarray:
        """The 8-bit grey, RGB or RGBA view that marks and cloaks work on."""
        if self._is_plain():
            return self.values.reshape(self.shape)
        pixels = np.atleast_3d(np.empty(self.shape, np.uint8))
        for rows in _bands(*self.shape[:2]):
            pixels[rows] = self._view(self.values[rows])
        return pixels.reshape(self.shape)

    def changed_to(self, pixels: np.ndarray) -> Samples:
        """These samples plus the difference between `pixels` and `pixels()`, so finer detail stays."""
        _check_change(self.shape, pixels)
        pixels = np.atleast_3d(pixels)
        if self._is_plain():
            return replace(self, values=np.ascontiguousarray(pixels))
        values = self.values.copy()
        for rows in _bands(*self.shape[:2]):
            change = pixels[rows].astype(np.float32) - self._view(values[rows])
            moved = values[rows] + self._stored_change(values[rows], change) * (self.top / 255)
            values[rows] = np.clip(np.rint(moved), 0, self.top)
        return replace(self, values=values)

    def _is_plain(self) -> bool:
        as_shown = (self.colours, self.alpha, self.values.shape[2]) in ((1, 0, 1), (3, 0, 3), (3, 1, 4))
        return as_shown and self.top == 255 and not self.premultiplied

    def _view(self, values: np.ndarray) -> np.ndarray:
        unit = values / np.float32(self.top)
        colour, alpha = unit[..., : self.colours], unit[..., self.colours : self.colours + 1]
        if self.premultiplied:
            colour = np.minimum(colour / np.maximum(alpha, 1e-6), 1)
        if self.colours == 4:
            colour = (1 - colour[..., :3]) * (1 - colour[..., 3:])
        if self.alpha:
            colour = np.dstack([np.broadcast_to(colour, (*colour.shape[:2], 3)), alpha])
        return np.rint(colour * 255)

    def _stored_change(self, values: np.ndarray, change: np.ndarray) -> np.ndarray:
        colour = change[..., :3]
        if self.colours == 1 and self.alpha:
            colour = (colour @ LUMA)[..., None]
        elif self.colours == 4:
            # Black ink moves only where there is some. The gain makes up for inks that hide each other,
            # and is capped so that a faint change on screen is also a faint change in print.
            black = values[..., 3:4] / np.float32(self.top)
            hidden = values[..., :3].mean(axis=2, keepdims=True, dtype=np.float32) / self.top * black
            colour = -np.dstack([colour, (colour @ LUMA)[..., None] * black]) / np.maximum(1 - hidden, 1 / 3)
            # Where black is the only ink, it stays so: other inks would print as coloured fringes.
            black_alone = -(change[..., :3] @ LUMA)[..., None] * (0, 0, 0, 1)
            colour = np.where(values[..., :3].any(axis=2, keepdims=True), colour, black_alone)
        if self.premultiplied:
            colour = colour * (values[..., self.colours, None] / np.float32(self.top))
        stored = np.zeros(values.shape, np.float32)
        stored[..., : self.colours] = colour
        if self.alpha:
            stored[..., self.colours] = change[..., 3]
        return stored


def _check_change(shape: tuple[int, ...], array: np.ndarray) -> None:
    if array.shape != shape or array.dtype != np.uint8:
        raise InputError(
            f"Changed pixels must be uint8 of the original's shape {shape}, "
            f"but got {array.dtype} of shape {array.shape}."
        )


def _bands(height: int, width: int) -> list[slice]:
    step = max(1, _BAND_PIXELS // width)
    return [slice(top, min(top + step, height)) for top in range(0, height, step)]


def _copy_out(image: PIL.Image.Image) -> np.ndarray:
    # np.array(image) would hold two more whole copies for a moment.
    values = np.empty((image.height, image.width, len(image.getbands())), np.uint8)
    for rows in _bands(image.height, image.width):
        values[rows] = np.atleast_3d(np.asarray(image.crop((0, rows.start, image.width, rows.stop))))
    return values
