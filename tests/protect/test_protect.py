"""`protect` with the real mark and LPIPS, and a toy encoder at a trainer's side of 64 px."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from batch_tasks import files
from image_samples import FORMATS, exiftool, needs_exiftool, picture, saved
from marked_samples import PHOTO, SECRET, secret_number

import cloak
import detect
import ganmark
from protect.seal import is_sealed, seal
from stitchmark import edits
from stitchmark.errors import InputError
from stitchmark.imagefile import ImageFile, read_pixels, read_tags, xmp
from stitchmark.publication import Publication
from stitchmark.secret import Secret
from stitchmark_app.batch.secret_file import SecretFile
from stitchmark_app.commands import cloak as cloak_command
from stitchmark_app.commands import protect
from stitchmark_app.commands.cloak import cloak_settings
from stitchmark_app.commands.protect import ProtectTask
from stitchmark_app.main import dispatch, parse

WORK = edits.resize(PHOTO, 240, 240)
TOY = cloak.Encoder("toy", lambda images: tf.nn.avg_pool2d(images, 2, 2, "VALID"))
QUICK = {"side": 64, "effort": cloak.Effort(2), "encoders": [TOY], "judge": TOY, "budget": 0.15}
RIGHTS = f"""<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="{xmp.RDF}">
<rdf:Description rdf:about="" xmlns:plus="{xmp.PLUS}" xmlns:photoshop="http://ns.adobe.com/photoshop/1.0/"
photoshop:Credit="Zoë" plus:DataMining="{xmp.VOCABULARY}DMI-PROHIBITED"/></rdf:RDF></x:xmpmeta>""".encode()


def command(line, capsys):
    code = dispatch(parse(["stitchmark", *line.split(), "--secret", "secret", "--json"]))
    return code, [json.loads(row) for row in capsys.readouterr().out.splitlines()]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds `art`, and `out` from protecting it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root := tmp_path_factory.mktemp("protect"))
        for module in (protect, cloak_command):
            patch.setattr(module, "cloak_settings", lambda args: QUICK)
        SECRET.save("secret")
        Path("art").mkdir()
        Path("art/a.png").write_bytes(saved(WORK, "PNG"))
        Path("art/a.jpg").write_bytes(saved(WORK, "JPEG", quality=90, xmp=RIGHTS))
        line = "stitchmark protect art --secret secret --out out --style dots --message 42"
        assert dispatch(parse(line.split())) == 0
        yield root


class CloakBegan(Exception):
    pass


def until_the_cloak(content, message=42):
    def progress(share, stage):
        raise CloakBegan

    task = ProtectTask(cloak.Style.of("dots"), QUICK, SecretFile.at(Path("secret")))
    return task.apply(content, message, progress)


def test_the_saved_file_is_within_budget_and_has_the_cloak_and_the_mark(folder):
    before, after = read_pixels("art/a.jpg"), read_pixels("out/a.jpg")
    evidence = cloak.measure(before, after, "dots", **QUICK)
    assert evidence.took and evidence.lpips <= QUICK["budget"]
    assert detect.find_mark(after, SECRET).message == 42


@needs_exiftool
def test_exiftool_reads_the_tag_and_a_stricter_one_stays(folder):
    tags = {row["System:FileName"]: row for row in json.loads(exiftool("-json", "-G1", "-n", "out"))}
    assert tags["a.png"]["XMP-plus:DataMining"].endswith("/DMI-PROHIBITED-AIMLTRAINING")
    assert tags["a.jpg"]["XMP-plus:DataMining"].endswith("/DMI-PROHIBITED")
    assert tags["a.jpg"]["XMP-photoshop:Credit"] == "Zoë"
    assert tags["a.jpg"]["XMP-xmpMM:InstanceID"] == seal(read_pixels("out/a.jpg"), SECRET)


def test_detect_shows_the_tag_and_the_cloak(folder, capsys):
    code, rows = command("detect art/a.png art/a.jpg out/a.png", capsys)
    assert code == 1 and [(row["data_mining"], row["cloaked"]) for row in rows] == [
        (None, False),
        ("DMI-PROHIBITED", False),
        ("DMI-PROHIBITED-AIMLTRAINING", True),
    ]


def test_a_protected_file_is_copied_and_not_degraded_again(folder, capsys):
    code, rows = command("protect out --out again --style woodcut --message 42", capsys)
    assert code == 0 and all(row["copied"] for row in rows)
    assert files(Path("again")) == files(Path("out"))
    with pytest.raises(ganmark.AlreadyMarkedError, match="message 42"):
        until_the_cloak(Path("out/a.png").read_bytes(), 43)


def test_a_mark_a_tag_or_a_copied_seal_is_no_proof_of_a_cloak(folder):
    protected = ImageFile.open("out/a.png")
    marked_and_tagged = ganmark.mark_file(saved(WORK, "PNG"), SECRET, 42, False, opt_out=True).content
    smoothed = protected.encode(edits.blur(protected.pixels, 0.5))
    assert read_tags(smoothed).instance_id and detect.find_mark(read_pixels(smoothed), SECRET)
    for content in (marked_and_tagged, smoothed, protected.encode(WORK)):
        with pytest.raises(CloakBegan):
            until_the_cloak(content)


def test_what_cannot_be_protected_fails_before_the_cloak_begins(folder):
    with pytest.raises(InputError, match="too small to hold a mark"):
        until_the_cloak(saved(picture(70, 70), "PNG"))
    with pytest.raises(InputError, match="XMP"):
        until_the_cloak(saved(WORK, "JPEG", xmp=b"<broken"))


def test_a_cloak_that_did_not_take_is_set_aside_without_a_seal(folder, capsys, monkeypatch):
    monkeypatch.setattr("cloak.evaluate.REQUIRED_MULTIPLE", 100)
    code, [row] = command("protect art/a.png --out weak --style dots", capsys)
    assert code == 1 and row["marked"] and not files(Path("weak"))
    assert read_tags(Path("weak-failed/a.png").read_bytes()).instance_id is None


@pytest.mark.parametrize("format", FORMATS)
def test_every_format_holds_a_seal_for_its_own_pixels_and_secret(format):
    publication = Publication(saved(picture(), format), opt_out=True)
    changed = edits.noise(publication.pixels, 3)
    draft = publication.encode(changed, until=lambda pixels: False)
    content = publication.finish(draft, instance_id=seal(draft.pixels, SECRET)).content
    pixels, stored = read_pixels(content), read_tags(content).instance_id
    assert is_sealed(pixels, stored, Secret((*SECRET.keys, *secret_number(2).keys)))
    assert not is_sealed(pixels, stored, secret_number(2)) and not is_sealed(
        changed[::-1].copy(), stored, SECRET
    )


def test_a_stored_seal_is_still_recognised():
    assert is_sealed(np.zeros((2, 3), np.uint8), "xmp.iid:30bf69d6-59f5-48b8-9c1c-9dd004a3d453", SECRET)


def test_a_task_survives_the_way_to_a_beam_worker(folder):
    task = ProtectTask(cloak.Style.of(PHOTO), {"effort": "fast"}, SecretFile.at(Path("secret")))
    settings, sent = task.settings(), pickle.dumps(task)
    assert pickle.loads(sent).settings() == settings and SECRET.current.material not in sent


@pytest.mark.parametrize(
    ("line", "budget"),
    [
        ("cloak", 0.05),
        ("protect", 0.07),
        ("protect --layers cloak,tag", 0.05),
        ("protect --budget 0.03", 0.03),
    ],
)
def test_the_default_budget_has_room_for_the_mark_and_a_named_one_covers_it(line, budget):
    secret = ["--secret", "secret"] * line.startswith("protect")
    assert (
        cloak_settings(parse(["stitchmark", *line.split(), "art", "--out", "out", *secret]))["budget"]
        == budget
    )
