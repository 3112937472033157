"""What a user can choose about a cloak."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from stitchmark.errors import InputError

if TYPE_CHECKING:
    from cloak.encoders import Encoder

TRAINER_SIDE = 512
MIN_BUDGET, MAX_BUDGET = 0.005, 0.2


@dataclass(frozen=True)
class Effort:
    """Adam steps on each encoder's cheap sketch, and after those on the encoder itself.

    Steps that are `hardened` see shifted and recompressed copies. Without that, a cloak goes much further on
    the very pixels that were saved, and loses most of it to the first crop.
    """

    sketch_steps: int
    exact_steps: int = 0
    hardened: bool = True

    def __post_init__(self) -> None:
        if min(self.sketch_steps, self.exact_steps) < 0 or self.steps < 1:
            raise InputError(f"An effort needs at least one step and no negative count, but got {self}.")

    @property
    def steps(self) -> int:
        return self.sketch_steps + self.exact_steps


EFFORTS = {"fast": Effort(3), "normal": Effort(40), "best": Effort(90, 30)}


@dataclass(frozen=True)
class Settings:
    """The keyword arguments of `apply`, `apply_file` and `measure`.

    Attributes:
        effort: "fast", "normal", "best" or an `Effort`.
        budget: The most LPIPS between original and result, both at full size and at the trainer's scale.
        encoders: What the loss misleads: "sd", "vgg", or any `Encoder`. "vgg" alone is the published method.
        judge: The encoder on which the effect is measured.
        vgg19: A folder with VGG19's `model.safetensors`, in place of the hub.
        side: The short side to which a trainer brings images.
    """

    effort: str | Effort = "normal"
    budget: float = 0.05
    encoders: Sequence[str | Encoder] = ("sd", "vgg")
    judge: str | Encoder = "sd"
    vgg19: str | os.PathLike[str] | None = None
    side: int = TRAINER_SIDE

    def __post_init__(self) -> None:
        if not isinstance(self.effort, Effort) and self.effort not in EFFORTS:
            raise InputError(f"The effort is one of {', '.join(EFFORTS)}, but got {self.effort!r}.")
        if not MIN_BUDGET <= self.budget <= MAX_BUDGET:
            raise InputError(
                f"The budget is an LPIPS from {MIN_BUDGET} to {MAX_BUDGET}, but got {self.budget}. "
                "Leave it out for 0.05."
            )
        if isinstance(self.encoders, str) or not self.encoders:
            raise InputError(f"encoders is a list such as ['sd', 'vgg'], but got {self.encoders!r}.")
        if not isinstance(self.side, int) or not 64 <= self.side <= 1024:
            raise InputError(f"The trainer's side is a whole 64 to 1024 px, but got {self.side!r}.")

    @property
    def plan(self) -> Effort:
        return self.effort if isinstance(self.effort, Effort) else EFFORTS[self.effort]

    def costs(self, width: int, height: int) -> dict[str, float]:
        """Each stage's time on such an image, in sketch steps on a square one."""
        area = max(width, height) / max(1, min(width, height))
        return {
            "style transfer": area,
            "cloaking": area * (self.plan.sketch_steps + 2.3 * self.plan.exact_steps),
            # Only this stage works at full size.
            "checking the budget": 0.6 * (area + width * height / self.side**2),
            "measuring": 3.5 * area,
        }
