"""Did the cloak take? Its effect on each real encoder, beside that of noise which is just as visible."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field

import numpy as np
import scipy.special

from cloak import tiles
from cloak.budget import strength_for
from cloak.canvas import Canvas
from cloak.encoders import Encoder
from cloak.families import FAMILIES
from cloak.networks.autoencoder import CELL
from cloak.preprocess import panels, to_uint8, to_unit, trainer_view
from cloak.tiles import SHIFT
from cloak.visibility import LpipsTo
from stitchmark import edits

REQUIRED_MULTIPLE = 5
# Noise often has no effect at all, or a negative one, and any cloak is a multiple of that.
NOISE_FLOOR = 0.02
ACROSS, TILE = 3, 96
EDITED_ACROSS, EDITED_TILE = 2, 112
MORE_SAMPLES = 8
CONFIDENCE = 0.975
EDITS: dict[str, edits.Edit] = {
    "jpeg": lambda view: edits.jpeg(view, 75),
    "resize": lambda view: edits.resize(edits.rescale(view, 0.75), view.shape[1], view.shape[0]),
    "blur": lambda view: edits.blur(view, 0.7),
}


def _required(noise_effect: np.ndarray | float) -> np.ndarray:
    return REQUIRED_MULTIPLE * np.maximum(noise_effect, NOISE_FLOOR)


@dataclass(frozen=True)
class Effect:
    """What a change does to one encoder, at the size that its trainers use.

    Args:
        family: The models that use this encoder, or its own name.
        side: The short side at which it saw the work, in pixels.
        effect: `1 - |E(changed) - E(target)| / |E(original) - E(target)|`: 0 for no progress, 1 for the
            target itself.
        noise_effect: The same for Gaussian noise that is as visible at that size.
        noise_lpips: How visible that is.
        margin: A large work is measured on a sample of tiles. With 97.5% confidence, the sampling flatters
            the effect's lead over `required_effect` by less than this. It is 0 if all of the work was seen.
        edited_effect: The lowest effect after JPEG 75, a resize to 75% and back, and a blur of 0.7 px, each
            against the original edited alike, on a sample of tiles. None if the effort leaves that out.

    Example:
        >>> cloak.Effect("SDXL", 1024, effect=0.11, noise_effect=0.0, noise_lpips=0.05, margin=0.02).took
        False
    """

    family: str
    side: int
    effect: float
    noise_effect: float
    noise_lpips: float
    margin: float = 0
    edited_effect: float | None = None

    @property
    def required_effect(self) -> float:
        return float(_required(self.noise_effect))

    @property
    def lead(self) -> float:
        """By how much the effect is surely above what is required."""
        return self.effect - self.margin - self.required_effect

    @property
    def took(self) -> bool:
        return self.lead >= 0


@dataclass(frozen=True, eq=False)
class Evidence:
    """What was measured on a changed image. It is true if the cloak took: within budget, on every encoder.

    `effect`, `noise_effect`, `noise_lpips` and `required_effect` are those of the weakest encoder, `judge`.

    Args:
        budget: The most LPIPS that was allowed.
        lpips_full: LPIPS to the original, at full size.
        lpips_at_scale: The same at Stable Diffusion's size.
        effects: By encoder. Nothing is known about any other.
        features: The network of the style transfer and of the "vgg" encoder: "vgg19" or "vgg16".
        style: The target style's name.
        target: uint8 RGB, the original in that style, at Stable Diffusion's size.
    """

    budget: float
    lpips_full: float
    lpips_at_scale: float
    effects: Mapping[str, Effect]
    features: str
    style: str
    target: np.ndarray = field(repr=False)

    @property
    def lpips(self) -> float:
        return max(self.lpips_full, self.lpips_at_scale)

    @property
    def judge(self) -> str:
        return min(self.effects, key=lambda name: self.effects[name].lead)

    @property
    def effect(self) -> float:
        return self.effects[self.judge].effect

    @property
    def noise_effect(self) -> float:
        return self.effects[self.judge].noise_effect

    @property
    def noise_lpips(self) -> float:
        return self.effects[self.judge].noise_lpips

    @property
    def required_effect(self) -> float:
        return self.effects[self.judge].required_effect

    @property
    def measured(self) -> list[str]:
        """The model families that `took` speaks of."""
        return [effect.family for effect in self.effects.values()]

    @property
    def took(self) -> bool:
        return self.lpips <= self.budget and self.effects[self.judge].took

    def __bool__(self) -> bool:
        return self.took

    def summary(self) -> dict[str, object]:
        """Gather everything but pictures.

        Returns:
            Plain values, ready for JSON.
        """
        names = "took lpips budget lpips_full lpips_at_scale effect noise_effect noise_lpips required_effect"
        effects = {
            name: asdict(effect) | {"required_effect": effect.required_effect, "took": effect.took}
            for name, effect in self.effects.items()
        }
        plain = (*names.split(), "judge", "measured", "features", "style")
        return {name: getattr(self, name) for name in plain} | {"effects": effects}


def equal_noise(view: np.ndarray, changed: np.ndarray, opacity: np.ndarray) -> tuple[np.ndarray, float]:
    """uint8 `view` with Gaussian noise wherever it is opaque, as visible as `changed`; and its LPIPS."""
    distance = LpipsTo(to_unit(view))
    if (wanted := distance(to_unit(changed))) == 0:
        return view, 0.0
    grain = 0.012 * opacity * np.random.default_rng(0).standard_normal(view.shape, np.float32)

    def noisy(strength: float) -> np.ndarray:
        return to_uint8(to_unit(view) + strength * grain)

    strength, reached = strength_for(wanted, lambda strength: distance(to_unit(noisy(strength))))
    return noisy(strength), reached


def whole_cells(image: np.ndarray) -> np.ndarray:
    cropped = image[SHIFT:, SHIFT:]
    return cropped[: cropped.shape[0] // CELL * CELL, : cropped.shape[1] // CELL * CELL]


def _is_sampled(encoder: Encoder, view: np.ndarray) -> bool:
    return encoder.local and math.prod(view.shape[:2]) > 2 * (ACROSS * TILE) ** 2


def _parts(encoder: Encoder, count: int, *images: np.ndarray) -> Iterator[list[np.ndarray]]:
    """The same part of each image, in turn: `count` mosaics of a large work, or else all of it."""
    if _is_sampled(encoder, images[0]):
        return ([tiles.mosaic(image, number, ACROSS, TILE) for image in images] for number in range(count))
    return ([whole_cells(image) for image in panel] for panel in panels(*images))


def _squares(encoder: Encoder, target: np.ndarray, *images: np.ndarray, across: int = 1) -> np.ndarray:
    """(tiles, images): the squared distance of each image's code from the target's."""
    goal = encoder.encode(to_unit(target))

    def by_tile(squares: np.ndarray) -> list[float]:
        rows = np.array_split(squares, across, 1) if across > 1 else None
        parts = [tile for row in rows for tile in np.array_split(row, across, 2)] if rows else [squares]
        return [part.sum(dtype=np.float64) for part in parts]

    return np.transpose([by_tile((encoder.encode(to_unit(image)) - goal) ** 2) for image in images])


def _progress(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """From summed squares. A work that is its own target can make none."""
    return 1 - np.sqrt(np.divide(after, before, out=np.ones_like(after), where=before > 0))


def _margin(squares: np.ndarray) -> float:
    """The jackknife's bound on the lead's sampling error, from (tiles, 3): original, changed and noise."""
    before, after, noise = (squares.sum(0) - squares).T
    leads = _progress(before, after) - _required(_progress(before, noise))
    return float(scipy.special.stdtrit(len(leads) - 1, CONFIDENCE) * leads.std() * (len(leads) - 1) ** 0.5)


def effect_on(
    encoder: Encoder, canvas: Canvas, changed: np.ndarray, samples: int, stepped: Callable[[], None]
) -> Effect:
    """Measure `changed` on `samples` mosaics, and on more while the verdict is in doubt."""
    side = encoder.scale * canvas.side
    images = canvas.target(side), canvas.view(side), trainer_view(changed, side), canvas.opacity(side)
    sampled, squares, distances = _is_sampled(encoder, images[0]), np.empty((0, 3)), []
    for target, view, seen, opacity in _parts(encoder, samples + MORE_SAMPLES, *images):
        noisy, distance = equal_noise(view, seen, opacity)
        distances.append(distance)
        squares = np.vstack([squares, _squares(encoder, target, view, seen, noisy, across=ACROSS**sampled)])
        effect, noise = _progress(squares.sum(0)[:1], squares.sum(0)[1:]).tolist()
        family, margin = FAMILIES.get(encoder.name, encoder.name), _margin(squares) if sampled else 0.0
        found = Effect(family, side, effect, noise, float(np.mean(distances)), margin)
        stepped()
        if sampled and len(distances) >= samples and abs(effect - found.required_effect) > margin:
            break
    return found


def edited_effect(encoder: Encoder, canvas: Canvas, changed: np.ndarray, samples: int) -> float:
    """The lowest effect that one of `EDITS` leaves, on a sample of tiles if the work is large."""
    side = encoder.scale * canvas.side
    views = canvas.view(side), trainer_view(changed, side)
    edited = [edit(view) for edit in EDITS.values() for view in views]
    images = canvas.target(side), *edited
    parts: Iterable[list[np.ndarray]] = _parts(encoder, samples, *images)
    if min(views[0].shape[:2]) > EDITED_ACROSS * EDITED_TILE:
        parts = (
            [tiles.mosaic(each, at, EDITED_ACROSS, EDITED_TILE) for each in images] for at in range(samples)
        )
    squares = sum(_squares(encoder, *part)[0] for part in parts)
    return float(_progress(*np.reshape(squares, (-1, 2)).T).min())
