"""What cleaning, tagging and signing a file cost, beside exiftool cleaning and tagging the same files.

    python -m benchmarks.files.publishing PHOTO

exiftool gets all files in one run, so that its start does not count for much. It does not decode the picture;
we decode it twice, to check what was saved.
"""

import io
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import PIL.Image
import PIL.ImageOps

from stitchmark.credentials import Identity, read_credentials
from stitchmark.publication import Publication

COPIES = 20


def milliseconds(work):
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1000 / COPIES


def ours(content, identity=None):
    for _ in range(COPIES):
        publication = Publication(content, opt_out=True, sign=identity)
        saved = publication.finish(publication.encode(publication.pixels)).content
    return saved


def exiftool(content):
    with tempfile.TemporaryDirectory() as folder:
        for number in range(COPIES):
            Path(folder, str(number)).write_bytes(content)
        fields = ["-gps*=", "-*serial*=", "-ThumbnailImage=", "-XMP-xmpRights:UsageTerms=No AI training"]
        subprocess.run(["exiftool", "-q", "-overwrite_original", "-ext", "*", *fields, folder], check=True)


def row(photo, format, identity):
    tags = PIL.Image.Exif()
    tags.update({0x8825: {2: (12.0, 30.0, 0.0)}, 0x8769: {0xA431: "7654321"}})
    photo.save(file := io.BytesIO(), format, exif=tags.tobytes())
    content = file.getvalue()
    signed = ours(content, identity)
    times = {
        "exiftool": lambda: exiftool(content),
        "clean and tag": lambda: ours(content),
        "and sign": lambda: ours(content, identity),
        "check": lambda: [read_credentials(signed) for _ in range(COPIES)],
    }
    figures = ", ".join(f"{name} {milliseconds(work):.1f} ms" for name, work in times.items())
    return f"{format}: {figures}; signing adds {len(signed) - len(ours(content))} bytes"


if __name__ == "__main__":
    photo = PIL.ImageOps.fit(PIL.Image.open(sys.argv[1]).convert("RGB"), (1536, 1024))
    for format in ("JPEG", "PNG", "WEBP"):
        print(row(photo, format, Identity.create("Benchmark")), flush=True)
