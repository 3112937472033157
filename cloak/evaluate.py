"""Did the cloak take? Its effect on an encoder, beside that of noise which is just as visible."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields

import numpy as np

from cloak.encoders import Encoder
from cloak.preprocess import panels, to_uint8, to_unit
from cloak.strength import strength_for
from stitchmark import metrics
from stitchmark.networks.autoencoder import CELL

REQUIRED_MULTIPLE = 5
# Noise often has no effect at all, or a negative one, and any cloak is a multiple of that.
NOISE_FLOOR = 0.02
# Trainers crop, so the effect is measured on a grid that is none of the optimiser's.
UNSEEN_SHIFT = (5, 5)
_FAMILIES = {"sd": "Stable Diffusion 1 and 2"}


@dataclass(frozen=True, eq=False)
class Evidence:
    """What was measured on a changed image. It is true if the cloak took.

    Attributes:
        lpips_full, lpips_at_scale: LPIPS to the original, at full size and at the trainer's scale.
        effect: `1 - |E(changed) - E(target)| / |E(original) - E(target)|` for the encoder `judge`, at the
            trainer's scale and after a crop: 0 for no progress, 1 for the target itself.
        noise_effect, noise_lpips: The same for Gaussian noise drawn at that scale to match `lpips_at_scale`.
        features: The network of the style transfer and of the "vgg" encoder: "vgg19" or "vgg16".
        target: uint8 RGB, the original in the target style at the trainer's scale.
    """

    budget: float
    lpips_full: float
    lpips_at_scale: float
    effect: float
    noise_effect: float
    noise_lpips: float
    judge: str
    features: str
    style: str
    target: np.ndarray = field(repr=False)

    @property
    def lpips(self) -> float:
        return max(self.lpips_full, self.lpips_at_scale)

    @property
    def required_effect(self) -> float:
        return REQUIRED_MULTIPLE * max(self.noise_effect, NOISE_FLOOR)

    @property
    def measured(self) -> str:
        """The models that `took` speaks of. Nothing is known about others, such as SDXL."""
        return _FAMILIES.get(self.judge, self.judge)

    @property
    def took(self) -> bool:
        return self.lpips <= self.budget and self.effect >= self.required_effect

    def __bool__(self) -> bool:
        return self.took

    def summary(self) -> dict[str, object]:
        """Everything but pictures, ready for JSON."""
        stored = [entry.name for entry in fields(Evidence) if entry.repr]
        return {
            name: getattr(self, name) for name in ("took", "lpips", "required_effect", "measured", *stored)
        }


def equal_noise(view: np.ndarray, opacity: np.ndarray, lpips: float) -> tuple[np.ndarray, float]:
    """uint8 `view` with Gaussian noise wherever it is opaque, as close to `lpips` as found; and its LPIPS."""
    if lpips == 0:
        return view, 0.0
    grain = 0.012 * opacity * np.random.default_rng(0).standard_normal(view.shape, np.float32)

    def noisy(strength: float) -> np.ndarray:
        return to_uint8(to_unit(view) + strength * grain)

    strength, reached = strength_for(lpips, lambda strength: metrics.lpips(view, noisy(strength)))
    return noisy(strength), reached


def whole_cells(image: np.ndarray, shift: tuple[int, int] = (0, 0)) -> np.ndarray:
    cropped = image[shift[0] :, shift[1] :]
    return to_unit(cropped[: cropped.shape[0] // CELL * CELL, : cropped.shape[1] // CELL * CELL])


def effects(
    judge: Encoder, view: np.ndarray, target: np.ndarray, *changed: np.ndarray, stepped: Callable[[], None]
) -> list[float]:
    """How far towards `target` each of the `changed` copies of `view` has come. All are uint8 RGB."""
    squares = np.zeros(1 + len(changed))
    for wanted, *pieces in panels(target, view, *changed):
        goal = judge.encode(whole_cells(wanted, UNSEEN_SHIFT))
        for index, piece in enumerate(pieces):
            stepped()
            squares[index] += np.sum((judge.encode(whole_cells(piece, UNSEEN_SHIFT)) - goal) ** 2)
    return (1 - np.sqrt(squares[1:] / squares[0])).tolist() if squares[0] else [0.0] * len(changed)
