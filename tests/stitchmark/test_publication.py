"""A published copy leaks nothing and names what it lost. exiftool writes the fields and looks for them."""

import base64
import io
import json
import struct

import imagecodecs
import numpy as np
import PIL.Image
import pytest
import tifffile
from image_samples import FORMATS, exiftool, needs_exiftool, picture, saved, tags_by_file, ultra_hdr
from PIL import ImageCms, PngImagePlugin

from stitchmark.errors import InputError
from stitchmark.imagefile import Removed, read_pixels, read_rgb_profile, read_tags, xmp
from stitchmark.publication import Publication

NAMES = [f"a.{format.lower()}".replace("heif", "heic") for format in FORMATS]
PREVIEW = saved(picture(16, 16), "JPEG")
VIDEO = b"\0\0\0\x18ftypmp42" + bytes(range(200))
POSITION = [
    *("EXIF:GPSLatitude", "EXIF:GPSLongitude", "EXIF:GPSAltitude", "XMP-exif:GPSLatitude"),
    *("XMP-iptcExt:LocationCreatedGPSLongitude", "XMP-drone-dji:GpsLongtitude"),
    "XMP-drone-dji:AbsoluteAltitude",
]
SERIALS = [
    *("EXIF:SerialNumber", "EXIF:LensSerialNumber", "EXIF:CameraSerialNumber", "XMP-aux:SerialNumber"),
    *("XMP-aux:LensSerialNumber", "XMP-exifEX:SerialNumber", "XMP-microsoft:CameraSerialNumber"),
]
KEPT = ["EXIF:Copyright", "EXIF:Artist", "XMP:Description", "XMP:Creator", "XMP:LocationCreatedCity"]


def published(content, change=1, **options):
    publication = Publication(content, **options)
    return publication.finish(publication.encode(publication.pixels ^ change))


def packet(namespace, fields, prefix="n"):
    return (
        f'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="{xmp.RDF}">'
        f'<rdf:Description rdf:about="" xmlns:{prefix}="{namespace}" {fields}/></rdf:RDF></x:xmpmeta>'
    ).encode()


def with_segment(content, marker, data):
    return content[:2] + struct.pack(">BBH", 0xFF, marker, len(data) + 2) + data + content[2:]


def seen(content, tmp_path, *options):
    (tmp_path / "file").write_bytes(content)
    return json.loads(exiftool("-json", "-G1", "-a", "-n", *options, tmp_path / "file"))[0]


@pytest.fixture(scope="module")
def copies(tmp_path_factory):
    """What exiftool sees in each original and in each kind of copy, and what each copy says it lost."""
    root, removed = tmp_path_factory.mktemp("copies"), {}
    (root / "original").mkdir()
    for name, format in zip(NAMES, FORMATS, strict=True):
        (root / "original" / name).write_bytes(saved(picture(), format))
    values = dict.fromkeys(POSITION, 12.5) | dict.fromkeys(SERIALS, 7654321) | dict.fromkeys(KEPT, "Mine")
    exiftool(
        "-overwrite_original", *(f"-{field}={value}" for field, value in values.items()), root / "original"
    )
    for way, options in {"changed": {}, "same": {"change": 0}, "located": {"keep_location": True}}.items():
        (root / way).mkdir()
        for name in NAMES:
            result = published((root / "original" / name).read_bytes(), **options)
            (root / way / name).write_bytes(result.content)
            removed[f"{way}/{name}"] = result.removed
    return root, tags_by_file(root), removed


def holding(tags, value):
    return {key for key in tags if tags[key] == value and not key.startswith("Composite")}


@needs_exiftool
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("way", ["changed", "same", "located"])
def test_the_position_and_serial_numbers_go_and_the_rights_stay(copies, way, name):
    root, tags, removed = copies
    before, after = tags[f"original/{name}"], tags[f"{way}/{name}"]
    assert [len(holding(before, value)) for value in (12.5, 7654321, "Mine")] == [7, 7, 5]
    assert holding(after, "Mine") == holding(before, "Mine") and "ExifTool:Warning" not in after
    assert b"7654321" not in (root / way / name).read_bytes()
    if way == "located":
        assert holding(after, 12.5) == holding(before, 12.5)
        assert removed[f"{way}/{name}"] == (Removed.SERIAL_NUMBERS,)
    else:
        assert not holding(after, 12.5) and not any("GPS" in key for key in after)
        assert removed[f"{way}/{name}"] == (Removed.LOCATION, Removed.SERIAL_NUMBERS)


@pytest.mark.parametrize("format", [*FORMATS, "BMP"])
def test_a_plain_file_loses_nothing_and_is_itself_if_nothing_changes(format):
    content = saved(picture(), format)
    assert published(content).removed == ()
    assert published(content, change=0).content == content


