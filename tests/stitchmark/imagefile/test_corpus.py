"""Every file of the format collection, compared before and after by readers other than ours."""

import numpy as np
import PIL.Image
import PIL.ImageOps
import pillow_heif
import pytest
from image_samples import error, needs_exiftool, tags_by_file

from stitchmark.errors import InputError
from stitchmark.imagefile import ImageFile, read_pixels
from stitchmark.pixels import as_array, flatten

KEPT_GROUPS = (
    "ICC-header:",
    "ICC_Profile:",
    "IPTC",
    "XMP-dc",
    "XMP-xmpRights",
    "XMP-photoshop",
    "PNG-pHYs",
    "JFIF:X",
)
KEPT_TAGS = (
    *("Copyright", "Artist", "Author", "Title", "Description", "Disclaimer", "Model", "DateTimeOriginal"),
    *("Gamma", "XResolution", "ColorComponents", "YCbCrSubSampling", "BitDepthLuma", "ColorPrimaries"),
)
PREVIEWS = ("Thumbnail", "PreviewImage", "MPImage", "MakerNote")


@pytest.fixture(scope="module")
def corpus(shared_data, tmp_path_factory):
    source, out = shared_data / "formats", tmp_path_factory.mktemp("formats")
    written, refused = {}, {}
    for path in sorted(source.glob("*/*")):
        name = path.relative_to(source).as_posix()
        try:
            file = ImageFile.open(path)
        except InputError as problem:
            refused[path.name] = str(problem)
            continue
        changed = file.pixels.copy()
        corner = np.atleast_3d(changed)[: -(-len(changed) // 4), : -(-changed.shape[1] // 4), :3]
        corner[:] = np.where(corner.mean() > 128, corner * 0.8, corner * 0.8 + 51)
        (out / name).parent.mkdir(exist_ok=True)
        (out / name).write_bytes(file.encode(changed))
        written[name] = (file, changed)
    return source, out, written, refused


def test_only_animations_are_refused(corpus):
    *_, written, refused = corpus
    assert len(written) > 190
    assert sorted(refused) == ["iss634.apng", "iss634.gif", "iss634.webp"]
    assert all(name in message and "animation" in message for name, message in refused.items())


def test_pixels_are_what_pillow_shows(corpus):
    source, out, written, _ = corpus
    for name, (file, changed) in written.items():
        # Pillow reads no HEIF, and ignores or misreads the colour key of PNGs that are not 8-bit.
        if file.format == "HEIF" or name.endswith(
            ("tbbn0g04.png", "tbwn0g16.png", "bn2c16.png", "gn2c16.png")
        ):
            continue
        before, after = (
            as_array(PIL.ImageOps.exif_transpose(PIL.Image.open(f / name))) for f in (source, out)
        )
        assert error(flatten(before), flatten(file.pixels)) < 1, name
        assert error(flatten(after), flatten(changed)) < (4 if file.lossy else 1), name


def test_a_heif_profile_stays_with_the_main_image(corpus):
    before, after = (pillow_heif.open_heif(folder / "pillow_heif/arrow.heic").info for folder in corpus[:2])
    assert after["icc_profile"] == before["icc_profile"]
    assert before["thumbnails"] and not after["thumbnails"]


def test_the_change_is_saved_at_a_similar_size(corpus):
    source, out, written, _ = corpus
    for name, (file, changed) in written.items():
        result = read_pixels(out / name)
        assert result.shape == changed.shape, name
        assert error(flatten(result), flatten(changed)) <= (4 if file.lossy else 0.05), name
        if "pngsuite" not in name:
            assert (out / name).stat().st_size < 1.3 * (source / name).stat().st_size + 200, name


@needs_exiftool
def test_exiftool_finds_the_same_fields_and_no_previews(corpus):
    source, out, written, _ = corpus
    befores, afters = tags_by_file(source), tags_by_file(out)
    assert sum(any(word in key for word in PREVIEWS) for tags in befores.values() for key in tags) > 10
    for name, (file, _) in written.items():
        before, after = befores[name], afters[name]
        for key, value in before.items():
            group, _, tag = key.partition(":")
            main_image = group.startswith(
                ("IFD0", "ExifIFD", "File", "PNG", "QuickTime", "ICC", "XMP", "IPTC", "GPS", "JFIF")
            )
            if main_image and (key.startswith(KEPT_GROUPS) or tag in KEPT_TAGS):
                assert after.get(key) == value, (name, key)
        assert not [key for key in after if any(word in key for word in PREVIEWS)], name
        assert after["File:MIMEType"].replace("heif", "heic") == before["File:MIMEType"].replace(
            "heif", "heic"
        )
        assert after.get("ExifTool:Warning") in (None, before.get("ExifTool:Warning")), name
        if file.format == "PNG":
            assert after["PNG:BitDepth"] == max(8, before["PNG:BitDepth"]), name
        if file.format == "TIFF":
            assert after["IFD0:BitsPerSample"] == before["IFD0:BitsPerSample"], name
