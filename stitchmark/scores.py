"""Reading a Keras classifier's output as logits."""

import numpy as np
import tensorflow as tf


def behind_activation(output: tf.Tensor) -> tf.Tensor:
    """The logits that Keras keeps behind a softmax or sigmoid, whose own gradient is 0 once it saturates."""
    scores = tf.cast(getattr(output, "_keras_logits", output), tf.float32)
    return scores[:, None] if len(scores.shape) == 1 else scores


def are_probabilities(scores: np.ndarray) -> bool:
    sums_to_one = scores.shape[1] == 1 or np.allclose(scores.sum(1), 1, atol=1e-2)
    return bool(scores.min() >= 0 and scores.max() <= 1 and sums_to_one)


def as_logits(scores: tf.Tensor, probabilities: bool) -> tf.Tensor:
    """(N, classes). A single column counts as two classes."""
    if scores.shape[1] == 1:
        scores = tf.concat([1 - scores if probabilities else 0 * scores, scores], axis=1)
    return tf.math.log(scores + 1e-30) if probabilities else scores