@pytest.mark.parametrize(
    ("format", "channels", "options"),
    [
        ("JPEG", 3, {"progressive": True}),
        ("JPEG", 3, {"keep_rgb": True}),
        ("WEBP", 4, {}),
        ("WEBP", 4, {"lossless": True}),
        ("PNG", 4, {}),
        ("TIFF", 3, {}),
    ],
)
def test_a_tag_alone_leaves_the_pixels_as_they_are(format, channels, options):
    content = saved(picture(channels=channels), format, **options)
    tagged = published(content, change=0, opt_out=True).content
    assert read_tags(tagged).opted_out
    assert np.array_equal(PIL.Image.open(io.BytesIO(tagged)), PIL.Image.open(io.BytesIO(content)))


def test_encoding_stops_at_the_first_quality_that_reads_back():
    publication, errors = Publication(saved(picture(), "JPEG", quality=30)), []
    wanted = picture(seed=2)

    def close(pixels):
        errors.append(np.abs(pixels.astype(int) - wanted).mean())
        return len(errors) == 3

    draft = publication.encode(wanted, close)
    assert draft.quality_boost == 2 and errors == sorted(errors, reverse=True)
    assert np.array_equal(read_pixels(publication.finish(draft).content), draft.pixels)
    assert publication.encode(wanted, lambda pixels: False).quality_boost == 3


def test_what_cannot_be_saved_as_asked_is_refused_at_once():
    with pytest.raises(InputError, match="no place for a tag"):
        Publication(saved(picture(), "BMP"), opt_out=True)
    broken = saved(picture(), "JPEG", xmp=b'<broken exif:GPSLatitude="12,3N"')
    with pytest.raises(InputError, match="XMP"):
        Publication(broken)
    assert b"12,3N" in published(broken, keep_location=True).content


def exif_with(directory, tags):
    exif = PIL.Image.Exif()
    exif[directory] = tags
    return exif.tobytes()


def png_text(keyword, text):
    chunks = PngImagePlugin.PngInfo()
    chunks.add_text(keyword, text)
    return saved(picture(), "PNG", pnginfo=chunks)


def raw_profile(kind, block):
    return png_text(f"Raw profile type {kind}", f"\n{kind}\n{len(block)}\n{block.hex()}")


def pyramid():
    with tifffile.TiffWriter(file := io.BytesIO()) as writer:
        writer.write(picture())
        writer.write(picture(16, 24), subfiletype=1)
    return file.getvalue()


JPEG = saved(picture(), "JPEG")
GPS = exif_with(0x8825, {2: (12.0, 30.0, 0.0)})
DEPTH = packet("http://ns.google.com/photos/1.0/depthmap/", 'n:Data="AAAA"')
APPLE = "http://ns.apple.com/pixeldatainfo/1.0/"
LOSSES = {
    "a GPS directory with no position": (
        saved(picture(), "JPEG", exif=exif_with(0x8825, {0: b"\2\3\0\0"})),
        None,
    ),
    "padding": (JPEG + bytes(100), None),
    "maker notes": (
        saved(picture(), "WEBP", exif=exif_with(0x8769, {0x927C: b"Nikon"})),
        Removed.MAKER_NOTES,
    ),
    "a maker's segment": (with_segment(JPEG, 0xE6, b"GoPro\0GPS5"), Removed.OTHER),
    "a stereo pair": (
        saved(picture(), "MPO", save_all=True, append_images=[PIL.Image.fromarray(picture())]),
        Removed.FURTHER_FRAMES,
    ),
    "a motion photo": (JPEG + VIDEO, Removed.MOTION_VIDEO),
    "a HEIC motion photo": (
        saved(picture(), "HEIF") + (len(VIDEO) + 8).to_bytes(4) + b"mpvd" + VIDEO,
        Removed.MOTION_VIDEO,
    ),
    "depth in XMP": (saved(picture(), "JPEG", xmp=DEPTH), Removed.DEPTH_MAP),
    "depth in a frame": (
        JPEG + saved(picture(), "JPEG", xmp=packet(APPLE, 'n:Type="depth"')),
        Removed.DEPTH_MAP,
    ),
    "depth in Samsung's trailer": (JPEG + b"\0\0\xb1\x0aDualShot_DepthMap_1abc", Removed.DEPTH_MAP),
    "a gain map without its scale": (
        JPEG + saved(picture(), "JPEG", xmp=packet(APPLE, 'n:Type="aux:hdrgainmap"')),
        Removed.GAIN_MAP,
    ),
    "a HEIC thumbnail": (saved(picture(), "HEIF", thumbnails=[32]), Removed.PREVIEWS),
    "a TIFF's reduced page": (pyramid(), Removed.PREVIEWS),
    "layers": (saved(picture(), "TIFF", tiffinfo={37724: PREVIEW}), Removed.LAYERS),
    "GeoTIFF": (
        saved(picture(), "TIFF", tiffinfo={33922: (0.0, 0.0, 0.0, 12.5, 7.5, 0.0)}),
        Removed.LOCATION,
    ),
    "ImageMagick's field": (png_text("exif:GPSLatitude", "12/1,30/1,0/1"), Removed.LOCATION),
    "ImageMagick's serial": (png_text("exif:BodySerialNumber", "7654321"), Removed.SERIAL_NUMBERS),
    "ImageMagick's EXIF": (raw_profile("exif", GPS), Removed.LOCATION),
    "ImageMagick's XMP": (raw_profile("xmp", packet("urn:a", 'n:GPSLatitude="1"')), Removed.LOCATION),
    "a second XMP packet": (
        with_segment(
            saved(picture(), "JPEG", xmp=packet("urn:a", 'n:Latitude="1"')),
            0xE1,
            xmp.JPEG_PREFIX + packet("urn:b", 'n:A="1"'),
        ),
        Removed.LOCATION,
    ),
    "UTF-16 XMP": (
        saved(picture(), "WEBP", xmp=packet("urn:a", 'n:GPSLatitude="1"').decode().encode("utf-16")),
        Removed.LOCATION,
    ),
    "a stale link": (
        saved(picture(), "JPEG", xmp=packet("http://purl.org/dc/terms/", 'n:provenance="self#jumbf=a"')),
        Removed.CREDENTIALS,
    ),
}


