"""Who signed a file, and whether the signature holds. Nothing here uses the network."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import c2pa
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from stitchmark.credentials import sdk
from stitchmark.credentials.identity import MAX_FILE_BYTES, Identity
from stitchmark.errors import InputError

# What a manifest forbids, strictest first, and how XMP's `plus:DataMining` says the same.
DATA_MINING = {
    "data_mining": "DMI-PROHIBITED",
    "ai_training": "DMI-PROHIBITED-AIMLTRAINING",
    "ai_generative_training": "DMI-PROHIBITED-GENAIMLTRAINING",
}
_PROBLEMS = {
    "assertion.dataHash.mismatch": "the file was changed after it was signed",
    "assertion.bmffHash.mismatch": "the file was changed after it was signed",
    "assertion.boxesHash.mismatch": "the file was changed after it was signed",
    "assertion.hashedURI.mismatch": "the credentials were changed after they were signed",
    "claimSignature.mismatch": "the credentials were changed after they were signed",
    "signingCredential.expired": "the signer's certificate has expired",
}


@dataclass(frozen=True)
class Credentials:
    """What a file's newest Content Credentials say.

    Attributes:
        signer: The name in the certificate. Anyone can make a certificate with any name, so it is only
            a claim unless `trusted`.
        fits: The signature is valid for this very file. None if it could not be checked.
        trusted: It fits, and the signer is one whom the caller trusts.
        problem: Why it does not fit or could not be checked, in plain words.
        signed_at: The time that a time stamp server gave, in ISO 8601.
        data_mining: What the signer forbids, as an XMP value such as "DMI-PROHIBITED-AIMLTRAINING".
    """

    signer: str | None = None
    fits: bool | None = None
    trusted: bool = False
    problem: str | None = None
    signed_at: str | None = None
    data_mining: str | None = None


def read_credentials(content: bytes, trust: Iterable[Identity | str] = ()) -> Credentials | None:
    """Check a file's Content Credentials, offline.

    Args:
        content: The file's bytes.
        trust: Identities, and PEM texts with the certificates of signers or of their authorities.

    Returns:
        The verdict, or None if the file has no credentials.

    Example:
        >>> from pathlib import Path
        >>> zoe = stitchmark.Identity.create("Zoë Adler")
        >>> original, secret = Path("photo.jpg").read_bytes(), stitchmark.Secret.create()
        >>> saved = protect.apply_file(original, secret, layers=["tag"], sign=zoe)
        >>> found = stitchmark.read_credentials(saved.content, trust=[zoe])
        >>> found.signer, found.fits, found.trusted
        ('Zoë Adler', True, True)
    """
    trusted = "\n".join(one if isinstance(one, str) else one.certificate for one in trust)
    try:
        store = sdk.read(content, trusted and _certificates(trusted.encode(), "`trust`"))
        manifest = store["manifests"][store["active_manifest"]]
    except c2pa.C2paError.ManifestNotFound, c2pa.C2paError.NotSupported:
        return None
    except (c2pa.C2paError, KeyError) as error:
        if str(error).startswith("Remote"):
            return Credentials(problem="they are kept at a web address, which was not visited")
        # The library also fails on files that it finds odd, whether they are signed or not.
        return Credentials(fits=False, problem="they are damaged") if b"jumdc2pa" in content else None
    state, signature = store.get("validation_state"), manifest.get("signature_info", {})
    fits = state in ("Valid", "Trusted")
    return Credentials(
        signer=signature.get("common_name") or signature.get("issuer"),
        fits=fits,
        trusted=state == "Trusted",
        problem=None if fits else _problem(store),
        signed_at=signature.get("time"),
        data_mining=_forbidden(_uses(manifest)),
    )


def load_trusted(path: str | os.PathLike[str]) -> str:
    """Read whom to trust.

    Args:
        path: An identity, or a PEM file of certificates, such as C2PA's trust list.

    Returns:
        The certificates as PEM, for `read_credentials`. Never a private key.

    Raises:
        InputError: The file is neither.
    """
    with Path(path).open("rb") as file:
        content = file.read(16 * MAX_FILE_BYTES)
    return (
        Identity.load(path).certificate if b"stitchmark-identity" in content else _certificates(content, path)
    )


def signed_data_mining(content: bytes) -> str | None:
    """What a file's credentials forbid, valid or not. The newest has the say, unless it is silent.

    Args:
        content: The bytes of a file that has credentials.

    Returns:
        An XMP value such as "DMI-PROHIBITED-AIMLTRAINING", or None if nothing is forbidden.
    """
    try:
        store = sdk.read(content)
        newest = _uses(store["manifests"][store["active_manifest"]])
    except c2pa.C2paError, KeyError:
        # The wish can still be seen in a damaged manifest.
        wished = b"training-mining" in content and b"notAllowed" in content
        return DATA_MINING["ai_training"] if wished else None
    return _forbidden(newest or [use for manifest in store["manifests"].values() for use in _uses(manifest)])


def _certificates(content: bytes, source: str | os.PathLike[str]) -> str:
    try:
        return b"".join(
            one.public_bytes(Encoding.PEM) for one in x509.load_pem_x509_certificates(content)
        ).decode()
    except ValueError:
        raise InputError(f"{source} holds neither an identity nor certificates in PEM.") from None


def _problem(store: sdk.Json) -> str:
    codes = [status["code"] for status in store.get("validation_status", [])]
    others = ", ".join(sorted(set(codes) - {"signingCredential.untrusted"}))
    return next(
        (words for code, words in _PROBLEMS.items() if code in codes), f"they are not valid ({others})"
    )


def _uses(manifest: sdk.Json) -> list[tuple[str, object]]:
    """Such as ("ai_training", "notAllowed"), from CAWG's assertion or the older one of C2PA itself."""
    uses = []
    for assertion in manifest.get("assertions", []):
        match assertion:
            case {"label": str(label), "data": {"entries": dict(entries)}} if "training-mining" in label:
                uses += [
                    (name.partition(".")[2], entry.get("use"))
                    for name, entry in entries.items()
                    if isinstance(entry, dict)
                ]
    return uses


def _forbidden(uses: list[tuple[str, object]]) -> str | None:
    # A use under conditions that we cannot pass on counts as forbidden.
    forbidden = {name for name, use in uses if use in ("notAllowed", "constrained")}
    return next((value for name, value in DATA_MINING.items() if name in forbidden), None)
