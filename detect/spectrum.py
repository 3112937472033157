"""Guess how a copy was scaled, turned or stretched, from where its spectrum peaks.

A shift leaves the power spectrum alone. Scaling and turning only shift it in log-polar coordinates, and
stretching only shifts it in log-log ones, so each search is a sum of shifted copies of one map.
Every guess is a 2×2 matrix from pixels to chips.
"""

import math
from collections.abc import Iterator

import cv2
import numpy as np
from scipy import fft

from ganmark.grid import PERIOD

_STEP = 0.004
_ANGLES = 768
_MAX_STRETCH = 2.0
# One strong peak of the picture's own, such as a fence or a halftone, must not outvote many weak ones.
_CAP = 7.0
_MIRROR, _SWAP = np.diag([1.0, -1.0]), np.array([[0.0, 1.0], [1.0, 0.0]])

Guess = tuple[float, np.ndarray]


class Spectrum:
    """How far each frequency stands out from its neighbours. `chips` bounds the width of a pixel."""

    def __init__(self, residual: np.ndarray, chips: tuple[float, float]) -> None:
        self._size = [fft.next_fast_len(max(2 * side, 128), real=True) for side in residual.shape]
        transform = fft.fftshift(fft.rfft2(residual, self._size), axes=0)
        power = transform.real**2 + transform.imag**2
        ratio = power / (cv2.blur(power, (21, 21)) + 1e-9)
        self._excess = np.rint(16 * (np.minimum(ratio, _CAP) - 1)).astype(np.int16)
        self._least = math.log(chips[0])
        self._scales = math.ceil(math.log(chips[1] / chips[0]) / _STEP)

        # From the lowest frequency that a wave has along one axis, to the highest that it has at all.
        self._start = math.log(15 / PERIOD) + self._least
        axis = np.exp(self._start + _STEP * np.arange(round(math.log(202 / 15) / _STEP) + self._scales))
        angles = (np.arange(_ANGLES) / _ANGLES - 0.5) * np.pi
        polar = self._sample(np.outer(np.cos(angles), axis), np.outer(np.sin(angles), axis))
        self._polar = np.concatenate([polar, polar])
        across, down = np.meshgrid(axis, axis)
        self._quadrants = {sign: self._sample(across, sign * down) for sign in (1, -1)}

    def _sample(self, across: np.ndarray, down: np.ndarray) -> np.ndarray:
        columns = (across * self._size[1]).astype(np.float32)
        rows = (down * self._size[0] + self._size[0] // 2).astype(np.float32)
        return cv2.remap(self._excess, columns, rows, cv2.INTER_LINEAR)

    def _index(self, cycles: np.ndarray) -> np.ndarray:
        """Where these frequencies lie on the log axis at the least scale."""
        return np.rint((np.log(np.abs(cycles) / PERIOD) + self._least - self._start) / _STEP).astype(int)

    def _scale(self, index: int) -> float:
        return math.exp(self._least + _STEP * index)

    def guesses(self, cycles: np.ndarray, count: int) -> list[np.ndarray]:
        """The `count` best matrices for waves of these frequencies, each up to a half turn."""
        found: list[Guess] = []
        for flip in (np.eye(2), _MIRROR):
            found += [(z, flip @ matrix) for z, matrix in self._turned(cycles @ flip, count)]
            for turn in (flip, flip @ _SWAP):
                found += [(z, turn @ matrix) for z, matrix in self._stretched(cycles @ turn)]
        best: list[np.ndarray] = []
        for _, matrix in sorted(found, key=lambda guess: -guess[0]):
            apart = (min(np.abs(matrix - other).max(), np.abs(matrix + other).max()) for other in best)
            if all(distance > 0.01 * np.abs(matrix).max() for distance in apart):
                best.append(matrix)
        return best[:count]

    def _turned(self, cycles: np.ndarray, count: int) -> Iterator[Guess]:
        rows = np.rint((np.arctan2(cycles[:, 1], cycles[:, 0]) / np.pi + 0.5) * _ANGLES).astype(int) % _ANGLES
        votes = np.zeros((_ANGLES, self._scales), np.int16)
        for row, column in zip(rows, self._index(np.hypot(*cycles.T)), strict=True):
            votes += self._polar[row : row + _ANGLES, column : column + self._scales]
        for z, row, column in _peaks(votes, count):
            cos, sin = math.cos(row * np.pi / _ANGLES), math.sin(row * np.pi / _ANGLES)
            yield z, self._scale(column) * np.array([[cos, sin], [-sin, cos]])

    def _stretched(self, cycles: np.ndarray) -> Iterator[Guess]:
        votes = np.zeros((self._scales, self._scales), np.int16)
        for (column, row), sign in zip(self._index(cycles), np.sign(cycles.prod(1)), strict=True):
            votes += self._quadrants[int(sign)][row : row + self._scales, column : column + self._scales]
        reach = round(math.log(_MAX_STRETCH) / _STEP)
        for z, row, column in _peaks(np.triu(np.tril(votes, reach), -reach), 1):
            yield z, np.diag([self._scale(column), self._scale(row)])


def _peaks(votes: np.ndarray, count: int) -> Iterator[tuple[float, int, int]]:
    for _ in range(count):
        row, column = divmod(int(votes.argmax()), votes.shape[1])
        yield float(votes[row, column]), row, column
        votes[max(0, row - 4) : row + 5, max(0, column - 4) : column + 5] = 0
