"""FGSM steps that move a classifier's answer away from what it says about the original."""

from collections.abc import Callable
from functools import lru_cache

import cv2
import numpy as np
import tensorflow as tf

from ganmark.grid import resampled
from ganmark.viewer import Viewer, Window, shrink
from stitchmark.fgsm import fgsm_step

# Each step's length, as a share of the allowed change. The first is the paper's single step.
STEPS = (0.8, 0.8, 0.6, 0.4)


@lru_cache(maxsize=4)
def stepper(viewer: Viewer) -> Callable[..., tf.Tensor]:
    def step(
        view: tf.Tensor,
        before: tf.Tensor,
        seen: tf.Tensor,
        reach: tf.Tensor,
        share: tf.Tensor,
        size: tf.Tensor,
    ) -> tf.Tensor:
        def departure(share: tf.Tensor) -> tf.Tensor:
            change = tf.einsum("ih,hwc,jw->ijc", seen, share * reach, seen)
            logits = viewer.logits(tf.clip_by_value(view + change, 0, 255))
            # Minus the log of the overlap with the original's answer, less a term that saturates.
            likely = tf.reduce_logsumexp(logits + 0.75 * tf.math.log(before + 1e-9))
            unlikely = tf.reduce_logsumexp(logits + tf.math.log(tf.nn.relu(1 - 10 * before) + 1e-9))
            return unlikely - likely

        return fgsm_step(departure, share, size, -1.0, 1.0)

    planes = tf.TensorSpec((None, None, None))
    signature = [
        viewer.spec,
        tf.TensorSpec((None,)),
        tf.TensorSpec((viewer.side, None)),
        planes,
        planes,
        tf.TensorSpec(()),
    ]
    return tf.function(step, signature, autograph=False)


def refinement(
    viewer: Viewer,
    original: np.ndarray,
    marked: np.ndarray,
    reach: np.ndarray,
    steps: tuple[float, ...] = STEPS,
) -> np.ndarray:
    """The float32 change to add to the classifier's window of `marked`, with 1 channel for grey and else 3.

    `reach` is the largest change at each place of that window, as a square no larger than the classifier's
    input. The change is made at that size and enlarged, so it survives being shrunk again.
    """
    side = Window.of(original.shape).side
    enlarge = cv2.resize(
        np.eye(len(reach), dtype=np.float32), (len(reach), side), interpolation=cv2.INTER_CUBIC
    )
    # What is left of each row of the change once it has been enlarged, and shrunk by the classifier.
    seen = shrink(enlarge, len(reach), viewer.side)
    view, before = viewer.view(marked), viewer.probabilities(original)
    reach = reach[..., None]
    share = tf.zeros((*reach.shape[:2], 1 if original.ndim == 2 else 3))
    for size in steps:
        share = stepper(viewer)(view, before, seen, reach, share, size)
    return resampled(share.numpy() * reach, (side, side)).reshape(side, side, -1)
