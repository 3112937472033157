"""Image files made on the spot, and exiftool as a reader that shares no code with ours."""

import io
import json
import shutil
import subprocess

import cv2
import imagecodecs
import numpy as np
import PIL.Image
import pillow_heif
import pytest

needs_exiftool = pytest.mark.skipif(not shutil.which("exiftool"), reason="needs exiftool on PATH")
FORMATS = ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"]


def picture(height=64, width=96, channels=3, seed=0):
    """Smooth, lopsided and clear of black and white."""
    coarse = np.random.default_rng(seed).integers(
        60, 200, (height // 16 + 2, width // 16 + 2, channels), np.uint8
    )
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


def saved(image, format, **options):
    image = PIL.Image.fromarray(image) if isinstance(image, np.ndarray) else image
    file = io.BytesIO()
    if format == "HEIF":
        pillow_heif.from_pillow(image).save(file, **options)
    else:
        image.save(file, format, **options)
    return file.getvalue()


def exiftool(*arguments):
    return subprocess.run(["exiftool", "-q", *map(str, arguments)], capture_output=True, check=True).stdout


def tags_by_file(folder):
    rows = json.loads(exiftool("-json", "-G1", "-a", "-n", "-r", "-ext", "*", folder))
    return {row["SourceFile"].removeprefix(f"{folder}/"): row for row in rows}


def error(first, second):
    return np.abs(first.astype(int) - second).mean()


def ultra_hdr():
    """A JPEG with a gain map, written by Google's libultrahdr."""
    base, gain_map = saved(picture(), "JPEG"), saved(picture(32, 48, 1, seed=1), "JPEG")
    gamut = imagecodecs.ULTRAHDR.CG.BT_709
    return imagecodecs.ultrahdr_encode_jpeg(base, gain_map, gamut=gamut, boostmax=4.0, hdr_capacity_max=4.0)
