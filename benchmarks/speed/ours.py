"""Our side of `ratios.py`, run in its folder."""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import tensorflow as tf

import detect
import ganmark
import stitchmark
from benchmarks.speed.stopwatch import clock
from ganmark.export import export_marker
from stitchmark import edits
from stitchmark.fgsm import fgsm_step
from stitchmark.imagefile import read_pixels
from stitchmark.networks.precision import fastest_dtype
from stitchmark.networks.resnet import frozen_resnet18

SECRET = stitchmark.Secret.load("secret")


def images(name, detector):
    pixels, content, size = read_pixels(name), Path(name).read_bytes(), Path(name).stem
    clock(f"Mark, {size}", partial(ganmark.mark, pixels, SECRET, 1))
    marked = clock(f"Mark, unrefined, {size}", partial(ganmark.mark, pixels, SECRET, 1, refine=False))
    clock(f"Read an intact mark, {size}", partial(detect.find_mark, marked, SECRET))
    clock(f"Search an unmarked image, {size}", partial(detect.find_mark, pixels, SECRET))
    clock(f"Public detector, {size}", partial(detector.find, pixels))
    clock(f"`mark_file`, {size}", partial(ganmark.mark_file, content, SECRET, 1))


def served(name, marker, detector):
    files, size = tf.constant([Path(name).read_bytes()]), Path(name).stem
    message = tf.constant([1], tf.int64)
    clock(f"The marker's SavedModel, {size}", partial(marker, image_bytes=files, message=message))
    clock(f"The detector's SavedModel, {size}", partial(detector, image_bytes=files))


def networks():
    crop, model = read_pixels("small.png")[:256, :256], frozen_resnet18(fastest_dtype())
    clock("LPIPS, 256 px", partial(stitchmark.lpips, crop, edits.jpeg(crop, 50)))

    @tf.function
    def attack(batch):
        def loss(x):
            return tf.nn.sparse_softmax_cross_entropy_with_logits(tf.zeros(len(batch), tf.int32), model(x))

        return fgsm_step(loss, batch, 0.01, 0.0, 1.0)

    clock("FGSM, 8 images", partial(attack, np.stack([crop[:224, :224] / np.float32(255)] * 8)))


if __name__ == "__main__":
    public = Path(sys.argv[1])
    exports = [tf.saved_model.load(folder) for folder in (export_marker(SECRET, "marker"), public / "1")]
    for file in ("small.jpg", "large.jpg"):
        images(file, detect.PublicDetector.load(public))
        served(file, *(export.signatures["serving_default"] for export in exports))
    networks()
