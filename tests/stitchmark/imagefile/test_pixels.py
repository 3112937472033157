import io
import struct
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor

import cv2
import imagecodecs
import numpy as np
import PIL.Image
import PIL.ImageOps
import pillow_heif
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from image_samples import FORMATS, error, picture, saved

from stitchmark.errors import InputError
from stitchmark.imagefile import ImageFile, read_pixels

DEEP = np.random.default_rng(0).integers(2000, 60000, (300, 260, 4), np.uint16)


def tiff(values, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, values, **options)
    return file.getvalue()


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("orientation", range(1, 9))
def test_pixels_are_upright_before_and_after(format, orientation):
    image = PIL.Image.fromarray(picture(32, 48))
    image.getexif()[274] = orientation
    upright = np.array(PIL.ImageOps.exif_transpose(image))
    file = ImageFile.decode(saved(picture(32, 48), format, exif=image.getexif().tobytes()))
    assert error(file.pixels, upright) < 5
    content = file.encode(255 - file.pixels, quality_boost=1)
    assert ImageFile.decode(content).format == format
    assert error(read_pixels(content), 255 - upright) < 6


@pytest.mark.parametrize("format", FORMATS[1:])
@pytest.mark.parametrize("channels", [2, 4])
def test_transparency_is_kept(format, channels):
    original = picture(channels=channels)
    file = ImageFile.decode(saved(original, format))
    assert error(read_pixels(file.encode(file.pixels))[..., 3], original[..., -1]) < 2


@pytest.mark.parametrize(
    ("format", "options"), [("PNG", {}), ("TIFF", {}), ("BMP", {}), ("WEBP", {"lossless": True})]
)
@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB"])
def test_lossless_formats_hold_a_change_of_one_level(format, options, mode):
    original = PIL.Image.fromarray(picture()).convert(mode)
    file = ImageFile.decode(saved(original, format, **options))
    assert not file.lossy
    assert np.array_equal(PIL.Image.fromarray(file.pixels).convert("RGB"), original.convert("RGB"))
    assert np.array_equal(PIL.Image.open(io.BytesIO(file.encode(file.pixels ^ 1))), file.pixels ^ 1)


