"""The C2PA library, set up so that no file can make it use the network or embed a thumbnail."""

import io
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import c2pa

type Json = dict[str, Any]


@dataclass(frozen=True)
class SigningKey:
    chain: str
    private_key: str
    algorithm: str
    timestamp_server: str | None = None

    def __repr__(self) -> str:
        return f"SigningKey({self.algorithm})"


def _context(trusted: str = "", server: str | None = None) -> c2pa.Context:
    settings: Json = {
        "core": {
            "allowed_network_hosts": [urlsplit(server).netloc.rpartition("@")[2]] if server else [],
            # These name their issuers by address, which would be looked up.
            "decode_identity_assertions": False,
        },
        "verify": {"remote_manifest_fetch": False, "ocsp_fetch": False},
        "builder": {"thumbnail": {"enabled": False}},
    }
    if trusted:  # A root vouches for all that it issued, and a signer's own certificate for that signer.
        anchor = {"trust_kind": "manifest", "trust_anchors": trusted, "allowed_list": trusted}
        settings["trust"] = {"anchors": [anchor]}
    return c2pa.Context.from_dict(settings)


def read(content: bytes, trusted: str = "", view: Callable[[c2pa.Reader], str] = c2pa.Reader.json) -> Json:
    """The file's manifests and their validation. Raises `c2pa.C2paError` if it has none that can be read."""
    with _context(trusted) as context, c2pa.Reader(None, io.BytesIO(content), context=context) as reader:
        return dict(json.loads(view(reader)))


def write(content: bytes, mime: str, key: SigningKey, manifest: Json, parent: bytes) -> tuple[bytes, bytes]:
    """`content` with `manifest` in it, as an edit of `parent`; and the embedded manifests alone."""
    algorithm, signed = c2pa.C2paSigningAlg[key.algorithm], io.BytesIO()
    server = key.timestamp_server.encode() if key.timestamp_server else None
    info = c2pa.C2paSignerInfo(algorithm, key.chain.encode(), key.private_key.encode(), server)
    with (
        _context(server=key.timestamp_server) as context,
        c2pa.Signer.from_info(info) as signer,
        c2pa.Builder(manifest, context=context) as builder,
    ):
        builder.set_intent(c2pa.C2paBuilderIntent.EDIT)
        builder.add_ingredient({"title": "Original", "relationship": "parentOf"}, mime, io.BytesIO(parent))
        store = builder.sign(signer, mime, io.BytesIO(content), signed)
    return signed.getvalue(), store