@pytest.mark.parametrize("case", LOSSES)
@pytest.mark.parametrize("change", [0, 1])
def test_each_loss_is_named_and_is_then_gone(case, change):
    content, kind = LOSSES[case]
    result = published(content, change)
    assert result.removed == ((kind,) if kind else ())
    assert published(result.content).removed == ()


@needs_exiftool
def test_extended_xmp_is_cleaned_and_the_rest_of_it_is_kept(tmp_path):
    (path := tmp_path / "a.jpg").write_bytes(JPEG)
    (tmp_path / "caption").write_text(caption := "A very long caption, 山. " * 4000 + "End")
    (tmp_path / "depth").write_bytes(PREVIEW * 100)
    fields = [f"-XMP:Description<={tmp_path / 'caption'}", f"-XMP-GDepth:DepthImage<={tmp_path / 'depth'}"]
    exiftool("-overwrite_original", *fields, "-XMP:Rights=Mine", "-XMP-exif:GPSLatitude=12.5", path)
    assert path.read_bytes().count(b"/xmp/extension/") > 2
    result = published(path.read_bytes(), opt_out=True)
    after = seen(result.content, tmp_path)
    assert result.removed == (Removed.LOCATION, Removed.DEPTH_MAP) and read_tags(result.content).opted_out
    assert (after["XMP-dc:Description"], after["XMP-dc:Rights"]) == (caption, "Mine")
    assert not [key for key in after if "GPS" in key or "Depth" in key or "Warning" in key]
    assert base64.b64encode(PREVIEW)[:40] not in result.content


def in_xmp():
    """Ultra HDR as Android first wrote it: described in XMP alone. The map has a position of its own."""
    scale = 'hdrgm:Version="1.0" hdrgm:GainMapMax="2" hdrgm:HDRCapacityMax="2"'
    gain_map = saved(picture(32, 48, 1, seed=1), "JPEG", exif=GPS, xmp=packet(xmp.GAIN_MAP, scale, "hdrgm"))
    return saved(picture(), "JPEG", xmp=packet(xmp.GAIN_MAP, 'hdrgm:Version="1.0"', "hdrgm")) + gain_map


@needs_exiftool
@pytest.mark.parametrize("make", [ultra_hdr, in_xmp])
@pytest.mark.parametrize("change", [0, 1])
def test_a_gain_map_is_kept_and_a_video_after_it_is_not(make, change, tmp_path):
    result = published(make() + VIDEO, change, opt_out=True)
    assert result.removed == (Removed.MOTION_VIDEO,)
    _, gain_map, scale = imagecodecs.ultrahdr_decode_jpeg(result.content)
    assert np.array_equal(read_pixels(gain_map), read_pixels(saved(picture(32, 48, 1, seed=1), "JPEG")))
    assert scale["boostmax"] == 4 and imagecodecs.ultrahdr_decode(result.content).shape == (64, 96, 4)
    tags = seen(result.content, tmp_path, "-ee")
    assert result.content[tags["MPImage2:MPImageStart"] :] == gain_map
    assert tags["MPImage2:MPImageLength"] == len(gain_map) and "XMP-plus:DataMining" in tags
    assert not [key for key in tags if "GPS" in key or "Warning" in key]
    assert published(result.content, change=0).content == result.content


@pytest.mark.parametrize("format", FORMATS)
def test_the_colour_profile_can_be_read(format):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    assert read_rgb_profile(saved(picture(), format, icc_profile=profile)) == profile
    assert read_rgb_profile(saved(picture(), format)) is None
