"""Guess how each window of a copy was scaled, turned or stretched, from where its spectrum peaks.

A shift leaves the power spectrum alone. Scaling and turning only shift it in log-polar coordinates, and
stretching only shifts it in log-log ones, so each search is a sum of shifted copies of one map.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np
from scipy import fft

from ganmark.grid import PERIOD
from ganmark.keyed import MarkKey

# The least and most chips across one pixel that a window is searched for.
SCALES = (0.55, 1.12)
# The least where views are half an octave apart, and not a whole one.
CLOSE_SCALE = 0.76
# In cycles a period: the lowest frequency that a wave has along one axis, and the highest that it has at all.
_BAND = (15, 202)
_LOWEST_RADIUS = 34
_MOST_STRETCH = 2.0
_MOST_SKEW, _SKEW_STEP, _MOST_TILT = 0.2, 0.05, math.radians(16)
# One strong peak of the picture's own, such as a fence or a halftone, must not outvote many weak ones.
_CAP = 7
# Powers are counted in halves of the mean, so that this many of them add up in one byte.
_UNIT, _TERMS_A_BYTE = 2, 18
# Most copies are upright: that many guesses a window are, and their surprise counts this much more.
_UPRIGHT_GUESSES, _LIKELIER = 3, 3.0
_UPRIGHT, _MIRROR, _SWAP = np.eye(2), np.diag([1.0, -1.0]), np.array([[0.0, 1.0], [1.0, 0.0]])


def constellation(key: MarkKey) -> np.ndarray:
    """The frequencies, in cycles a period, at which this key's mark peaks."""
    return np.concatenate([key.sync.cycles, key.public.cycles])


class Guess(NamedTuple):
    """`matrix` takes the pixels of one window to chips, up to a half turn.

    `surprise` is about -log of the chance that as many guesses of its kind would give so good a one.
    `upright` rules the half turn out.
    """

    surprise: float
    window: int
    matrix: np.ndarray
    upright: bool = False


