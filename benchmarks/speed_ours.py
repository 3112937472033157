"""One group of `speed.py`, run in its folder."""

import itertools
import sys
from functools import partial
from pathlib import Path

import numpy as np
from stopwatch import clock

import detect
import ganmark
import stitchmark
from stitchmark import edits
from stitchmark.imagefile import read_pixels

SECRET = stitchmark.Secret.load("secret")
SMALL, LARGE = read_pixels("small.png"), read_pixels("large.jpg")
SIZES = {"768×512": SMALL, "12 MP": LARGE}


def mark():
    for size, image in SIZES.items():
        clock(f"mark without refinement, {size}", partial(ganmark.mark, image, SECRET, 1, False))
        clock(f"mark, {size}", partial(ganmark.mark, image, SECRET, 1))


def find():
    for size, image in SIZES.items():
        marked = ganmark.mark(image, SECRET, 1, False)
        for case, copy in {"intact": marked, "cropped": edits.crop(marked, 0.5), "unmarked": image}.items():
            clock(f"find_mark, {case}, {size}", partial(detect.find_mark, copy, SECRET))


def public():
    detector = detect.PublicDetector.load("detector")
    for size, image in SIZES.items():
        clock(f"public detector, {size}", partial(detector.find, image))


def huge():
    marked = ganmark.mark(edits.resize(LARGE, 8944, 6708), SECRET, 1)
    print("60 MP, marked and found:", detect.find_mark(marked, SECRET).found)


def shield():
    for count, image in [(2000, SMALL[:32, :32]), (20, SMALL)]:
        images, labels = np.stack([image] * count), np.arange(count) % 10
        clock(f"shield, {count} images of {len(image)} px", partial(ganmark.shield, images, labels, SECRET))


def cloak():
    from cloak_glaze import glaze

    from cloak import apply
    from stitchmark.networks.precision import fastest_dtype

    square = read_pixels("square.png")
    apply(square[:64, :64], effort="fast", side=64)
    for size, image in {"512×512": square, "1,536×1,024": edits.rescale(SMALL, 2)}.items():
        clock(f"cloak, fast, with its evidence, {size}", partial(apply, image, effort="fast"), warm=True)
    seconds = min(glaze(square, square[::-1], 2, fastest_dtype())[1])
    print(f"one of the 500 steps of Glaze's open recipe, 512×512: {1000 * seconds:.0f} ms")


def networks():
    import tensorflow as tf

    from cloak.encoders import resolve
    from stitchmark.fgsm import fgsm_step
    from stitchmark.networks.precision import fastest_dtype
    from stitchmark.networks.resnet import frozen_resnet18

    crop, model = SMALL[:256, :256], frozen_resnet18(fastest_dtype())
    matrix = np.ones((2048, 2048), np.float32)
    clock("the processor's limit: a float32 matrix product of 17.2 GFLOP", lambda: matrix @ matrix)
    clock("LPIPS, 256 px, 80 GFLOP", partial(ganmark.lpips, crop, edits.jpeg(crop, 50)))
    encoder, unit = resolve("sd"), crop / np.float32(255)
    wanted = 0 * encoder.encode(unit)
    clock("encoder's gradient, 256 px", partial(encoder.gradient, unit, wanted))
    clock("thin encoder's gradient, 256 px", partial(encoder.sketch.gradient, unit, wanted))

    @tf.function
    def attack(images):
        def loss(x):
            return tf.nn.sparse_softmax_cross_entropy_with_logits(tf.zeros(len(images), tf.int32), model(x))

        return fgsm_step(loss, images, 0.01, 0.0, 1.0)

    for count in (1, 8):
        clock(f"FGSM, {count} × 224 px", partial(attack, np.stack([unit[:224, :224]] * count)))


def classifier():
    import keras
    import tensorflow as tf
    from frontier_reference import baseline

    import frontier

    data, model = stitchmark.load("sample.npz"), keras.saving.load_model("model.keras")
    for count, make in itertools.product((100, 1000), (frontier.gen_adversaries, baseline)):
        clock(f"{make.__name__}, {count} points", partial(make, model, count, data, 0.1))
    key = frontier.Key.from_pairs(frontier.gen_adversaries(model, 1000, data, 0.1))
    served = tf.saved_model.load(stitchmark.export_classifier(model, "classifier"))
    clock("verify, 1,000 points, Keras model", partial(frontier.verify, model, key))
    clock("verify, 1,000 points, SavedModel", partial(frontier.verify, served, key))
    clock("watermark", partial(frontier.watermark, model, data, verbose=0), warm=True)


def served():
    import tensorflow as tf

    from ganmark.export import export_marker

    marker, detector = (
        tf.saved_model.load(folder) for folder in (export_marker(SECRET, "marker"), "detector/1")
    )
    for size, name in zip(SIZES, ("small.png", "large.jpg"), strict=True):
        files = tf.constant([Path(name).read_bytes()])
        message = tf.constant([1], tf.int64)
        clock(
            f"marker's SavedModel, {size}",
            partial(marker.signatures["serving_default"], image_bytes=files, message=message),
        )
        clock(
            f"detector's SavedModel, {size}",
            partial(detector.signatures["serving_default"], image_bytes=files),
        )


if __name__ == "__main__":
    globals()[sys.argv[1]]()
