"""Turn a rough guess of scale and angle into an exact map from pixels to chips, by the sync waves' phases."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy import fft, optimize

from ganmark import grid
from ganmark.keyed import Waves
from ganmark.read import residual

_SHIFTS = 768
_MAX_CHIPS = 2 * grid.PERIOD


@dataclass(frozen=True)
class Pose:
    """A pixel at (x, y) from the image's centre lies on chip `matrix @ (x, y) + shift`."""

    matrix: np.ndarray
    shift: np.ndarray
    score: float


class Aligner:
    def __init__(self, detail: np.ndarray, waves: Waves) -> None:
        self._detail, self._waves = detail, waves
        self._frequencies = 2 * np.pi * waves.cycles / grid.PERIOD
        self._y, self._x = (np.arange(side, dtype=np.float32) - (side - 1) / 2 for side in detail.shape)

    def _moments(self, matrix: np.ndarray) -> np.ndarray:
        """(3, K): the image's Fourier coefficient at each wave, plain and weighted by x and by y."""
        across, down = (self._frequencies @ matrix).astype(np.float32).T
        turn_x, turn_y = np.outer(self._x, across), np.outer(self._y, down)
        waves_x = np.cos(turn_x) - 1j * np.sin(turn_x)
        waves_y = np.cos(turn_y) - 1j * np.sin(turn_y)
        both = np.concatenate([waves_x, waves_x * self._x[:, None]], axis=1)
        plain, by_x = np.split((self._detail @ both.view(np.float32)).view(np.complex64), 2, axis=1)
        plain = plain * waves_y
        moments = np.stack([plain.sum(0), (by_x * waves_y).sum(0), self._y @ plain])
        # Waves too fine for these pixels would only read aliases.
        return moments * (np.maximum(np.abs(across), np.abs(down)) < np.pi)

    def place(self, matrix: np.ndarray) -> Pose:
        """The best shift, with or without a half turn. The score counts standard deviations."""
        found = self._moments(matrix)[0]
        # Halfway to phases alone, which keeps a peak of the picture's own from deciding.
        found = found / np.sqrt(np.abs(found) + 1e-9)
        poses = []
        for turn, values in [(1, found), (-1, found.conj())]:
            spectrum = self._waves.spectrum(values.conj() * np.exp(1j * self._waves.phases), _SHIFTS)
            match = np.abs(fft.irfft2(spectrum, norm="forward"))
            row, column = divmod(int(match.argmax()), _SHIFTS)
            score = match[row, column] / (np.sqrt(2) * np.linalg.norm(found) + 1e-9)
            poses.append(Pose(turn * matrix, np.array([column, row]) * grid.PERIOD / _SHIFTS, float(score)))
        return max(poses, key=lambda pose: pose.score)

    def polish(self, pose: Pose) -> Pose:
        """Climb to the nearest best pose. One unit of each parameter moves a typical pixel by one chip."""
        units = np.array([self._x.std() + 1, self._y.std() + 1, 1.0])
        start = np.column_stack([pose.matrix, pose.shift])
        first = self._moments(pose.matrix)[0]
        weights = 1 / np.sqrt(np.abs(first) + np.abs(first).mean() + 1e-9)
        weights /= np.abs(weights * first).sum() + 1e-9

        def mismatch(step: np.ndarray) -> tuple[float, np.ndarray]:
            affine = start + step.reshape(2, 3) / units
            phases = self._frequencies @ affine[:, 2] + self._waves.phases
            terms = self._moments(affine[:, :2]) * weights * np.exp(-1j * phases)
            total = terms[0].real.sum()
            slope = self._frequencies.T @ terms[[1, 2, 0]].imag.T / units
            return -abs(total), -np.sign(total) * slope.ravel()

        best = optimize.minimize(
            mismatch, np.zeros(6), jac=True, method="L-BFGS-B", options={"maxfun": 10, "gtol": 0.01}
        )
        affine = start + best.x.reshape(2, 3) / units
        return Pose(affine[:, :2], affine[:, 2], pose.score)


def folded_residual(luma: np.ndarray, pose: Pose) -> grid.Chips:
    """Resample the image onto the chips that `pose` gives, and fold its residual onto one period."""
    chip = abs(np.linalg.det(pose.matrix)) ** -0.5
    if chip > 1.2:
        luma = cv2.GaussianBlur(luma, (0, 0), 0.3 * chip)
    half = (np.array(luma.shape[::-1]) - 1) / 2
    reach = np.minimum(np.abs(pose.matrix) @ half, _MAX_CHIPS)
    corner = np.floor(pose.shift - reach).astype(int)
    warp = np.column_stack([pose.matrix, pose.shift - corner - pose.matrix @ half])
    size = tuple(np.ceil(2 * reach + 2).astype(int).tolist())
    chips = cv2.warpAffine(luma, warp, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    valid = cv2.warpAffine(np.ones_like(luma), warp, size, flags=cv2.INTER_NEAREST)
    return grid.fold(residual(chips, valid), (-corner[1], -corner[0]))