class Spectra:
    """How far each frequency stands out from its neighbours, in windows of one shape.

    Each search takes the waves' frequencies, in cycles a period, and yields its best guesses for each window.
    """

    def __init__(self, windows: Sequence[np.ndarray], least_scale: float = SCALES[0]) -> None:
        self._least, (height, width) = least_scale, windows[0].shape
        self._shape = fft.next_fast_len(2 * height), fft.next_fast_len(2 * width, real=True)
        # One step moves a typical wave by half of its peak's width.
        self._angles = 2 * round(0.75 * math.sqrt((height**2 + width**2) / 2))
        self._step = math.pi / self._angles
        self._scales = math.ceil(math.log(SCALES[1] / least_scale) / self._step)
        self._excess = [self._excess_power(window) for window in windows]

    def _excess_power(self, window: np.ndarray) -> np.ndarray:
        transform = fft.fft(fft.rfft(window, self._shape[1]), self._shape[0], axis=0, overwrite_x=True)
        power = fft.fftshift(np.square(transform.real) + np.square(transform.imag), axes=0)
        return np.minimum(
            cv2.divide(power, cv2.blur(power, (21, 21)) + 1e-9, scale=_UNIT, dtype=cv2.CV_8U), _CAP * _UNIT
        )

    def _sampled(self, across: np.ndarray, down: np.ndarray) -> np.ndarray:
        """The excess at these frequencies, in cycles a pixel, with the windows along the last axis."""
        columns, rows = across * self._shape[1], down * self._shape[0] + self._shape[0] // 2
        maps = [
            cv2.remap(excess, columns, rows, cv2.INTER_LINEAR, borderValue=_UNIT) for excess in self._excess
        ]
        return cv2.merge(maps).reshape(*rows.shape, -1)

    def _log_axis(self, lowest: int, spare: int = 0) -> np.ndarray:
        """In cycles a pixel: from `lowest` at the least scale to the highest wave at the most, and beyond."""
        count = math.ceil(math.log(1.15 * _BAND[1] / lowest) / self._step) + self._scales + 2
        steps = np.arange(-spare, count + spare, dtype=np.float32)
        return lowest * self._least / PERIOD * np.exp(self._step * steps)

    @cached_property
    def _polar(self) -> np.ndarray:
        radii = self._log_axis(_LOWEST_RADIUS)
        angles = np.arange(self._angles, dtype=np.float32) * self._step - np.float32(np.pi / 2)
        polar = self._sampled(np.outer(radii, np.cos(angles)), np.outer(radii, np.sin(angles)))
        return np.concatenate([polar, polar], axis=1)

    def _steps(self, cycles: np.ndarray, lowest: int) -> np.ndarray:
        return np.rint(np.log(np.abs(cycles) / lowest) / self._step).astype(int)

    def _scale(self, steps: float) -> float:
        return self._least * math.exp(self._step * steps)

    def _turn_votes(self, cycles: np.ndarray, first: int, count: int) -> np.ndarray:
        """Votes by scale, angle and window, for `count` steps of angle from `first` on."""
        rows = self._steps(np.hypot(*cycles.T), _LOWEST_RADIUS)
        columns = np.rint(np.arctan2(cycles[:, 1], cycles[:, 0]) / self._step).astype(int)
        columns = (columns + self._angles // 2 + first) % self._angles
        return _shifted_sum([self._polar] * len(rows), rows, columns, (self._scales, count))

    def _turn(self, angle: int, scale: float) -> np.ndarray:
        cos, sin = math.cos(angle * self._step), math.sin(angle * self._step)
        return self._scale(scale) * np.array([[cos, sin], [-sin, cos]])

    def turned(self, cycles: np.ndarray) -> Iterator[Guess]:
        """Any scale and angle, mirrored or not. Quarter turns get guesses of their own."""
        for flip in (_UPRIGHT, _MIRROR):
            votes = self._turn_votes(cycles @ flip, 0, self._angles)
            chance = _chance(votes)
            for surprise, window, (scale, angle) in _peaks(votes, *chance):
                yield Guess(surprise, window, flip @ self._turn(angle, scale))
            for angle in (0, self._angles // 2):
                upright, by_scale = flip is _UPRIGHT and angle == 0, votes[:, angle].copy()
                for _ in range(_UPRIGHT_GUESSES if upright else 1):
                    for surprise, window, (scale,) in _peaks(by_scale, *chance):
                        matrix = flip @ self._turn(angle, _summit(votes[:, angle, window], scale))
                        yield Guess(surprise + _LIKELIER * upright, window, matrix, upright)
                        by_scale[max(scale - 1, 0) : scale + 2, window] = 0

    def skewed(self, cycles: np.ndarray) -> Iterator[Guess]:
        """A little turned, stretched and sheared, as each part of a picture is in perspective."""
        reach, steps = round(_MOST_TILT / self._step), np.arange(-_MOST_SKEW, _MOST_SKEW + 1e-6, _SKEW_STEP)
        skews = [
            np.array([[2 + stretch, shear], [shear, 2 - stretch]]) / 2
            for stretch, shear in itertools.product(steps, steps)
            if math.hypot(stretch, shear) <= _MOST_SKEW + 1e-6
        ]
        votes = np.stack([self._turn_votes(cycles @ skew, -reach, 2 * reach + 1) for skew in skews])
        for surprise, window, (skew, scale, angle) in _peaks(votes, *_chance(votes)):
            yield Guess(surprise, window, skews[skew] @ self._turn(angle - reach, scale), upright=True)

    def stretched(self, cycles: np.ndarray) -> Iterator[Guess]:
        """Another scale along each side, mirrored or turned by quarters or neither."""
        spare = round(math.log(_MOST_STRETCH) / 4 / self._step)
        axis = self._log_axis(_BAND[0], spare)
        across, down = np.meshgrid(axis, axis)
        quadrants = {sign: self._sampled(across, sign * down) for sign in (1, -1)}
        for turn in (_UPRIGHT, _MIRROR, _SWAP, _MIRROR @ _SWAP):
            turned = cycles @ turn
            columns, rows = self._steps(turned, _BAND[0]).T
            maps = [quadrants[sign] for sign in np.sign(turned.prod(1))]
            votes = _shifted_sum(maps, rows, columns, (self._scales + 2 * spare,) * 2)
            for surprise, window, (row, column) in _peaks(votes, *_chance(votes)):
                yield Guess(
                    surprise, window, turn @ np.diag([self._scale(column - spare), self._scale(row - spare)])
                )


def _shifted_sum(
    maps: Sequence[np.ndarray], rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]
) -> np.ndarray:
    votes = np.zeros((*shape, maps[0].shape[-1]), np.int16)
    for terms in itertools.batched(
        zip(maps, rows.tolist(), columns.tolist(), strict=True), _TERMS_A_BYTE, strict=False
    ):
        some = np.zeros(votes.shape, np.uint8)
        for plane, row, column in terms:
            some += plane[row : row + shape[0], column : column + shape[1]]
        votes += some
    return votes


def _summit(votes: np.ndarray, peak: int) -> float:
    """Between steps, where a parabola through a peak and its neighbours is highest."""
    if not 0 < peak < len(votes) - 1:
        return peak
    before, top, after = votes[peak - 1 : peak + 2].tolist()
    return peak + (after - before) / (2 * max(2 * top - before - after, abs(after - before), 1))


def _chance(votes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the deviation of each window's own votes, which text and halftones spread more widely."""
    sample = votes.reshape(-1, votes.shape[-1])[::13].astype(np.float32)
    return sample.mean(axis=0), np.maximum(sample.std(axis=0), 4 * _UNIT)


def _peaks(
    votes: np.ndarray, mean: np.ndarray, deviation: np.ndarray
) -> Iterator[tuple[float, int, list[int]]]:
    """The surprise and the place of the most votes in each window."""
    flat = votes.reshape(-1, votes.shape[-1])
    best, windows = flat.argmax(axis=0), range(flat.shape[1])
    z = np.maximum((flat[best, windows] - mean) / deviation, 0)
    # Sums of powers have a longer tail than the normal one.
    surprises = z * z / (2 + 0.1 * z) - math.log(len(flat))
    places = np.transpose(np.unravel_index(best, votes.shape[:-1]))
    return zip(surprises.tolist(), windows, places.tolist(), strict=True)
