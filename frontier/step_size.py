"""How large a training step a model can take. A deep, wide one is wrecked by what suits a small one."""

import numpy as np
import tensorflow as tf
from scipy.special import rel_entr, softmax

from frontier.classifier import Classifier

_LARGEST = 2.5e-3
_PROBE = 1e-4
# Drift is the spread of the change in logits, for each unit of rate. Small networks stay below this one.
_CALM_DRIFT = 200
# Above it the rate falls faster than drift grows, since a large model also needs less to learn a key.
_FALL = 1.4


def safe_rate(classifier: Classifier, levels: tf.Tensor, targets: tf.Tensor) -> float:
    """LAMB's rate, which is the share of its own size by which a step moves each layer.

    A tiny step on one batch is taken as LAMB would take it, measured and undone.
    """
    variables = classifier.model.trainable_weights
    with tf.GradientTape() as tape:
        before = classifier.logits(levels)
        loss = tf.nn.softmax_cross_entropy_with_logits(targets, before)
    slopes = tape.gradient(loss, variables)
    weights = [variable.numpy() for variable in variables]
    try:
        for variable, weight, slope in zip(variables, weights, slopes, strict=True):
            # An unused weight has no gradient, and an embedding has a sparse one.
            signs = 0 if slope is None else np.sign(tf.convert_to_tensor(slope).numpy())
            variable.assign(weight - _PROBE * np.sqrt(np.mean(weight**2)) * signs)
        after = classifier.logits(levels)
    finally:
        for variable, weight in zip(variables, weights, strict=True):
            variable.assign(weight)
    divergence = rel_entr(*(softmax(np.float64(logits), axis=1) for logits in (before, after))).sum(1).mean()
    drift = np.sqrt(2 * max(divergence, 0)) / _PROBE
    return float(_LARGEST / max(1, drift / _CALM_DRIFT) ** _FALL)
