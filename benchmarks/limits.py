"""What input past each limit costs before it is refused, and how cost grows below the limits.

python -m benchmarks.limits      # Linux: the address space may grow by 1 GB while a refusal runs
"""

import io
import json
import resource
import struct
import tempfile
import time
import zipfile
import zlib
from functools import partial
from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import Image

import detect
import frontier
import ganmark
import stitchmark
from benchmarks.held_out import secret
from benchmarks.speed.stopwatch import clock
from stitchmark import edits
from stitchmark.imagefile import read_pixels
from stitchmark_app.label_map import read_label_map

SECRET = secret(1)
PHOTO = read_pixels(stitchmark.sample_path().with_name("coffee.jpg"))


def png_claiming(side):
    Image.new("L", (8, 8)).save(file := io.BytesIO(), "PNG")
    whole = file.getvalue()
    header = b"IHDR" + struct.pack(">II", side, side) + whole[24:29]
    return whole[:12] + header + struct.pack(">I", zlib.crc32(header)) + whole[33:]


def refusals(folder):
    with (huge := folder / "huge").open("wb") as file:
        file.truncate(20 * 2**30)
    facts = {"format": "stitchmark-detector", "version": 1, "key": "0" * 16}
    (folder / "detector.json").write_text(json.dumps(facts))
    with zipfile.ZipFile(folder / "detector.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("calibration.npy", bytes(2**28))
    return {
        "a PNG of 10,000 megapixels": partial(ganmark.mark_file, png_claiming(100_000), SECRET),
        "20 GiB as an image": partial(read_pixels, huge),
        "20 GiB as a key": partial(frontier.Key.load, huge),
        "20 GiB as a secret": partial(stitchmark.Secret.load, huge),
        "20 GiB as a licence": partial(ganmark.Licence.load, huge),
        "20 GiB as a label map": partial(read_label_map, huge),
        "a detector that unpacks to 256 MiB": partial(detect.PublicDetector.load, folder),
    }


def refused(name, call):
    limits = resource.getrlimit(resource.RLIMIT_AS)
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + 2**30, limits[1]))
    start = time.process_time()
    try:
        call()
    except stitchmark.InputError as error:
        print(f"{name}: refused in {1000 * (time.process_time() - start):.1f} ms. {error}")
    else:
        raise SystemExit(f"{name} was accepted.")
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)


def growth(folder):
    for width, height in [(2000, 1500), (6324, 4744)]:
        Image.fromarray(edits.resize(PHOTO, width, height)).save(file := io.BytesIO(), "JPEG", quality=90)
        size = f"{width * height / 1e6:.0f} MP"
        marked = clock(f"mark_file, {size}", partial(ganmark.mark_file, file.getvalue(), SECRET, 1, False))
        clock(f"read and find, {size}", lambda it=marked: detect.find_mark(read_pixels(it.content), SECRET))
    rng = np.random.default_rng(0)
    for count in (10_000, 100_000):
        points = rng.random((count, 16, 16, 1), np.float32)
        pairs = tf.data.Dataset.from_tensor_slices((points, rng.integers(2, size=count))).batch(4096)
        frontier.Key.from_pairs(pairs).save(path := folder / f"{count}.key")
        clock(
            f"load and verify, {count:,} points",
            lambda path=path: frontier.verify(lambda x: x[:, 0, :2, 0], frontier.Key.load(path)),
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        for case in refusals(Path(temporary)).items():
            refused(*case)
        growth(Path(temporary))
