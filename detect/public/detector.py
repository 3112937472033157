"""`PublicDetector`: find one key's mark without the secret."""

import os
from dataclasses import dataclass
from pathlib import Path

import jinja2
import numpy as np
import tensorflow as tf

from detect.finding import is_too_small
from detect.public import stored
from detect.public.calibration import Calibration
from detect.public.view import SHAPE, brightness, view
from stitchmark import graph_images
from stitchmark.atomic import new_folder, write_file
from stitchmark.errors import InputError
from stitchmark.export import save_signatures, write_versioned
from stitchmark.networks.resnet import blank_resnet18
from stitchmark.pixels import Image, as_array

_CALIBRATION = "calibration"


@dataclass(frozen=True)
class PublicFinding:
    """True when the mark was found. It is a lead, not proof: anyone with the detector can forge a hit.

    Attributes:
        p_value: The share of calibration images that score at least as high, as (1 + count) / (n + 1).
        too_small: Not found, but the image is too small to tell whether it was marked.
    """

    found: bool
    p_value: float
    logit: float
    threshold: float
    too_small: bool = False

    def __bool__(self) -> bool:
        return self.found


class Scorer:
    """The student as a function of an image. It is built from stored weights, so it equals the saved one."""

    def __init__(self, weights: dict[str, np.ndarray]) -> None:
        self.student = blank_resnet18(1, SHAPE)
        stored.set_weights(self.student, weights)
        self._logit = tf.function(self.logit, [tf.TensorSpec((None, None, None), tf.uint8)], autograph=False)

    def logit(self, pixels: tf.Tensor) -> tf.Tensor:
        """For H×W×C on the scale 0..255. Differentiable."""
        return self.student(view(brightness(pixels))[None], training=False)[0, 0]

    def __call__(self, pixels: np.ndarray) -> float:
        logit = float(self._logit(np.atleast_3d(pixels)))
        if not np.isfinite(logit):
            raise InputError("The detector returns NaN or infinity, so it is damaged.")
        return logit


@dataclass(frozen=True, eq=False)
class PublicDetector:
    """Made by `distil`. Safe to call from many threads."""

    scorer: Scorer
    calibration: Calibration
    facts: stored.Facts

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> PublicDetector:
        """Read the weights and the calibration. The folder's SavedModel, which is code, is never run."""
        facts, arrays = stored.read(Path(folder))
        return cls(Scorer(arrays), Calibration.of(arrays.get(_CALIBRATION, np.zeros(0))), facts)

    def find(self, image: Image, threshold: float | None = None) -> PublicFinding:
        """`threshold` defaults to 1e-3, or to the lowest that the calibration supports if that is higher."""
        threshold, pixels = self.calibration.checked(threshold), as_array(image)
        logit = self.scorer(pixels)
        p_value = float(self.calibration.p_values(tf.constant([logit]))[0])
        found = p_value < threshold
        return PublicFinding(found, p_value, logit, threshold, not found and is_too_small(pixels))

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write a new folder to publish, with the weights, a SavedModel and a card."""
        with new_folder(folder) as partial:
            arrays = {_CALIBRATION: self.calibration.logits, **stored.weight_arrays(self.scorer.student)}
            stored.write(partial, self.facts, arrays)
            card = jinja2.Template(Path(__file__).with_name("card.txt").read_text("utf-8"), trim_blocks=True)
            write_file(partial / "README.md", card.render(vars(self)).encode())
            self.export(partial)

    def export(self, base_dir: str | os.PathLike[str], version: int | None = None) -> Path:
        """Write a SavedModel from `image_bytes`, a batch of JPEG or PNG files, to `logit` and `p_value`."""

        def one(content: tf.Tensor) -> tf.Tensor:
            return self.scorer.logit(graph_images.decode(content))

        @tf.function
        def serve(image_bytes: tf.Tensor) -> dict[str, tf.Tensor]:
            logits = tf.map_fn(one, image_bytes, fn_output_signature=tf.TensorSpec(()))
            return {"logit": logits, "p_value": self.calibration.p_values(logits)}

        signatures = dict.fromkeys(
            ["serving_default", "detect"], serve.get_concrete_function(graph_images.FILES)
        )
        return write_versioned(base_dir, lambda folder: save_signatures(folder, signatures), version)
