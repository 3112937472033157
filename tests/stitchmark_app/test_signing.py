"""`identity`, and the flags that `mark`, `cloak` and `protect` share."""

import json
import pickle
from pathlib import Path

import pytest
from image_samples import picture, saved

from stitchmark.credentials import Identity, load_trusted
from stitchmark.errors import InputError
from stitchmark.publication import Publication
from stitchmark_app.main import dispatch, parse
from stitchmark_app.publishing import IdentityFile, Publishing
from stitchmark_app.signatures import describe_signature, signature_fields


def command(*words):
    return dispatch(parse(["stitchmark", *words]))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_an_identity_and_its_public_certificate_are_written_once(capsys):
    assert command("identity", "zoe.identity", "--name", "Zoë", "--json") == 0
    identity = Identity.load("zoe.identity")
    assert json.loads(capsys.readouterr().out)["name"] == identity.name == "Zoë"
    assert Path("zoe.identity.pem").read_text() == load_trusted("zoe.identity") == identity.certificate
    assert command("identity", "zoe.identity", "--name", "Another") == 2
    assert Identity.load("zoe.identity") == identity


def test_an_identity_is_made_from_a_certificate_and_its_key(capsys):
    own = Identity.create("Studio")
    Path("chain").write_text(own.chain), Path("key").write_text(own.private_key)
    assert command("identity", "a", "--certificate", "chain") == 2
    assert command("identity", "a", "--certificate", "chain", "--key", "key", "--name", "Other") == 2
    assert command("identity", "a", "--certificate", "chain", "--key", "key") == 0
    assert Identity.load("a").fingerprint == own.fingerprint


def test_the_flags_travel_without_the_key_and_notice_another_identity():
    Identity.create("Zoë").save(path := Path("zoe.identity"))
    sent = pickle.dumps(Publishing(identity=IdentityFile.at(path)))
    assert Identity.load(path).private_key.splitlines()[1].encode() not in sent
    path.unlink(), Identity.create("Zoë").save(path)
    with pytest.raises(InputError, match="another identity"):
        pickle.loads(sent).options()


def test_a_signer_is_only_a_claim_until_trusted():
    zoe, original = Identity.create("Zoë"), saved(picture(), "JPEG")
    publication = Publication(original, sign=zoe)
    signed = publication.finish(publication.encode(publication.pixels)).content

    def said(content, *trust):
        return describe_signature(json.loads(json.dumps(signature_fields(content, trust))))

    assert said(original) == ""
    assert "signed by 'Zoë', whom you trust" in said(signed, zoe.certificate)
    assert "in the name of 'Zoë'" in said(signed) and "not one you trust" in said(signed)
    assert "DO NOT FIT: the file was changed" in said(signed + b"!", zoe.certificate)
