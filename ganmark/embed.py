"""Add the generator's watermark and its refinement to pixels, within a budget of distortion."""

from collections.abc import Callable
from typing import Any

import cv2
import keras
import numpy as np

from ganmark import grid, layers, visibility
from ganmark.generator import Generator
from ganmark.keyed import MarkKey
from ganmark.read import Gridded, Reading
from ganmark.refine import refinement
from ganmark.viewer import Window, viewer_of
from stitchmark.networks.precision import fastest_dtype


def _mean_square(psnr: float) -> float:
    return 255**2 / 10 ** (psnr / 10)


PLAIN_BUDGET = _mean_square(45.1)
REFINED_BUDGET = _mean_square(41.1)
# The watermark's share of the refined budget. It grows on busy pictures, which drown the mark.
MARK_SHARE, _MOST_MARK_SHARE, AMPLE_Z = 0.6, 0.76, 32.0
# Rounding to whole levels adds this much error, and enlarging the grid keeps about this share of the energy.
_ROUNDING, _KEPT = 1 / 12, 0.92
_BAND = 256
# The even levels among which the refinement's reach is chosen.
LEVELS = np.linspace(0, 4, 33, dtype=np.float32)


# These five rules also serve the exported graph, with tensors for numbers and TensorFlow for `xp`.
def budget_of(refine: bool) -> float:
    return REFINED_BUDGET if refine else PLAIN_BUDGET


def energy(share: Any, budget: float) -> Any:
    return (share * budget - _ROUNDING) / _KEPT


def raised_share(score: Any, xp: Any = np) -> Any:
    return xp.minimum(MARK_SHARE * (AMPLE_Z / xp.maximum(score, 1.0)) ** 2, _MOST_MARK_SHARE)


def allowed_change(limit: Any, xp: Any = np) -> Any:
    return 1.5 * limit - 0.75 * xp.minimum(limit, visibility.FLAT)


def weakening(budget: Any, error: Any) -> Any:
    return 0.995 * (budget / error) ** 0.5


def _best_nonce(key: MarkKey, picture: Gridded) -> int:
    """The nonce that the picture's own detail matches best, which adds about 4 to the score at no cost."""
    unmarked = picture.reading(key)
    return unmarked.nonce if unmarked.z > 1 else layers.keyed_nonce(key, picture.luma.tobytes())


class Embedding:
    """One picture's watermark. `pixels` adds it, at the default strength or a multiple of it."""

    def __init__(
        self,
        picture: Gridded,
        key: MarkKey,
        message: int | None,
        generator: Generator,
        refine: bool,
        limit: Callable[[np.ndarray], np.ndarray] = visibility.limit,
    ) -> None:
        original = self.original = picture.pixels
        self.luma = picture.luma
        self._budget = budget_of(refine)
        self._limit = limit(self.luma)
        if original.shape[2:] == (4,):
            self._limit *= grid.resampled(original[..., 3], self.luma.shape) > 0
        noise = layers.keyed_noise(key, _best_nonce(key, picture), message, self.luma.shape)

        def shaped(share: float) -> np.ndarray:
            wanted = np.float32(energy(share, self._budget))
            return np.asarray(generator.shape_noise(noise, self.luma, self._limit, wanted))

        chips = shaped(MARK_SHARE if refine else 1)
        if refine and (score := Reading.in_place(key, self.luma + chips).z) < AMPLE_Z:
            chips = shaped(raised_share(score))
        self._mark = grid.resampled(chips, original.shape[:2])
        self._window = Window.of(original.shape)
        self._refinement: np.ndarray | None = None

    def refine(self, classifier: keras.Model | None) -> None:
        """Spend what the watermark left of the budget on misleading the classifier."""
        viewer, marked = viewer_of(classifier, fastest_dtype()), self._added(1.0)
        height, width = self.original.shape[:2]
        side = min(self._window.side, viewer.side)
        top, left, across = self._window
        to_grid = np.array([[across / side, 0, left], [0, across / side, top]]) * len(self.luma) / height
        limit = cv2.warpAffine(
            cv2.erode(self._limit, np.ones((3, 3), np.uint8)),
            to_grid,
            (side, side),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        allowed = allowed_change(limit)
        spare = max(self._budget - self._error(marked), 0) * height * width / across**2
        # The even level that spends the spare energy. Steps end on average at half of their reach, squared.
        spent = [0.5 * np.square(np.minimum(allowed, level)).mean() for level in LEVELS]
        reach = np.minimum(allowed, np.float32(np.interp(spare, spent, LEVELS)))
        self._refinement = refinement(viewer, self.original, marked, reach)

    def pixels(self, strength: float = 1.0) -> np.ndarray:
        scale, budget = strength, self._budget * strength**2
        while (error := self._error(marked := self._added(scale))) > budget:
            scale *= weakening(budget, error)
        return marked

    def _error(self, marked: np.ndarray) -> float:
        colours = self.original.size if self.original.ndim == 2 else 3 * self._mark.size
        return float(cv2.norm(self.original, marked, cv2.NORM_L2SQR) / colours)

    def _added(self, scale: float) -> np.ndarray:
        """Band by band, so that a huge picture needs no float copy."""
        marked = self.original.reshape(*self._mark.shape, -1).copy()
        top, left, side = self._window
        for start in range(0, len(marked), _BAND):
            rows = marked[start : start + _BAND]
            change = cv2.merge([self._mark[start : start + _BAND]] * min(3, rows.shape[2])).reshape(
                *rows.shape[:2], -1
            )
            if self._refinement is not None:
                part = self._refinement[max(start - top, 0) : max(start + _BAND - top, 0)]
                change[max(top - start, 0) :][: len(part), left : left + side] += part
            if rows.shape[2] == 4:
                change *= rows[..., 3:] > 0
            colour = np.ascontiguousarray(rows[..., :3])
            rows[..., :3] = cv2.addWeighted(colour, 1, change, scale, 0, dtype=cv2.CV_8U).reshape(
                colour.shape
            )
        return marked.reshape(self.original.shape)