@pytest.mark.parametrize(
    "content",
    [
        imagecodecs.png_encode(DEEP),
        tiff(DEEP, photometric="rgb", extrasamples=[2], compression="lzw", rowsperstrip=7),
        tiff(DEEP, photometric="rgb", extrasamples=[2], byteorder=">", tile=(64, 64), compression="zlib"),
        tiff(
            DEEP.transpose(2, 0, 1),
            photometric="rgb",
            extrasamples=[2],
            planarconfig="separate",
            bigtiff=True,
        ),
    ],
    ids=["png", "strips", "big-endian tiles", "planar bigtiff"],
)
def test_16_bit_samples_keep_their_low_bits(content):
    file = ImageFile.decode(content)
    written = file.encode(file.pixels + np.array([2, 1, 0, 0], np.uint8))
    values = cv2.imdecode(np.frombuffer(written, np.uint8), cv2.IMREAD_UNCHANGED)[..., [2, 1, 0, 3]]
    assert np.array_equal(values, DEEP + np.array([514, 257, 0, 0]))


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_10_bit_avif_stays_10_bit_with_its_primaries(channels):
    values = picture(channels=channels).astype(np.uint16) * 4
    file = ImageFile.decode(
        imagecodecs.avif_encode(values, 90, bitspersample=10, primaries=9, transfer=16, speed=10)
    )
    assert error(file.pixels, values // 4) < 2
    written = file.encode(file.pixels + 5, quality_boost=2)
    assert error(imagecodecs.avif_decode(written), values + 20) < 8
    assert b"nclx\0\x09\0\x10" in written


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
def test_jpeg_compressed_tiff(mode):
    original = PIL.Image.fromarray(picture()).convert(mode)
    file = ImageFile.decode(saved(original, "TIFF", compression="jpeg", quality=90))
    written = PIL.Image.open(io.BytesIO(file.encode(255 - file.pixels)))
    assert (file.lossy, written.mode, written.info["compression"]) == (True, mode, "jpeg")
    assert error(np.array(written.convert("RGB")), 255 - np.array(original.convert("RGB"))) < 4


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_png_colour_key_becomes_alpha(dtype):
    content = saved(np.array([[7, 8]], dtype), "PNG", transparency=7)
    file = ImageFile.decode(content)
    assert read_pixels(file.encode(file.pixels))[..., 3].tolist() == [[0, 255]]


def test_a_fax_tiff_is_not_inverted():
    ink = picture(channels=1) > 128
    assert np.array_equal(read_pixels(tiff(ink, photometric="miniswhite")), 255 * ~ink)


@pytest.mark.parametrize("subsampling", [0, 1, 2])
def test_jpeg_keeps_its_tables_and_subsampling(subsampling):
    content = saved(picture(), "JPEG", quality=63, subsampling=subsampling, progressive=True)
    file = ImageFile.decode(content)
    before, after = (PIL.Image.open(io.BytesIO(c)) for c in (content, file.encode(file.pixels)))
    assert [after.quantization[layer[3]] for layer in after.layer] == [
        before.quantization[i] for i in (0, 1, 1)
    ]
    assert [layer[1:3] for layer in after.layer] == [layer[1:3] for layer in before.layer]
    assert after.info["progressive"]


@pytest.mark.parametrize("quality", [75, 94, 100])
def test_noise_fits_in_the_jpeg_encoder(quality):
    noise = np.random.default_rng(0).integers(0, 2, (400, 400, 3), np.uint8) * 255
    file = ImageFile.decode(saved(noise, "JPEG", quality=quality, subsampling=0))
    assert error(read_pixels(file.encode(noise)), noise) < 25


@pytest.mark.parametrize("format", ["JPEG", "WEBP", "AVIF", "HEIF"])
def test_size_is_kept_at_first_and_a_faint_change_at_last(format):
    rng = np.random.default_rng(0)
    grain = cv2.GaussianBlur(rng.normal(0, 30, (192, 192)), (0, 0), 1)[..., None]
    content = saved(np.clip(picture(192, 192) + grain, 0, 255).astype(np.uint8), format, quality=50)
    file = ImageFile.decode(content)
    change = np.rint(cv2.GaussianBlur(rng.normal(0, 8, (192, 192)), (0, 0), 1.5))[..., None]
    marked = np.clip(file.pixels + change, 0, 255).astype(np.uint8)
    written = [file.encode(marked, quality_boost=boost) for boost in range(4)]
    assert len(written[0]) == pytest.approx(len(content), rel=0.25)
    assert sorted(written, key=len) == written
    assert np.mean((read_pixels(written[3]) - file.pixels.astype(float)) * change) > 0.9 * np.mean(change**2)


@pytest.mark.parametrize("format", ["PNG", "WEBP", "GIF", "AVIF", "TIFF"])
def test_animations_and_documents_are_refused(format):
    content = saved(picture(), format, save_all=True, append_images=[PIL.Image.fromarray(picture(seed=1))])
    for read in (ImageFile.decode, read_pixels):
        with pytest.raises(InputError, match="2 pages" if format == "TIFF" else "animation"):
            read(content)


def test_a_heif_collection_is_refused():
    second = pillow_heif.from_pillow(PIL.Image.fromarray(picture(seed=1)))[0]
    with pytest.raises(InputError, match="2 images"):
        ImageFile.decode(saved(picture(), "HEIF", append_images=[second]))


def test_a_still_gif_is_read_but_not_written(tmp_path):
    (path := tmp_path / "still.gif").write_bytes(saved(picture(), "GIF"))
    assert error(read_pixels(path), picture()) < 8
    with pytest.raises(InputError, match=r"still\.gif.*256 colours"):
        ImageFile.open(path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "empty"), (b"<html>", "not a JPEG"), (tiff(np.zeros((8, 8), np.float32)), "float32")],
    ids=["empty", "text", "floats"],
)
def test_other_files_are_refused(content, cause):
    with pytest.raises(InputError, match=cause):
        ImageFile.decode(content)


@pytest.mark.parametrize("format", [*FORMATS, "BMP", "GIF"])
def test_files_cut_short_are_refused(format):
    content = saved(picture(), format)

    @given(st.integers(1, len(content) - 16))
    def check(length):
        with pytest.raises(InputError):
            read_pixels(content[:length])

    check()


def test_bombs_are_refused_from_their_headers():
    png = bytearray(saved(picture(), "PNG"))
    png[16:24] = struct.pack(">II", 60000, 60000)
    png[29:33] = zlib.crc32(png[12:29]).to_bytes(4)
    jpeg = saved(picture(), "JPEG").replace(
        struct.pack(">BHH", 8, 64, 96), struct.pack(">BHH", 8, 60000, 60000)
    )
    for content in (bytes(png), jpeg):
        with pytest.raises(InputError, match="60000×60000"):
            ImageFile.decode(content)


def test_bad_arguments_are_refused():
    file = ImageFile.decode(saved(picture(), "PNG"))
    for pixels, boost in [(file.pixels[1:], 0), (file.pixels / 255, 0), (file.pixels, 4)]:
        with pytest.raises(InputError):
            file.encode(pixels, quality_boost=boost)


@pytest.mark.parametrize("format", FORMATS)
def test_one_file_serves_many_threads(format):
    file = ImageFile.decode(saved(picture(), format))
    versions = [file.pixels + step for step in range(4)]
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(file.encode, versions)) == list(map(file.encode, versions))


def test_tensorflow_is_not_imported():
    code = "import sys, stitchmark.edits, stitchmark_app.batch; sys.exit('tensorflow' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_palette_grows_less_than_with_the_usual_filters():
    file = ImageFile.decode(saved(PIL.Image.fromarray(picture(200, 200)).quantize(64), "PNG"))
    changed = file.pixels + np.random.default_rng(0).integers(0, 3, (200, 200, 1), np.uint8)
    content = file.encode(changed)
    assert np.array_equal(read_pixels(content), changed) and len(content) < 0.9 * len(saved(changed, "PNG"))
