"""One artwork's way through the stages: target, change, budget, evidence."""

from collections.abc import Callable

import numpy as np

from cloak import evaluate, style_transfer
from cloak.budget import Saved, within_budget, without_cast
from cloak.canvas import Canvas, MaskedImage
from cloak.encoders import resolve
from cloak.features import feature_network
from cloak.optimiser import optimise
from cloak.preprocess import check_shape, long_axis, opacity, panels, to_uint8, to_unit, trainer_view
from cloak.settings import Settings
from cloak.styles import Style, StyleSource, choose_style

Progress = Callable[[float, str], None]

# A change that is faint only at the trainer's scale shows at others, so LPIPS also looks this much closer.
CLOSE_UP = 1.5


class Pipeline:
    """Holds all that changes while an artwork is cloaked, so that several can run side by side."""

    def __init__(
        self, artwork: np.ndarray, style: StyleSource | None, settings: Settings, progress: Progress | None
    ) -> None:
        check_shape(artwork)
        self.artwork, self.settings, self._progress = artwork, settings, progress
        self.view, self.opacity = trainer_view(artwork, settings.side), opacity(artwork, settings.side)
        self.style = choose_style([self.view], settings.vgg19) if style is None else Style.of(style)
        self._encoders = [resolve(encoder, settings.vgg19) for encoder in settings.encoders]
        self._judge = resolve(settings.judge, settings.vgg19)
        self._network = feature_network(settings.vgg19)
        self._panels = len(panels(self.view))
        self._costs = settings.costs(artwork.shape[1], artwork.shape[0])
        self.target = self._transfer()

    def _stage(self, name: str, steps: int) -> Callable[[], None]:
        """Report that a stage begins, and return what to call after each of about `steps` steps."""
        before = sum(list(self._costs.values())[: list(self._costs).index(name)])
        done = -1

        def stepped() -> None:
            nonlocal done
            done += 1
            if self._progress is not None:
                share = (before + self._costs[name] * min(done / steps, 1)) / sum(self._costs.values())
                self._progress(share, name)

        stepped()
        return stepped

    def _transfer(self) -> np.ndarray:
        stepped = self._stage("style transfer", self._panels * style_transfer.STEPS)
        pieces = [
            style_transfer.transfer(v, self.style.pixels, self._network, stepped)
            for (v,) in panels(self.view)
        ]
        painted = to_unit(np.concatenate(pieces, long_axis(self.view)))
        return to_uint8(self.opacity * painted + (1 - self.opacity) * to_unit(self.view))

    def _change(self) -> np.ndarray:
        plan, budget = self.settings.plan, self.settings.budget
        stepped = self._stage("cloaking", self._panels * plan.steps)
        side = min(*self.artwork.shape[:2], round(CLOSE_UP * self.settings.side))
        close_up = trainer_view(self.artwork, side), opacity(self.artwork, side)
        grey = not np.ptp(self.view, 2).any()
        changes = []
        for view, shown, target, close, close_shown in panels(
            self.view, self.opacity, self.target, *close_up
        ):
            canvas = Canvas(MaskedImage(to_unit(view), shown), MaskedImage(to_unit(close), close_shown), grey)
            changes.append(optimise(canvas, to_unit(target), self._encoders, plan, budget, stepped))
        return without_cast(to_unit(self.view), np.concatenate(changes, long_axis(self.view)))

    def cloak[S: Saved](self, save: Callable[[np.ndarray], S]) -> tuple[S, evaluate.Evidence]:
        settings, change = self.settings, self._change()
        stepped = self._stage("checking the budget", 20)
        saved, full, at_scale = within_budget(
            self.artwork, change, save, settings.budget, settings.side, stepped
        )
        return saved, self.weigh(saved.pixels, full, at_scale)

    def weigh(self, changed: np.ndarray, lpips_full: float, lpips_at_scale: float) -> evaluate.Evidence:
        stepped = self._stage("measuring", 3 * self._panels + 1)
        noisy, noise_lpips = evaluate.equal_noise(self.view, self.opacity, lpips_at_scale)
        seen = trainer_view(changed, self.settings.side)
        effect, noise_effect = evaluate.effects(
            self._judge, self.view, self.target, seen, noisy, stepped=stepped
        )
        stepped()
        return evaluate.Evidence(
            budget=self.settings.budget,
            lpips_full=lpips_full,
            lpips_at_scale=lpips_at_scale,
            effect=effect,
            noise_effect=noise_effect,
            noise_lpips=noise_lpips,
            judge=self._judge.name,
            features=self._network.name,
            style=self.style.name,
            target=self.target,
        )
