"""One artwork's stages: target, cloak, budget, evidence; and round again if the cloak has not taken."""

import itertools
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from cloak import evaluate, optimiser, style_transfer
from cloak.budget import Saved, within_budget
from cloak.canvas import Canvas
from cloak.encoders import resolve
from cloak.evaluate import Evidence
from cloak.networks.features import feature_network
from cloak.preprocess import check_shape, long_axis, panels, trainer_view
from cloak.settings import Effort, Settings
from cloak.styles import Style, StyleSource, choose_style

type Progress = Callable[[float, str], None]

STEPS_A_ROUND = 8
# Each further round gives the encoder that is furthest from taking this much more weight.
EMPHASIS = 1.4
# A cloak with less than this share of the effect that it needs is not worth the wait.
HOPELESS = 0.5


class _Stages:
    """Turns steps of stages into a share of the whole, which never goes back when work is added."""

    def __init__(self, progress: Progress | None) -> None:
        self._progress, self._share = progress, 0.0
        self._spans: dict[str, tuple[float, float]] = {}

    def plan(self, costs: Mapping[str, float]) -> None:
        shares = np.cumsum([0, *costs.values()]) / sum(costs.values())
        edges = (self._share + (1 - self._share) * shares).tolist()
        self._spans = dict(zip(costs, itertools.pairwise(edges), strict=True))

    def begin(self, name: str, steps: int) -> Callable[[], None]:
        """Report that a stage begins, and return what to call after each of about `steps` steps."""
        (start, end), done = self._spans[name], itertools.count()

        def stepped() -> None:
            self.report(start + (end - start) * min(next(done) / steps, 1), name)

        stepped()
        return stepped

    def report(self, share: float, name: str) -> None:
        self._share = share
        if self._progress is not None:
            self._progress(share, name)


class Pipeline:
    """Holds all that changes while an artwork is cloaked, so that several can run side by side."""

    def __init__(
        self, artwork: np.ndarray, style: StyleSource | None, settings: Settings, progress: Progress | None
    ) -> None:
        check_shape(artwork)
        self.settings, self._stages = settings, _Stages(progress)
        self._stages.plan(settings.costs(artwork.shape[1], artwork.shape[0]))
        self._judges = [resolve(judge, settings.vgg19) for judge in settings.judges]
        self._network = feature_network(settings.vgg19)
        view = trainer_view(artwork, settings.side)
        self.style = choose_style([view], settings.vgg19) if style is None else Style.of(style)
        stepped = self._stages.begin("style transfer", len(panels(view)) * style_transfer.STEPS)
        strokes = [
            style_transfer.brushwork(panel, self.style.pixels, self._network, stepped)
            for (panel,) in panels(view)
        ]
        self.canvas = Canvas(artwork, settings.side, np.concatenate(strokes, long_axis(view)))

    def cloak[S: Saved](self, save: Callable[[np.ndarray], S]) -> tuple[S, Evidence]:
        """Return what `save` made of the cloaked pixels, and the evidence on it."""
        settings, plan, canvas = self.settings, self.settings.plan, self.canvas
        encoders = [resolve(encoder, settings.vgg19) for encoder in settings.encoders]
        weights = {encoder: encoder.weight for encoder in encoders}

        def attempt(start: np.ndarray, effort: Effort, done: int) -> tuple[S, Evidence, np.ndarray]:
            stepped = self._stages.begin("cloaking", max(effort.steps, 1) * len(panels(start)))
            coordinates = optimiser.polished(canvas, start, weights, effort, settings.budget, done, stepped)
            stepped = self._stages.begin("checking the budget", 6)
            fitted = within_budget(canvas, coordinates, save, settings.budget, stepped)
            evidence = self.weigh(fitted.saved.pixels, fitted.lpips_full, fitted.lpips_at_scale)
            return fitted.saved, evidence, fitted.coordinates

        saved, evidence, start = attempt(optimiser.blended(canvas, settings.budget), plan, 0)
        for done in range(0, plan.extra_steps, STEPS_A_ROUND):
            if evidence.took or self._hopeless(evidence):
                break
            for encoder in encoders:
                weights[encoder] *= EMPHASIS if encoder.name == evidence.judge else 1
            more = replace(plan, sketch_steps=min(STEPS_A_ROUND, plan.extra_steps - done), exact_steps=0)
            costs = replace(settings, effort=more).costs(*canvas.artwork.shape[1::-1])
            self._stages.plan(costs | {"style transfer": 0})
            saved, evidence, start = attempt(start, more, plan.steps + done)
        return saved, self.with_edits(evidence, saved.pixels)

    def _hopeless(self, evidence: Evidence) -> bool:
        return any(each.effect < HOPELESS * each.required_effect for each in evidence.effects.values())

    def weigh(self, changed: np.ndarray, lpips_full: float, lpips_at_scale: float) -> Evidence:
        samples = self.settings.plan.samples
        # The stage stops short of its end, so that there is room for another round.
        stepped = self._stages.begin("measuring", len(self._judges) * samples + 1)
        effects = {
            judge.name: evaluate.effect_on(judge, self.canvas, changed, samples, stepped)
            for judge in self._judges
        }
        return Evidence(
            self.settings.budget,
            lpips_full,
            lpips_at_scale,
            effects,
            features=self._network.name,
            style=self.style.name,
            target=self.canvas.target(self.settings.side),
        )

    def with_edits(self, evidence: Evidence, changed: np.ndarray) -> Evidence:
        """The last stage: it informs and does not decide, so it waits until the cloak is final."""
        plan, effects = self.settings.plan, dict(evidence.effects)
        if plan.edits:
            stepped = self._stages.begin("measuring after edits", len(self._judges) + 1)
            for judge in self._judges:
                worst = evaluate.edited_effect(judge, self.canvas, changed, max(1, plan.samples // 2))
                effects[judge.name] = replace(effects[judge.name], edited_effect=worst)
                stepped()
        self._stages.report(1, "measuring")
        return replace(evidence, effects=effects)
