"""What a user can choose about a cloak."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from cloak.families import FAMILIES, LARGE, TRAINER_SIDE
from stitchmark.errors import InputError

if TYPE_CHECKING:
    from cloak.encoders import Encoder

DEFAULT_BUDGET, MIN_BUDGET, MAX_BUDGET = 0.05, 0.005, 0.2
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)+")


@dataclass(frozen=True)
class Effort:
    """How long a cloak is optimised, and how closely it is measured.

    Args:
        sketch_steps: Steps on a cheaper likeness of each encoder, where it has one.
        exact_steps: Steps on the encoder itself, after those.
        hardened: Whether steps see shifted copies. Without that, a cloak goes
            further on the very pixels that were saved, and loses the gain to the first crop.
        extra_steps: The most steps to add, a few at a time, while the cloak has not taken.
        samples: The fewest mosaics of a large work on which each effect is measured. A close verdict
            gets up to eight more.
        edits: Whether to measure the effect after JPEG, a resize and a blur too.

    Raises:
        InputError: A count is negative, or `samples` is 0.

    Example:
        >>> cloak.Effort(10, exact_steps=2).steps
        12
    """

    sketch_steps: int = 0
    exact_steps: int = 0
    hardened: bool = True
    extra_steps: int = 0
    samples: int = 2
    edits: bool = True

    def __post_init__(self) -> None:
        if min(self.sketch_steps, self.exact_steps, self.extra_steps) < 0 or self.samples < 1:
            raise InputError(f"An effort needs at least one sample and no negative count, but got {self}.")

    @property
    def steps(self) -> int:
        return self.sketch_steps + self.exact_steps


EFFORTS = {
    "fast": Effort(4, samples=1, edits=False),
    "normal": Effort(12, extra_steps=16),
    "best": Effort(40, extra_steps=16, samples=4),
}


@dataclass(frozen=True)
class Settings:
    """The keyword arguments of `apply`, `apply_file` and `measure`.

    Args:
        effort: "fast", "normal", "best" or an `Effort`.
        budget: The most LPIPS between original and result, both at full size and at a short side of `side`.
        encoders: What to mislead: "sd", "sdxl", "vgg", the hub name of another autoencoder in diffusers'
            format (`OWNER/NAME` or `OWNER/NAME/FOLDER`), or any `Encoder`. "vgg" alone is Porotect's method.
        judge: One encoder to measure the effect on. By default it is measured on each of `encoders` but
            "vgg", which no image generator uses; if that leaves none, on "sd" and "sdxl".
        vgg19: A folder with VGG19's `model.safetensors`, in place of the hub.
        side: The short side to which Stable Diffusion's trainers bring images. SDXL's use twice that.

    Raises:
        InputError: A value is not one of those above.

    Example:
        >>> cloak.Settings(effort="fast").judges
        ['sd', 'sdxl']
    """

    effort: str | Effort = "normal"
    budget: float = DEFAULT_BUDGET
    encoders: Sequence[str | Encoder] = ("sd", "sdxl", "vgg")
    judge: str | Encoder | None = None
    vgg19: str | os.PathLike[str] | None = None
    side: int = TRAINER_SIDE

    def __post_init__(self) -> None:
        if not isinstance(self.effort, Effort) and self.effort not in EFFORTS:
            raise InputError(f"The effort is one of {', '.join(EFFORTS)}, but got {self.effort!r}.")
        if not MIN_BUDGET <= self.budget <= MAX_BUDGET:
            raise InputError(
                f"The budget is an LPIPS from {MIN_BUDGET} to {MAX_BUDGET}, but got {self.budget}. "
                f"Leave it out for {DEFAULT_BUDGET}."
            )
        if isinstance(self.encoders, str) or not self.encoders:
            raise InputError(f"encoders is a list such as ['sd', 'sdxl'], but got {self.encoders!r}.")
        for name in (*self.encoders, *self.judges):
            if isinstance(name, str) and name not in (*FAMILIES, "vgg") and not _HUB_NAME.fullmatch(name):
                raise InputError(
                    f"An encoder is sd, sdxl, vgg, a hub name like OWNER/NAME or a cloak.Encoder, "
                    f"but got {name!r}."
                )
        if not isinstance(self.side, int) or not 64 <= self.side <= 1024:
            raise InputError(f"The trainer's side is a whole 64 to 1024 px, but got {self.side!r}.")

    @property
    def judges(self) -> list[str | Encoder]:
        if self.judge is not None:
            return [self.judge]
        return [encoder for encoder in self.encoders if encoder != "vgg"] or [*FAMILIES]

    @property
    def plan(self) -> Effort:
        return self.effort if isinstance(self.effort, Effort) else EFFORTS[self.effort]

    def costs(self, width: int, height: int) -> dict[str, float]:
        """Estimate each stage's time.

        Args:
            width: Of the work, in pixels.
            height: Of the work, in pixels.

        Returns:
            Tens of seconds on a typical core, at the default encoders, if the cloak takes at once.
        """
        plan, area = self.plan, max(width, height) / max(1, min(width, height))
        file_area = min(min(width, height) / self.side, LARGE) ** 2
        return {
            "style transfer": 1.1 * area,
            "cloaking": area * ((1.6 + 0.17 * file_area) * plan.steps + 14 * plan.exact_steps),
            # Only this stage works at full size.
            "checking the budget": 1.7 * area + 0.45 * width * height / self.side**2,
            "measuring": 3.8 * area + 1.2 * plan.samples,
            "measuring after edits": 2.5 * plan.edits,
        }
