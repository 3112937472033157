import base64
import io
import struct

import cv2
import numpy as np
import PIL.Image
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from image_samples import FORMATS, exiftool, needs_exiftool, picture, saved, tags_by_file
from PIL import ImageCms, PngImagePlugin

from stitchmark.errors import InputError
from stitchmark.imagefile import ImageFile, exif, xmp

OWNER = "© 2026 Zoë 山田"
PREVIEW = saved(picture(16, 16), "JPEG")
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
NAMES = [f"a.{format.lower()}".replace("heif", "heic") for format in FORMATS] + ["deep.avif"]


def packet(attributes="", elements=""):
    return (
        f'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="{xmp.RDF}"><rdf:Description rdf:about="" '
        f'xmlns:p="{xmp.PLUS}" xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmp:Label="mine" {attributes}>'
        f"{elements}</rdf:Description></rdf:RDF></x:xmpmeta>"
    ).encode()


def rewritten(content, **options):
    file = ImageFile.decode(content)
    return file.encode(file.pixels, **options)


def with_segment(marker, data):
    plain = saved(picture(), "JPEG")
    return plain[:2] + struct.pack(">BBH", 0xFF, marker, len(data) + 2) + data + plain[2:]


@pytest.fixture(scope="module")
def tagged(tmp_path_factory):
    """exiftool's view of files that it tagged, under before/, and of our copies, under after/."""
    root = tmp_path_factory.mktemp("tagged")
    before, after = root / "before", root / "after"
    before.mkdir(), after.mkdir()
    (root / "preview.jpg").write_bytes(PREVIEW)
    turned = PIL.Image.Exif()
    turned[274] = 6
    for name, format in zip(NAMES, FORMATS, strict=False):
        content = saved(picture(), format, icc_profile=PROFILE, dpi=(300, 300), exif=turned.tobytes())
        (before / name).write_bytes(content)
    deep = picture().astype(np.uint16) * 4
    blocks = [np.frombuffer(PROFILE, np.uint8)]
    coded = cv2.imencodeWithMetadata(
        ".avif", deep, [cv2.IMAGE_METADATA_ICCP], blocks, [cv2.IMWRITE_AVIF_DEPTH, 10]
    )
    (before / "deep.avif").write_bytes(coded[1])
    fields = ["EXIF:Copyright", "EXIF:OwnerName", "XMP:Rights", "IPTC:CopyrightNotice", "PNG:Copyright"]
    previews = ["ThumbnailImage", "XMP:ThumbnailImage", "Photoshop:PhotoshopThumbnail"]
    exiftool(
        *(
            "-m",
            "-overwrite_original",
            "-charset",
            "iptc=utf8",
            "-CodedCharacterSet=utf8",
            "-GPSLatitude=12.5",
        ),
        *(f"-{field}={OWNER}" for field in fields),
        *(f"-{field}<={root / 'preview.jpg'}" for field in previews),
        before,
    )
    for path in before.iterdir():
        (after / path.name).write_bytes(rewritten(path.read_bytes(), opt_out=True))
    return root, tags_by_file(root)


@needs_exiftool
@pytest.mark.parametrize("name", NAMES)
def test_rights_profile_and_resolution_are_kept(tagged, name):
    before, after = (tagged[1][f"{side}/{name}"] for side in ("before", "after"))
    owned = {key for key, value in before.items() if value == OWNER}
    assert {"IFD0:Copyright", "ExifIFD:OwnerName", "XMP-dc:Rights"} <= owned
    others = (
        "ProfileDescription",
        "JFIF:XResolution",
        "IFD0:XResolution",
        "PixelsPerUnitX",
    )
    for key in owned | {key for key in before if key.endswith(others)}:
        assert after.get(key) == before[key], key
    assert after["XMP-plus:DataMining"].endswith("DMI-PROHIBITED-AIMLTRAINING")
    assert "ExifTool:Warning" not in after


@needs_exiftool
@pytest.mark.parametrize("name", NAMES)
def test_thumbnails_are_dropped(tagged, name):
    root, tags = tagged
    assert any("Thumbnail" in key for key in tags[f"before/{name}"])
    assert not any("Thumbnail" in key for key in tags[f"after/{name}"])
    assert PREVIEW not in (root / "after" / name).read_bytes()


def maker_note():
    tags = PIL.Image.Exif()
    tags[0x8769] = {0x927C: PREVIEW}
    return tags.tobytes()


def resource(code, data):
    return b"Photoshop 3.0\0" + struct.pack(">4sHHL", b"8BIM", code, 0, len(data)) + data


