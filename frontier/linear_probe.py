"""Classes from embeddings, for a stolen backbone that has lost its head."""

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.spatial.distance import cdist

from frontier.key import Key

# The ridge penalty, for embeddings scaled to a mean squared length of 1.
_PENALTY = 0.1
_CHUNK = 1024
_MOST_POINTS_LEARNT = 1024


def choose_in_pairs(key: Key, controls: np.ndarray, points: np.ndarray) -> np.ndarray:
    """For the embeddings of the key's first points, the likelier class of each one's pair.

    A ridge regression stands in for the head. It learns from the controls and from the points *before* the
    one that it classes. So no choice has seen its own coin, and matches are still independent fair coins
    for a backbone that never saw the key.
    """
    assert key.pairs is not None
    centre = controls.mean(axis=0, dtype=np.float64)
    features = (np.concatenate([controls, points]) - centre) / (np.sqrt(controls.var(axis=0).sum()) or 1)
    labels, pairs = np.append(key.control_labels, key.labels), key.pairs[: len(points)]
    taught = features[: len(controls) + _MOST_POINTS_LEARNT]
    # The factor of a leading block of the matrix is the leading block of its factor, so one serves all fits.
    factor = cholesky(taught @ taught.T + 1 + _PENALTY * np.eye(len(taught)), lower=True)
    classes = np.unique(pairs)
    one_hot = labels[: len(taught), None] == classes
    targets = solve_triangular(factor, one_hot.astype(float), lower=True)
    chosen = []
    for start in range(0, len(points), _CHUNK):
        rows = len(controls) + np.arange(start, min(start + _CHUNK, len(points)))
        weights = solve_triangular(factor, taught @ features[rows].T + 1, lower=True)
        weights[np.arange(len(taught))[:, None] >= rows] = 0
        own = pairs[start : start + _CHUNK]
        first, second = np.searchsorted(classes, own).T
        lead = (weights * (targets[:, first] - targets[:, second])).sum(axis=0)
        chosen.append(np.where(lead >= 0, own[:, 0], own[:, 1]))
    return np.concatenate(chosen)


def class_separation(embeddings: np.ndarray, labels: np.ndarray) -> float | None:
    """How often an image lies nearer to the rest of its own class than to another class. Guessing gives 1/2.

    None if no class has two images.
    """
    classes, own, counts = np.unique(labels, return_inverse=True, return_counts=True)
    usable = counts[own] > 1
    if len(classes) < 2 or not usable.any():
        return None
    means = np.stack([embeddings[own == index].mean(axis=0) for index in range(len(classes))])
    distances = cdist(embeddings[usable], means)
    # Leaving an image out of its class moves the mean away from it by this factor.
    size = counts[own[usable]]
    rows = np.arange(len(distances))
    to_own = distances[rows, own[usable]] * size / (size - 1)
    return float((distances > to_own[:, None]).sum() / (len(distances) * (len(classes) - 1)))
