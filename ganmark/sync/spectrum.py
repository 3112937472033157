"""Guess how each window of a copy was scaled, turned or stretched, from where its spectrum peaks.

A shift leaves the power spectrum alone. Scaling and turning only shift it in log-polar coordinates, and
stretching only shifts it in log-log ones, so each search is a sum of shifted copies of one map.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from scipy import fft

from ganmark.grid import PERIOD

# The least and most chips across one pixel that a window is searched for.
SCALES = (0.55, 1.12)
# In cycles a period: the lowest frequency that a wave has along one axis, and the highest that it has at all.
_BAND = (15, 202)
_LOWEST_RADIUS = 34
_MOST_STRETCH = 2.0
_MOST_SKEW, _SKEW_STEP, _MOST_TILT = 0.2, 0.05, math.radians(16)
# One strong peak of the picture's own, such as a fence or a halftone, must not outvote many weak ones.
_CAP = 7.0
_UNIT = 16
_UPRIGHT, _MIRROR, _SWAP = np.eye(2), np.diag([1.0, -1.0]), np.array([[0.0, 1.0], [1.0, 0.0]])


class Guess(NamedTuple):
    """`matrix` takes the pixels of one window to chips, up to a half turn.

    `surprise` is about -log of the chance that as many guesses of its kind would give so good a one.
    """

    surprise: float
    window: int
    matrix: np.ndarray


class Spectra:
    """How far each frequency stands out from its neighbours, in windows of one shape.

    Each search takes the waves' frequencies, in cycles a period, and yields its best guess for each window.
    """

    def __init__(self, windows: Sequence[np.ndarray]) -> None:
        height, width = windows[0].shape
        self._shape = fft.next_fast_len(2 * height), fft.next_fast_len(2 * width, real=True)
        # One step moves a typical wave by half of its peak's width.
        self._angles = 2 * round(0.75 * math.sqrt((height**2 + width**2) / 2))
        self._step = math.pi / self._angles
        self._scales = math.ceil(math.log(SCALES[1] / SCALES[0]) / self._step)
        self._excess = [self._excess_power(window) for window in windows]

    def _excess_power(self, window: np.ndarray) -> np.ndarray:
        transform = fft.fft(fft.rfft(window, self._shape[1]), self._shape[0], axis=0, overwrite_x=True)
        power = fft.fftshift(np.square(transform.real) + np.square(transform.imag), axes=0)
        ratio = np.minimum(power / (cv2.blur(power, (21, 21)) + 1e-9), _CAP)
        return (_UNIT * ratio).astype(np.uint8)

    def _sampled(self, across: np.ndarray, down: np.ndarray) -> np.ndarray:
        """The excess at these frequencies, in cycles a pixel, with the windows along the last axis."""
        columns, rows = across * self._shape[1], down * self._shape[0] + self._shape[0] // 2
        maps = [
            cv2.remap(excess, columns, rows, cv2.INTER_LINEAR, borderValue=_UNIT) for excess in self._excess
        ]
        return np.stack(maps, axis=-1).astype(np.int16)

    @cached_property
    def _polar(self) -> np.ndarray:
        radii = _log_axis(_LOWEST_RADIUS, self._step)
        angles = np.arange(self._angles, dtype=np.float32) * self._step - np.float32(np.pi / 2)
        polar = self._sampled(np.outer(np.cos(angles), radii), np.outer(np.sin(angles), radii))
        return np.concatenate([polar, polar])

    def _steps(self, cycles: np.ndarray, lowest: int) -> np.ndarray:
        return np.rint(np.log(np.abs(cycles) / lowest) / self._step).astype(int)

    def _scale(self, steps: int) -> float:
        return SCALES[0] * math.exp(self._step * steps)

    def _turn_votes(self, cycles: np.ndarray, first: int, count: int) -> np.ndarray:
        """Votes by angle, scale and window, for `count` steps of angle from `first` on."""
        rows = np.rint(np.arctan2(cycles[:, 1], cycles[:, 0]) / self._step).astype(int)
        rows = (rows + self._angles // 2 + first) % self._angles
        columns = self._steps(np.hypot(*cycles.T), _LOWEST_RADIUS)
        return _shifted_sum([self._polar] * len(rows), rows, columns, (count, self._scales))

    def _turn(self, angle: int, scale: int) -> np.ndarray:
        cos, sin = math.cos(angle * self._step), math.sin(angle * self._step)
        return self._scale(scale) * np.array([[cos, sin], [-sin, cos]])

    def turned(self, cycles: np.ndarray) -> Iterator[Guess]:
        """Any scale and angle, mirrored or not. Most copies are upright, so those get a guess of their own."""
        for flip in (_UPRIGHT, _MIRROR):
            scores = _standardised(self._turn_votes(cycles @ flip, 0, self._angles))
            for surprise, window, (angle, scale) in _peaks(scores):
                yield Guess(surprise, window, flip @ self._turn(angle, scale))
            for angle in (0, self._angles // 2):
                rarity = 0 if flip is _UPRIGHT and angle == 0 else 2
                for surprise, window, (scale,) in _peaks(scores[angle]):
                    yield Guess(surprise - rarity + 2, window, flip @ self._turn(angle, scale))

    def skewed(self, cycles: np.ndarray) -> Iterator[Guess]:
        """A little turned, stretched and sheared, as each part of a picture is in perspective."""
        reach, steps = round(_MOST_TILT / self._step), np.arange(-_MOST_SKEW, _MOST_SKEW + 1e-6, _SKEW_STEP)
        skews = [
            np.array([[2 + stretch, shear], [shear, 2 - stretch]]) / 2
            for stretch, shear in itertools.product(steps, steps)
            if math.hypot(stretch, shear) <= _MOST_SKEW + 1e-6
        ]
        votes = np.stack([self._turn_votes(cycles @ skew, -reach, 2 * reach + 1) for skew in skews])
        for surprise, window, (skew, angle, scale) in _peaks(_standardised(votes)):
            yield Guess(surprise, window, skews[skew] @ self._turn(angle - reach, scale))

    def stretched(self, cycles: np.ndarray) -> Iterator[Guess]:
        """Another scale along each side, mirrored or turned by quarters or neither."""
        spare = round(math.log(_MOST_STRETCH) / 4 / self._step)
        axis = _log_axis(_BAND[0], self._step, spare)
        across, down = np.meshgrid(axis, axis)
        quadrants = {sign: self._sampled(across, sign * down) for sign in (1, -1)}
        for turn in (_UPRIGHT, _MIRROR, _SWAP, _MIRROR @ _SWAP):
            turned = cycles @ turn
            columns, rows = self._steps(turned, _BAND[0]).T
            maps = [quadrants[sign] for sign in np.sign(turned.prod(1))]
            votes = _shifted_sum(maps, rows, columns, (self._scales + 2 * spare,) * 2)
            for surprise, window, (row, column) in _peaks(_standardised(votes)):
                yield Guess(surprise, window, turn @ np.diag([self._scale(column - spare), self._scale(row - spare)]))

    def upright(self, cycles: np.ndarray) -> Iterator[Guess]:
        """Only the scale, mirrored or not, at a small share of the cost of `turned`."""
        scales = np.array([self._scale(steps) for steps in range(self._scales)], np.float32)
        for flip in (_UPRIGHT, _MIRROR):
            across, down = np.multiply.outer((cycles @ flip).T.astype(np.float32), scales / PERIOD)
            votes = self._sampled(across, down).sum(axis=0)
            for surprise, window, (scale,) in _peaks((votes / _UNIT - len(cycles)) / math.sqrt(len(cycles))):
                yield Guess(surprise, window, flip * self._scale(scale))


@lru_cache(maxsize=32)
def _log_axis(lowest: int, step: float, spare: int = 0) -> np.ndarray:
    """In cycles a pixel: from `lowest` at the least scale to the highest wave at the most, and a little on."""
    count = math.ceil(math.log(1.15 * _BAND[1] * SCALES[1] / (lowest * SCALES[0])) / step) + 2
    return (lowest * SCALES[0] / PERIOD * np.exp(step * np.arange(-spare, count + spare))).astype(np.float32)


def _shifted_sum(
    maps: Sequence[np.ndarray], rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]
) -> np.ndarray:
    votes = np.zeros((*shape, maps[0].shape[-1]), np.int16)
    for plane, row, column in zip(maps, rows.tolist(), columns.tolist(), strict=True):
        votes += plane[row : row + shape[0], column : column + shape[1]]
    return votes


def _standardised(votes: np.ndarray) -> np.ndarray:
    """In standard deviations of each window's own votes, which text and halftones spread more widely."""
    sample = votes.reshape(-1, votes.shape[-1])[::7].astype(np.float32)
    return (votes - sample.mean(axis=0)) / np.maximum(sample.std(axis=0), 4 * _UNIT)


def _peaks(scores: np.ndarray) -> Iterator[tuple[float, int, tuple[int, ...]]]:
    """The surprise and the place of the best score in each window."""
    flat = scores.reshape(-1, scores.shape[-1])
    for window, best in enumerate(flat.argmax(axis=0).tolist()):
        z = max(float(flat[best, window]), 0)
        # Sums of powers have a longer tail than the normal one.
        surprise = z * z / (2 + 0.1 * z) - math.log(len(flat))
        yield surprise, window, tuple(map(int, np.unravel_index(best, scores.shape[:-1])))