HIDING_PLACES = {
    "maker note": saved(picture(), "JPEG", exif=maker_note()),
    "heif maker note": saved(picture(), "HEIF", exif=maker_note()),
    "photoshop": with_segment(0xED, resource(0x040C, bytes(28) + PREVIEW)),
    "iptc": with_segment(0xED, resource(0x0404, b"\x1c\x02\xca" + len(PREVIEW).to_bytes(2) + PREVIEW)),
    "jfxx": with_segment(0xE0, b"JFXX\0\x10" + PREVIEW),
    "maker's segment": with_segment(0xE4, PREVIEW),
    "after a jpeg": saved(picture(), "JPEG") + PREVIEW,
    "after a png": saved(picture(), "PNG") + PREVIEW,
    "tiff layers": saved(picture(), "TIFF", tiffinfo={37724: PREVIEW}),
    "private tiff tag": saved(picture(), "TIFF", tiffinfo={65000: PREVIEW}),
}


@pytest.mark.parametrize("place", HIDING_PLACES)
def test_hidden_copies_are_dropped(place):
    assert PREVIEW in HIDING_PLACES[place]
    assert PREVIEW not in rewritten(HIDING_PLACES[place])


def test_copies_in_png_text_are_dropped():
    tags = PIL.Image.Exif()
    tags.load(maker_note())
    tags[0x013B] = "The artist"
    text = PngImagePlugin.PngInfo()
    text.add_text("Raw profile type exif", f"\nexif\n{len(tags.tobytes())}\n{tags.tobytes().hex()}", zip=True)
    text.add_text("scene", f"data:image/jpeg;base64,{base64.b64encode(PREVIEW).decode()}", zip=True)
    text.add(b"prVW", PREVIEW)
    content = rewritten(saved(picture(), "PNG", pnginfo=text))
    written = PIL.Image.open(io.BytesIO(content))
    assert PREVIEW not in content
    assert list(written.text) == ["Raw profile type exif"]
    assert written.getexif()[0x013B] == "The artist"
    assert 0x927C not in written.getexif().get_ifd(0x8769)


def test_second_frames_and_reduced_pages_are_dropped():
    mpo = saved(picture(), "MPO", save_all=True, append_images=[PIL.Image.fromarray(picture())])
    assert (mpo.count(b"\xff\xd8\xff"), rewritten(mpo).count(b"\xff\xd8\xff")) == (2, 1)
    heif = saved(picture(), "HEIF", thumbnails=[32])
    assert b"thmb" in heif and b"thmb" not in rewritten(heif)
    pyramid = io.BytesIO()
    with tifffile.TiffWriter(pyramid) as writer:
        writer.write(picture())
        writer.write(picture(16, 24), subfiletype=1)
    assert len(tifffile.TiffFile(io.BytesIO(rewritten(pyramid.getvalue()))).pages) == 1


@pytest.mark.parametrize("form", ['p:DataMining="{}"', "<p:DataMining>{}</p:DataMining>"])
@pytest.mark.parametrize(
    ("value", "kept"),
    [
        ("DMI-ALLOWED", False),
        ("DMI-PROHIBITED-GENAIMLTRAINING", False),
        ("DMI-PROHIBITED", True),
        ("DMI-PROHIBITED-EXCEPTSEARCHENGINEINDEXING", True),
        ("DMI-PROHIBITED-SEECONSTRAINT", True),
    ],
)
def test_the_opt_out_never_weakens_a_tag(form, value, kept):
    field = form.format(xmp.VOCABULARY + value)
    content = saved(picture(), "JPEG", xmp=packet(elements=field) if "<" in form else packet(field))
    assert ImageFile.decode(rewritten(content)).data_mining == value
    tagged = rewritten(content, opt_out=True)
    assert ImageFile.decode(tagged).data_mining == (value if kept else xmp.OPT_OUT)
    assert tagged.count(b"DMI-") == 1
    assert b'xmp:Label="mine"' in tagged


def test_damaged_xmp_is_carried_but_not_edited():
    content = saved(picture(), "JPEG", xmp=b"<broken")
    assert b"<broken" in rewritten(content)
    assert ImageFile.decode(content).data_mining is None
    with pytest.raises(InputError, match="XMP"):
        rewritten(content, opt_out=True)


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.lists(st.tuples(st.integers(6, 160), st.integers(0, 255)), max_size=6))
def test_damaged_exif_does_not_stop_a_good_image(damage):
    tags = PIL.Image.Exif()
    tags.update(
        {274: 1, 0x8298: "Owner", 282: 72.0, 0x8769: {0x829A: 0.5, 0x9000: b"0230"}, 0x8825: {1: "N"}}
    )
    block = bytearray(tags.tobytes().ljust(161, b"\0"))
    for place, byte in damage:
        block[place] = byte
    written = rewritten(with_segment(0xE1, bytes(block)))
    assert exif.orientation(PIL.Image.open(io.BytesIO(written)).info.get("exif", b"")) == exif.orientation(
        bytes(block)
    )
