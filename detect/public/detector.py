"""`PublicDetector`: find one key's mark without the secret."""

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import jinja2
import numpy as np
import tensorflow as tf

from detect.finding import is_too_small
from detect.public import features, features_v1, storage
from detect.public.calibration import Calibration
from stitchmark import graph_images
from stitchmark.atomic import new_folder, write_file
from stitchmark.errors import InputError
from stitchmark.export import save_signatures, write_versioned
from stitchmark.networks.resnet import blank_resnet18
from stitchmark.pixels import Image, as_array


@dataclass(frozen=True)
class PublicFinding:
    """True when the mark was found. It is a lead, not proof: anyone with the detector can forge a hit.

    Attributes:
        found: The logit is above the calibration's cutoff for `threshold`. That asks a little more than
            `p_value < threshold`, since a calibration is only a sample.
        p_value: The share of calibration images that score at least as high, as (1 + count) / (n + 1).
        logit: The network's output.
        threshold: With 95% confidence, at most this share of images without the mark is found.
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
    """The student as a function of an image. It is built from stored arrays, so it equals the saved one."""

    def __init__(self, arrays: dict[str, np.ndarray], version: int) -> None:
        self.arrays = arrays
        if version == 1:
            self.features = features_v1.folded_spectrum
            self.student = blank_resnet18(1, features_v1.SHAPE)
        else:
            cycles = storage.checked_array(arrays, storage.CYCLES, (features.SHAPE[0], 2))
            self.features = partial(features.wave_powers, cycles=cycles)
            self.student = features.with_match(blank_resnet18(1, features.SHAPE))
        storage.set_weights(self.student, arrays)
        self._logit = tf.function(self.logit, [tf.TensorSpec((None, None, None), tf.uint8)], autograph=False)

    def logit(self, pixels: tf.Tensor) -> tf.Tensor:
        """For H×W×C on the scale 0..255. Differentiable."""
        return self.student(self.features(features.brightness(pixels))[None], training=False)[0, 0]

    def __call__(self, pixels: np.ndarray) -> float:
        logit = float(self._logit(np.atleast_3d(pixels)))
        if not np.isfinite(logit):
            raise InputError("The detector returns NaN or infinity, so it is damaged.")
        return logit


@dataclass(frozen=True, eq=False)
class PublicDetector:
    """Finds one key's mark without the secret. Made by `distil`, and safe to call from many threads.

    Attributes:
        scorer: The network, as a function of an image.
        calibration: Its logits on images without the mark.
        card: The key's fingerprint, and the rates that `distil` measured.
    """

    scorer: Scorer
    calibration: Calibration
    card: storage.Card

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> PublicDetector:
        """Read the weights and the calibration. The folder's SavedModel, which is code, is never run.

        Args:
            folder: Written by `save` or `stitchmark distil`, in this release or an earlier one.

        Returns:
            The detector.

        Raises:
            InputError: The folder is not a detector, or is damaged.
        """
        card, arrays = storage.read(Path(folder))
        calibration = Calibration.of(arrays.pop(storage.CALIBRATION, np.zeros(0)))
        return cls(Scorer(arrays, card.version), calibration, card)

    def find(self, image: Image, threshold: float | None = None) -> PublicFinding:
        """Look for the mark.

        Args:
            image: A uint8 array or a PIL image.
            threshold: The accepted share of false hits. The default is 0.001, or the lowest that the
                calibration supports, up to 0.01.

        Returns:
            A finding, which is true if the mark is there.

        Raises:
            InputError: The calibration is too small for the threshold. The message says how many images
                it needs.
        """
        threshold, pixels = self.calibration.checked(threshold), as_array(image)
        logit = self.scorer(pixels)
        p_value = float(self.calibration.p_values(tf.constant([logit]))[0])
        found = logit > self.calibration.cutoff(threshold)
        return PublicFinding(found, p_value, logit, threshold, not found and is_too_small(pixels))

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write a folder to publish, with the weights, a SavedModel and a card.

        Args:
            folder: Must not exist yet.

        Raises:
            InputError: It exists, or cannot be written.
        """
        with new_folder(folder) as unfinished:
            storage.write(unfinished, self.card, self.scorer.arrays, self.calibration.logits)
            card = jinja2.Template(Path(__file__).with_name("card.txt").read_text("utf-8"), trim_blocks=True)
            write_file(unfinished / "README.md", card.render(vars(self)).encode())
            self.export(unfinished)

    def export(self, base_dir: str | os.PathLike[str], version: int | None = None) -> Path:
        """Write a SavedModel from `image_bytes`, a batch of JPEG or PNG files, to `logit` and `p_value`.

        It also returns `found`, at the default threshold, if the calibration supports one.

        Args:
            base_dir: The model's folder, as TensorFlow Serving is given it.
            version: The number of the new subfolder. By default, the next one.

        Returns:
            That subfolder.

        Raises:
            InputError: That version exists.
        """

        def one(content: tf.Tensor) -> tf.Tensor:
            return self.scorer.logit(graph_images.decode(content))

        @tf.function
        def serve(image_bytes: tf.Tensor) -> dict[str, tf.Tensor]:
            logits = tf.map_fn(one, image_bytes, fn_output_signature=tf.TensorSpec(()))
            verdict = {"found": logits > self.calibration.cutoff()} if self.calibration.has_default else {}
            return {"logit": logits, "p_value": self.calibration.p_values(logits), **verdict}

        signatures = dict.fromkeys(
            ["serving_default", "detect"], serve.get_concrete_function(graph_images.FILES)
        )
        return write_versioned(base_dir, lambda folder: save_signatures(folder, signatures), version)
