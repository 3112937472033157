"""Content Credentials, read back with the C2PA library itself."""

import io
import json
import shutil
import stat
import subprocess
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import c2pa
import imagecodecs
import numpy as np
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID
from image_samples import FORMATS, picture, saved, ultra_hdr
from places import FIXTURES

from stitchmark.credentials import Identity, load_trusted, read_credentials
from stitchmark.errors import InputError, StitchmarkError
from stitchmark.imagefile import Removed, read_pixels, read_tags
from stitchmark.publication import Publication
from stitchmark.secret import Secret, SecretKey

ZOE, CAMERA = Identity.create("Zoë 山田"), Identity.create("A camera")
SECRET = Secret((SecretKey(bytes(32)),))
POSITION = {"label": "stds.exif", "data": {"exif:GPSLatitude": "12,34.56N"}}
AUTHOR = {"label": "org.example.author", "data": {"name": "The photographer"}}
OFFLINE = {"verify": {"remote_manifest_fetch": False}}


def published(content, sign=ZOE, done=None, **options):
    publication = Publication(content, sign=sign, **options)
    return publication.finish(publication.encode(publication.pixels ^ 1), **(done or {}))


def store(content):
    context = c2pa.Context.from_dict(OFFLINE)
    return json.loads(c2pa.Reader(None, io.BytesIO(content), context=context).json())


def newest(content):
    found = store(content)
    return {a["label"]: a["data"] for a in found["manifests"][found["active_manifest"]]["assertions"]}


def from_camera(format="JPEG", assertions=(), url=None, source=None, **manifest):
    """Signed as other programs do it: with thumbnails, of the picture and of its ingredient."""
    content, mime, signed = saved(picture(), format), f"image/{format.lower()}", io.BytesIO()
    info = c2pa.C2paSignerInfo(
        c2pa.C2paSigningAlg.ES256, CAMERA.chain.encode(), CAMERA.private_key.encode(), None
    )
    builder = c2pa.Builder({"assertions": assertions, **manifest}, context=c2pa.Context.from_dict(OFFLINE))
    builder.set_intent(c2pa.C2paBuilderIntent.EDIT)
    parent = io.BytesIO(source or saved(picture(), "JPEG"))
    builder.add_ingredient({"title": "a.jpg", "relationship": "parentOf"}, "image/jpeg", parent)
    if url:
        builder.set_remote_url(url)
        builder.set_no_embed()
    builder.sign(c2pa.Signer.from_info(info), mime, io.BytesIO(content), signed)
    return signed.getvalue()


def wish(**uses):
    entries = {f"cawg.{name}": {"use": use} for name, use in uses.items()}
    return {"label": "cawg.training-mining", "data": {"entries": entries}}


@pytest.fixture
def server():
    with serving() as running:
        yield running


