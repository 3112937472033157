"""`protect` without a new cloak: the choice of layers, and files that were protected before."""

import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import PIL.Image
import pytest
from image_samples import FORMATS, error, picture, saved
from marked_samples import PHOTO, SECRET, secret_number
from places import FIXTURES

import cloak
import detect
import ganmark
import protect
from protect.seal import seal
from stitchmark import edits
from stitchmark.credentials import Identity, read_credentials
from stitchmark.errors import InputError
from stitchmark.imagefile import Removed, read_pixels, read_tags
from stitchmark.publication import Publication
from stitchmark.secret import Secret
from stitchmark_app.main import dispatch, parse

GPS = PIL.Image.Exif()
GPS[0x8825] = {2: (12.0, 30.0, 0.0)}
WORK = saved(edits.resize(PHOTO, 256, 256), "JPEG", quality=90, exif=GPS.tobytes())
ZOE = Identity.create("Zoë")


@pytest.mark.parametrize("layers", [["mark", "tag"], ["mark"], ["tag"]])
def test_only_the_chosen_layers_are_applied(layers):
    result = protect.apply_file(WORK, SECRET, layers=layers, sign=ZOE)
    pixels, tags = read_pixels(result.content), read_tags(result.content)
    assert result.ok and result.cloak is None and result.removed == (Removed.LOCATION,)
    assert detect.find_mark(pixels, SECRET).found == ("mark" in layers) == bool(result.mark)
    assert np.array_equal(pixels, read_pixels(WORK)) == ("mark" not in layers)
    assert tags.opted_out == ("tag" in layers) and result.data_mining == tags.data_mining
    assert not protect.is_sealed(pixels, tags.instance_id, SECRET)
    assert read_credentials(result.content, [ZOE]).trusted
    assert (b"c2pa.soft-binding" in result.content) == ("mark" in layers)


@pytest.mark.parametrize("format", FORMATS)
def test_a_tag_costs_no_visible_quality(format):
    content = saved(edits.resize(PHOTO, 96, 96), format)
    tagged = protect.apply_file(content, SECRET, layers=["tag"]).content
    assert error(read_pixels(tagged), read_pixels(content)) < (1.5 if format in ("AVIF", "HEIF") else 1e-9)


@pytest.mark.parametrize("layers", [[], "mark", ["shield"]])
def test_other_layers_are_refused(layers):
    with pytest.raises(InputError, match="cloak, mark, tag"):
        protect.apply_file(WORK, SECRET, layers=layers)


def test_a_message_needs_the_mark():
    with pytest.raises(InputError, match="Only the mark"):
        protect.apply_file(WORK, SECRET, 42, layers=["tag"])


def test_a_file_from_version_1_keeps_its_pixels_and_seal_and_loses_its_position():
    content = (FIXTURES / "protected-v1.jpg").read_bytes()
    result = protect.apply_file(content, SECRET, 42, sign=ZOE)
    assert result.ok and result.had_cloak and result.had_mark and result.removed == (Removed.LOCATION,)
    pixels, stored = read_pixels(result.content), read_tags(result.content).instance_id
    assert np.array_equal(pixels, read_pixels(content)) and protect.is_sealed(pixels, stored, SECRET)
    assert not protect.is_sealed(pixels, stored, secret_number(2))
    with pytest.raises(ganmark.AlreadyMarkedError, match="message 42"):
        protect.apply_file(content, SECRET, 43)


def test_a_mark_of_version_1_or_of_an_older_key_is_not_called_weak(monkeypatch):
    def draft_file(publication, style, finish, until, progress, budget):
        assert budget == 0.07
        return SimpleNamespace(took=True), publication.encode(finish(publication.pixels), until)

    monkeypatch.setattr(cloak, "draft_file", draft_file)
    rotated = Secret((*Secret.load(FIXTURES / "secret-v1.json").keys, *SECRET.keys, *secret_number(2).keys))
    older = ganmark.mark_file(WORK, SECRET, 20270102, refine=False).content
    for content in (older, (FIXTURES / "marked-v1.jpg").read_bytes()):
        result = protect.apply_file(content, rotated, 20270102)
        assert result.ok and result.had_mark and result.mark.key != rotated.current.fingerprint


def test_a_sealed_file_is_not_changed_for_a_later_layer():
    publication = Publication(saved(picture(128, 128), "AVIF"))
    draft = publication.encode(publication.pixels ^ 1)
    sealed = publication.finish(draft, instance_id=seal(draft.pixels, SECRET)).content
    assert protect.apply_file(sealed, SECRET, layers=["cloak"]).content == sealed
    for layer in ("mark", "tag"):
        with pytest.raises(InputError, match="cloaked already"):
            protect.apply_file(sealed, SECRET, layers=["cloak", layer])


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    SECRET.save("secret"), ZOE.save("zoe.identity")
    Path("art").mkdir(), Path("art/a.jpg").write_bytes(WORK)


def command(flags):
    return dispatch(
        parse(f"stitchmark protect art --secret secret --out out --layers mark,tag {flags}".split())
    )


def test_each_flag_is_a_reason_to_redo_a_file(folder, capsys):
    rows = []
    for flags in ("", "", "--keep-location", "--keep-location --sign zoe.identity"):
        assert command(f"{flags} --json") == 0
        rows.append(json.loads(capsys.readouterr().out))
    assert [row.get("removed") for row in rows] == [["location"], None, [], []] and rows[1]["skipped"]
    assert read_credentials(Path("out/a.jpg").read_bytes(), [ZOE]).trusted
    assert command("--sign zoe.identity") == 0
    assert "marked, tagged and signed; saved as out/a.jpg; removed: location" in capsys.readouterr().out


def test_a_file_that_cannot_be_signed_stops_the_batch_before_it_starts(folder, capsys):
    Path("art/z.bmp").write_bytes(saved(PHOTO, "BMP"))
    assert command("--sign zoe.identity") == 2
    assert "z.bmp cannot be signed" in capsys.readouterr().err and not Path("out/a.jpg").exists()


def test_marking_and_tagging_needs_no_tensorflow(folder):
    script = (
        "import sys; from stitchmark_app.main import dispatch, parse; "
        "assert dispatch(parse(sys.argv)) == 0 and 'tensorflow' not in sys.modules"
    )
    line = "protect art --secret secret --out out --layers mark,tag"
    subprocess.run([sys.executable, "-c", script, *line.split()], check=True)
