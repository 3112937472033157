"""How large a training step a model can take. A deep, wide one is wrecked by what suits a small one."""

import numpy as np
import tensorflow as tf
from scipy.special import rel_entr, softmax

from frontier.classifier import Classifier

_LARGEST = 2.5e-3
_PROBE = 1e-4
# The most that a first step may move the answers: the spread of the change in logits, under the softmax.
_DRIFT = 0.6


def safe_rate(classifier: Classifier, levels: tf.Tensor, targets: tf.Tensor) -> float:
    """LAMB's rate, which is the share of its own size by which a step moves each layer.

    A tiny step on one batch is taken as LAMB would take it, measured and undone.
    """
    variables = classifier.model.trainable_weights
    with tf.GradientTape() as tape:
        before = classifier.logits(levels)
        loss = tf.nn.softmax_cross_entropy_with_logits(targets, before)
    slopes = tape.gradient(loss, variables, unconnected_gradients=tf.UnconnectedGradients.ZERO)
    weights = [variable.numpy() for variable in variables]
    try:
        for variable, weight, slope in zip(variables, weights, slopes, strict=True):
            variable.assign(weight - _PROBE * np.sqrt(np.mean(weight**2)) * np.sign(slope))
        after = classifier.logits(levels)
    finally:
        for variable, weight in zip(variables, weights, strict=True):
            variable.assign(weight)
    divergence = rel_entr(*(softmax(np.float64(logits), axis=1) for logits in (before, after))).sum(1).mean()
    drift = np.sqrt(2 * max(divergence, 1e-18)) / _PROBE
    return min(_LARGEST, _DRIFT / float(drift))
