"""`stitchmark demo`: both watermarks on bundled data. It downloads and writes nothing."""

import argparse

from stitchmark_app import options, output
from stitchmark_app.commands import detect as detect_command
from stitchmark_app.commands import model_verify


def register(commands: options.Commands) -> None:
    parser = commands.add_parser(
        "demo", description="Watermark a small classifier and a picture, and find both marks."
    )
    parser.set_defaults(run=run)


def _models() -> bool:
    import frontier
    import stitchmark
    from stitchmark.networks import small

    sample = stitchmark.sample_path()
    batches = stitchmark.load(sample, shuffle=True)
    print("Training two independent classifiers on 6,000 Fashion-MNIST images...", flush=True)
    ours = small.train(small.convnet((28, 28, 1), 10), batches, 2)
    theirs = small.train(small.dense_net((28, 28, 1), 10), batches, 2)
    print("Watermarking the first...", flush=True)
    key = frontier.watermark(ours, sample)
    marked, innocent = frontier.verify(ours, key), frontier.verify(theirs, key)
    print(f"\nOur model. {model_verify.describe(marked)}")
    print(f"The independent model. {model_verify.describe(innocent)}")
    return bool(marked) and not innocent


def _images() -> bool:
    from dataclasses import asdict

    import detect
    import ganmark
    import stitchmark
    from stitchmark import edits
    from stitchmark.imagefile import read_pixels

    photo, secret = read_pixels(stitchmark.sample_path().with_name("coffee.jpg")), stitchmark.Secret.create()
    marked = ganmark.mark(photo, secret, message=0xC0FFEE42, refine=False)
    print(f"\nMarked a photo at {ganmark.psnr(photo, marked):.1f} dB.")
    stolen = edits.jpeg(edits.rotate(edits.crop(marked, 0.8), 7), 80)  # type: ignore[arg-type]
    found, unmarked = detect.find_mark(stolen, secret), detect.find_mark(photo, secret)
    print(f"A cropped, turned JPEG of it: {detect_command.describe(asdict(found))}")
    print(f"The unmarked photo: {detect_command.describe(asdict(unmarked))}")
    return bool(found) and not unmarked


def run(args: argparse.Namespace) -> int:
    return output.DONE if all([_models(), _images()]) else output.NOT_FOUND
