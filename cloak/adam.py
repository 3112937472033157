"""Adam (Kingma and Ba, 2015) on one NumPy array. Keras's would need a variable and a graph for each size."""

from dataclasses import dataclass, field

import numpy as np


@dataclass
class Adam:
    beta_1: float
    beta_2: float
    epsilon: float
    _steps: int = field(default=0, init=False)
    _mean: np.ndarray | float = field(default=0.0, init=False)
    _square: np.ndarray | float = field(default=0.0, init=False)

    def direction(self, gradient: np.ndarray) -> np.ndarray:
        """What to subtract, times the learning rate."""
        self._steps += 1
        self._mean = self.beta_1 * self._mean + (1 - self.beta_1) * gradient
        self._square = self.beta_2 * self._square + (1 - self.beta_2) * gradient**2
        correction = (1 - self.beta_2**self._steps) ** 0.5 / (1 - self.beta_1**self._steps)
        return correction * self._mean / (np.sqrt(self._square) + self.epsilon)
