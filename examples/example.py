"""Train a CIFAR-10 classifier, watermark it, verify it, clear an independent model, and export it.

python examples/example.py
python examples/example.py --data my_images/ --epochs 5
"""

import contextlib
import sys
from pathlib import Path

import keras
from absl import app, flags, logging

import frontier
import stitchmark
from frontier.plots import adversary_sheet
from stitchmark.atomic import write_file
from stitchmark.augment import augmented
from stitchmark.data import DownloadError, MissingSplitError
from stitchmark.networks import small

DATA = flags.DEFINE_string("data", "cifar10", "A tensorflow-datasets name, an .npz, or class folders.")
EPOCHS = flags.DEFINE_integer("epochs", 14, "Epochs of training.", lower_bound=1)
SEED = flags.DEFINE_integer("seed", 0, "Seeds the training. The key is always drawn in secret.")
OUT = flags.DEFINE_string("out", "stitchmark-example", "Each run writes into a new folder below this one.")
# Keras's moving bar would fill a log with escapes.
VERBOSE = 1 if sys.stdout.isatty() else 2


def open_data(source):
    """Training batches, and test batches if the source has any."""
    size = 32 if Path(source).is_dir() else None
    try:
        train = stitchmark.load(source, image_size=size, shuffle=True, seed=SEED.value)
    except DownloadError as error:
        print(f"{error} Going on with the bundled Fashion-MNIST sample.")
        return open_data(stitchmark.sample_path())
    for split in ("test", "validation"):
        with contextlib.suppress(MissingSplitError):
            return train, stitchmark.load(source, split, image_size=size)
    return train, None


def show(name, verdict):
    print(
        f"{name}: {'VERIFIED' if verdict else 'not verified'}, p = {verdict['p_value']:.2g}, "
        f"{verdict['false_preds']} errors in {verdict['points']} key points"
    )


def run():
    keras.utils.set_random_seed(SEED.value)
    train, test = open_data(DATA.value)
    shape = tuple(next(iter(train))[0].shape[1:])
    classes = 1 + max(int(labels.numpy().max()) for _, labels in train)
    if not classes:
        raise stitchmark.InputError("The data has no labels. Put each class in a folder of its own.")
    out = next(path for n in range(1, 10**6) if not (path := Path(OUT.value, f"run-{n}")).exists())

    print("Training our classifier")
    ours = small.train(small.convnet(shape, classes), augmented(train), EPOCHS.value, verbose=VERBOSE)
    print("Training somebody else's, on the same data")
    # A model near chance gets no verdict, so small data needs more than one epoch.
    briefly = max(1, 150 // len(train))
    theirs = small.train(small.residual_net(shape, classes), train, briefly, verbose=VERBOSE)

    # A picture gives a key away, so this one is drawn only to be looked at.
    write_file(out / "throwaway-key.png", adversary_sheet(*frontier.gen_adversaries(ours, 40, train, 0.05)))

    print("Watermarking ours")
    ours.save(out / "unmarked.keras")
    key = frontier.watermark(ours, train, test)
    key.save(out / "model.key")
    ours.save(out / "marked.keras")
    exported = stitchmark.export_classifier(ours, out / "serving", input_range=key.value_range.bounds)

    key = frontier.Key.load(out / "model.key")
    marked, served, innocent = (frontier.verify(suspect, key) for suspect in (ours, exported, theirs))
    show("Our model", marked)
    show("Its SavedModel", served)
    show("The independent model", innocent)
    print(f"Both models, the key, the export and a picture of a throwaway key are in {out}.")
    return 0 if marked and served and not innocent else 1


def main(argv):
    logging.set_verbosity(logging.WARNING)
    if argv[1:]:
        raise app.UsageError(f"Unexpected arguments: {argv[1:]}")
    try:
        return run()
    except stitchmark.StitchmarkError as error:
        raise app.UsageError(str(error), exitcode=2) from error


if __name__ == "__main__":
    app.run(main)