@contextmanager
def serving(stamp=None):
    """A server of our own on this machine, which notes what was asked. Without `stamp`, it refuses."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append((self.path, self.rfile.read(int(self.headers.get("Content-Length", 0)))))
            if stamp is None:
                return self.send_error(404)
            self.send_response(200)
            self.send_header("Content-Type", "application/timestamp-reply")
            self.end_headers()
            self.wfile.write(stamp(asked[-1][1]))

        do_POST = do_GET

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{http.server_port}", asked
        http.shutdown()


@pytest.mark.parametrize("format", FORMATS)
def test_each_format_reads_back_and_one_changed_byte_does_not(format):
    original = saved(picture(), format)
    content = published(original, opt_out=True).content
    assert store(content)["validation_state"] == "Valid"
    assert np.array_equal(read_pixels(content), read_pixels(published(original, None).content))
    found = read_credentials(content, [CAMERA])
    assert (found.signer, found.fits, found.trusted, found.signed_at) == ("Zoë 山田", True, False, None)
    assert found.data_mining == "DMI-PROHIBITED-AIMLTRAINING"
    assert read_credentials(content, [CAMERA, ZOE]).trusted
    changed = read_credentials(content.replace(b"DMI-PROHIBITED", b"DMI-PROHIBITEd"), [ZOE])
    assert (changed.fits, changed.trusted) == (False, False) and "file was changed" in changed.problem
    assert read_credentials(original) is None


def test_a_tiled_heic_is_signed_as_phones_photos_are():
    original = saved(picture(200, 200), "HEIF", tile_size=128)
    publication = Publication(original, sign=ZOE)
    content = publication.finish(publication.encode(publication.pixels)).content
    assert read_credentials(content).fits and np.array_equal(read_pixels(content), read_pixels(original))


def test_a_name_alone_earns_no_trust():
    forged = published(saved(picture(), "JPEG"), Identity.create(ZOE.name)).content
    assert not read_credentials(forged, [ZOE]).trusted


def test_a_changed_manifest_does_not_fit():
    content = published(saved(picture(), "JPEG"), opt_out=True).content
    assert read_credentials(content.replace(b"notAllowed", b"notAllowee"), [ZOE]).fits is False
    assert read_credentials(content.replace(b"jumdc2cl", b"jumdxxxx"), [ZOE]).fits is False


def test_files_that_cannot_hold_credentials_have_none():
    assert read_credentials(saved(picture(), "BMP")) is None
    assert read_credentials(saved(picture(), "JPEG")[:-2]) is None
    with pytest.raises(InputError, match="BMP file cannot be signed"):
        Publication(saved(picture(), "BMP"), sign=ZOE)
    with pytest.raises(InputError, match=r"Identity\.load"):
        Publication(saved(picture(), "PNG"), sign="me.identity")


def test_the_manifest_says_what_was_done_but_not_for_whom():
    def said(**done):
        return newest(published(saved(picture(), "PNG"), done=done).content)

    both = said(marked_with=SECRET, message=0xC0FFEE42, cloaked=True)
    actions = [action["action"] for action in both["c2pa.actions.v2"]["actions"]]
    assert actions == ["c2pa.opened", "c2pa.edited", "c2pa.watermarked.bound", "c2pa.edited.metadata"]
    assert "cawg.training-mining" not in both and "c2pa.soft-binding" not in said(cloaked=True)
    binding = both["c2pa.soft-binding"]
    assert binding == said(marked_with=SECRET, message=0xC0FFEE42)["c2pa.soft-binding"]
    assert binding != said(marked_with=SECRET, message=1)["c2pa.soft-binding"]
    assert binding != said(marked_with=Secret.create(), message=0xC0FFEE42)["c2pa.soft-binding"]


@pytest.mark.parametrize("format", FORMATS)
def test_earlier_credentials_are_the_parent_without_thumbnail_or_position(format):
    original = from_camera(format, [POSITION, AUTHOR])
    assert b"12,34.56N" in original and b"c2pa.thumbnail" in original
    result = published(original)
    assert result.removed == (Removed.LOCATION, Removed.PREVIEWS)
    found = store(result.content)
    [parent] = found["manifests"][found["active_manifest"]]["ingredients"]
    assert parent["active_manifest"] == store(original)["active_manifest"]
    assert found["validation_state"] == "Valid" and b"The photographer" in result.content
    assert b"12,34.56N" not in result.content
    assert result.content.count(b"\xff\xd8\xff") == (format == "JPEG")
    assert published(original, None).removed == (Removed.CREDENTIALS,)
    assert read_credentials(published(original, None).content) is None


@pytest.mark.parametrize("version", [1, 2])
def test_thumbnails_go_from_every_generation_and_a_copy_can_be_signed_again(version):
    first = from_camera(assertions=[POSITION], claim_version=version)
    once = published(from_camera(source=first, claim_version=version)).content
    twice = published(once).content
    assert published(once).removed == ()
    assert [len(store(content)["manifests"]) for content in (once, twice)] == [3, 4]
    assert twice.count(b"\xff\xd8\xff") == 1 and b"12,34.56N" not in twice


def test_the_position_stays_in_the_parent_on_request():
    result = published(from_camera(assertions=[POSITION]), keep_location=True)
    assert b"12,34.56N" in result.content and result.removed == (Removed.PREVIEWS,)


def test_a_parent_whose_position_cannot_be_redacted_is_left_out():
    action = {"action": "c2pa.edited", "parameters": {"org.example.GPSLatitude": "12,34.56N"}}
    result = published(from_camera(assertions=[{"label": "c2pa.actions", "data": {"actions": [action]}}]))
    assert b"12,34.56N" not in result.content and Removed.CREDENTIALS in result.removed
    assert read_credentials(result.content).fits


@pytest.mark.parametrize(
    ("uses", "tag"),
    [
        ({"ai_training": "notAllowed"}, "DMI-PROHIBITED-AIMLTRAINING"),
        ({"ai_training": "constrained", "data_mining": "allowed"}, "DMI-PROHIBITED-AIMLTRAINING"),
        ({"ai_generative_training": "notAllowed"}, "DMI-PROHIBITED-GENAIMLTRAINING"),
        ({"ai_training": "notAllowed", "data_mining": "notAllowed"}, "DMI-PROHIBITED"),
        ({"ai_training": "allowed"}, None),
    ],
)
def test_a_signed_wish_not_to_be_trained_on_is_carried_over(uses, tag):
    original = from_camera(assertions=[wish(**uses)])
    assert read_tags(published(original, None).content).data_mining == tag
    assert read_credentials(published(original).content).data_mining == tag


def test_the_wish_outlives_damage_and_a_silent_editor():
    original = from_camera(assertions=[wish(ai_training="notAllowed")])
    damaged = original.replace(b"jumdc2cl", b"jumdxxxx")
    for content in (damaged, from_camera(source=original)):
        assert read_tags(published(content, None).content).opted_out
    assert Removed.CREDENTIALS in published(damaged).removed


def test_a_link_to_credentials_is_never_followed_and_is_removed(server):
    address, asked = server
    original = from_camera(url=f"{address}/manifest")
    found = read_credentials(original)
    assert found.fits is None and "not visited" in found.problem
    for identity in (None, ZOE):
        result = published(original, identity)
        assert b"/manifest" not in result.content and result.removed == (Removed.CREDENTIALS,)
    assert not asked
    with pytest.raises(c2pa.C2paError):  # The control: left to itself, the library does ask.
        c2pa.Reader("image/jpeg", io.BytesIO(original), context=c2pa.Context())
    assert asked


def test_a_time_stamp_is_asked_of_the_named_server_and_its_failure_is_an_error(server):
    address, asked = server
    with pytest.raises(StitchmarkError, match=f"time stamp from {address}"):
        published(saved(picture(), "JPEG"), ZOE.with_timestamps(f"{address}/stamp"))
    assert asked and all(path == "/stamp" and len(body) < 200 for path, body in asked)
    with pytest.raises(InputError, match="http"):
        ZOE.with_timestamps("stamps")


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl on PATH, as a time stamp server")
def test_a_time_stamp_dates_the_signature(tmp_path):
    key = rsa.generate_private_key(65537, 2048)
    (tmp_path / "key").write_bytes(locked(key))
    (tmp_path / "certificate").write_bytes(issued(key, ExtendedKeyUsageOID.TIME_STAMPING)[1])
    (tmp_path / "config").write_text(
        "[tsa]\ndefault_tsa = a\n[a]\nserial = serial\nsigner_cert = certificate\nsigner_key = key\n"
        "signer_digest = sha256\ndigests = sha256, sha384, sha512\ndefault_policy = 1.2.3\n"
    )

    def stamp(request):
        (tmp_path / "request").write_bytes(request)
        line = "openssl ts -reply -config config -queryfile request -passin pass:word"
        return subprocess.run(line.split(), cwd=tmp_path, capture_output=True, check=True).stdout

    with serving(stamp) as (address, _):
        found = read_credentials(published(saved(picture(), "PNG"), ZOE.with_timestamps(address)).content)
    assert found.fits and datetime.fromisoformat(found.signed_at).year == datetime.now(UTC).year


def test_a_gain_map_outlives_signing():
    content = published(ultra_hdr()).content
    assert read_credentials(content).fits
    assert imagecodecs.ultrahdr_decode_jpeg(content)[2]["boostmax"] == 4
    assert published(content, None).removed == (Removed.CREDENTIALS,)


def test_an_identity_is_private_and_never_replaced(tmp_path):
    ZOE.save(path := tmp_path / "zoe.identity")
    assert stat.S_IMODE(path.stat().st_mode) == 0o600 and Identity.load(path) == ZOE
    assert "PRIVATE" not in load_trusted(path) + repr(ZOE) + repr(ZOE.signing_key)
    with pytest.raises(InputError, match="already exists"):
        CAMERA.save(path)
    for name in ("", " ", "a\nb", "山" * 22):
        with pytest.raises(InputError, match="name"):
            Identity.create(name)


def test_a_stored_identity_still_signs():
    identity = Identity.load(FIXTURES / "identity-v1.json")
    assert read_credentials(published(saved(picture(), "PNG"), identity).content, [identity]).trusted


def issued(key, purpose=ExtendedKeyUsageOID.EMAIL_PROTECTION):
    """An authority's root, and a certificate of its for `key`, both as PEM."""
    root_key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)

    def certificate(name, subject, *extensions):
        builder = x509.CertificateBuilder(
            x509.Name.from_rfc4514_string("CN=Authority,O=Authority"),
            x509.Name.from_rfc4514_string(f"CN={name},O={name}"),
            subject.public_key(),
            x509.random_serial_number(),
            (now - timedelta(1)).replace(tzinfo=None),
            (now + timedelta(1)).replace(tzinfo=None),
        )
        is_root = subject is root_key
        for extension in (
            x509.BasicConstraints(is_root, None),
            x509.KeyUsage(not is_root, *[False] * 4, is_root, *[False] * 3),
            x509.SubjectKeyIdentifier.from_public_key(subject.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(root_key.public_key()),
            *extensions,
        ):
            builder = builder.add_extension(extension, isinstance(extension, x509.ExtendedKeyUsage))
        return builder.sign(root_key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)

    return certificate("Authority", root_key), certificate("Studio", key, x509.ExtendedKeyUsage([purpose]))


def locked(key):
    encryption = serialization.BestAvailableEncryption(b"word")
    return key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption)


@pytest.mark.parametrize(
    "make_key",
    [
        lambda: ec.generate_private_key(ec.SECP384R1()),
        ed25519.Ed25519PrivateKey.generate,
        lambda: rsa.generate_private_key(65537, 2048),
    ],
)
def test_a_certificate_from_an_authority_signs(make_key):
    root, leaf = issued(key := make_key())
    identity = Identity.from_certificate(leaf + root, locked(key), b"word")
    content = published(saved(picture(), "JPEG"), identity).content
    trusted = [read_credentials(content, [one]).trusted for one in (root.decode(), identity, ZOE)]
    assert trusted == [True, True, False] and identity.name == "Studio"


def test_an_unfit_certificate_is_refused_by_cause():
    key, other = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    leaf, for_servers = issued(key)[1], issued(key, ExtendedKeyUsageOID.SERVER_AUTH)[1]
    for arguments, cause in [
        ((b"text", locked(key), b"word"), "must be PEM"),
        ((leaf, locked(key), b"wrong"), "password"),
        ((leaf, locked(other), b"word"), "does not belong"),
        ((for_servers, locked(key), b"word"), "cannot sign"),
    ]:
        with pytest.raises(InputError, match=cause):
            Identity.from_certificate(*arguments)
