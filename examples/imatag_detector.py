"""Distil a public detector as in IMATAG's "Release the Detector!", and use it as a stranger would.

python examples/imatag_detector.py --data photos/     # at least 353 unmarked photos
"""

from pathlib import Path

import keras
from absl import app, flags, logging

import detect
import stitchmark
from stitchmark.secret import SecretKey

DATA = flags.DEFINE_string("data", None, "A folder of unmarked photos.", required=True)
OUT = flags.DEFINE_string("out", "stitchmark-example/detector", "A new folder for the detector.")
EPOCHS = flags.DEFINE_integer("epochs", 10, "Of 10 steps each.", lower_bound=1)
SEED = flags.DEFINE_integer("seed", 0, "Of the network's head and of its examples.")
# Anyone can work this secret out. It only makes the example repeatable.
SECRET = stitchmark.Secret((SecretKey(bytes(32)),))
# IMATAG publishes no rates, and says that a mirror defeats its detector. The two figures are an outsider's.
REPORTED = {"marked, unedited": "51%", "marked, jpeg 50": "30%", "marked, mirror": "fails"}


def main(_):
    if Path(OUT.value).exists():
        raise app.UsageError(f"{OUT.value} already exists. Choose another --out.")
    logging.set_verbosity(logging.WARNING)
    keras.utils.set_random_seed(SEED.value)
    schooling = detect.Schooling(epochs=EPOCHS.value)
    detect.distil(SECRET, DATA.value, schooling, seed=SEED.value, verbose=2).save(OUT.value)

    published = detect.PublicDetector.load(OUT.value)
    card = published.card
    print(f"Found at p < {card.measured_at:.2g}, of {card.measured_on} held-out photos:")
    print(f"{'':24}{'ours':>6}{'IMATAG':>8}")
    for case, share in card.found.items():
        print(f"{case:24}{share:6.0%}{REPORTED.get(case, ''):>8}")
    print(
        "What differs: ours sees the power at the public layer's waves, not pixels; it learns only that "
        f"layer of the mark; and it is calibrated on {len(published.calibration):,} images, not a million."
    )


if __name__ == "__main__":
    app.run(main)
