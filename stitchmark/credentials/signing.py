"""Sign a saved file: say what was done to it, and keep its earlier credentials without what is private."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version

import c2pa

from stitchmark.credentials import sdk
from stitchmark.credentials.identity import Identity
from stitchmark.credentials.validation import DATA_MINING, read_credentials
from stitchmark.errors import StitchmarkError

SOFT_BINDING = "stitchmark.mark"
# How a JPEG, PNG, WebP, AVIF or HEIC file starts.
_PICTURE = re.compile(rb"\xff\xd8\xff[\xdb\xe0-\xef]|\x89PNG\r\n|WEBPVP8|ftyp(?:avif|heic|mif1)")


@dataclass(frozen=True)
class Changes:
    """What the manifest says was done.

    Attributes:
        mark: The value of the soft binding, if the pixels hold a mark.
        data_mining: The saved file's XMP opt-out tag.
    """

    mark: bytes | None = None
    cloaked: bool = False
    data_mining: str | None = None


def sign(
    content: bytes,
    mime: str,
    identity: Identity,
    changes: Changes,
    parent: bytes | None,
    is_private: Callable[[str], bool],
) -> tuple[bytes, bool]:
    """Embed a signed manifest.

    Args:
        content: The finished file.
        mime: Its type, such as "image/jpeg".
        identity: Who signs.
        changes: What to record.
        parent: The original, if it has credentials to keep.
        is_private: Says of an earlier assertion's label, or of a field's name, that the assertion must go.

    Returns:
        The signed file, and whether the parent's credentials are in it. They are left out if they are
        damaged, or if something private in them cannot be redacted.

    Raises:
        StitchmarkError: The file could not be signed.
    """
    if parent is not None:
        with suppress(c2pa.C2paError, KeyError):
            redactions = _redactions(parent, is_private)
            signed, store = _write(content, mime, identity, changes, parent, redactions)
            # A program's logo is the only picture that may stay.
            logos = sum(label.startswith("c2pa.icon") for _, label, _ in _assertions(signed))
            if len(_PICTURE.findall(store)) <= logos and not _problem(signed):
                return signed, True
    try:
        # A parent without credentials leaves only its format in the manifest, so the copy can stand in.
        signed, _ = _write(content, mime, identity, changes, content, [])
    except c2pa.C2paError as error:
        server = identity.timestamp_server
        raise StitchmarkError(
            f"The file could not be signed{f' with a time stamp from {server}' if server else ''} ({error})."
        ) from error
    if problem := _problem(signed):
        raise StitchmarkError(f"The file's new Content Credentials do not hold: {problem}.")
    return signed, False


def _problem(signed: bytes) -> str | None:
    found = read_credentials(signed)
    return found.problem if found else "they cannot be found"


def _write(
    content: bytes, mime: str, identity: Identity, changes: Changes, parent: bytes, redactions: list[str]
) -> tuple[bytes, bytes]:
    actions: list[sdk.Json] = [
        {"action": "c2pa.redacted", "reason": "c2pa.PII.present", "parameters": {"redacted": address}}
        for address in redactions
    ]
    assertions: list[sdk.Json] = []
    if changes.cloaked:
        actions.append({"action": "c2pa.edited", "description": "Added a faint style cloak"})
    if changes.mark:
        actions.append({"action": "c2pa.watermarked.bound", "description": "Added an invisible mark"})
        # The library stores a list of numbers as bytes, and anything else as text.
        binding = {"alg": SOFT_BINDING, "blocks": [{"scope": {}, "value": list(changes.mark)}]}
        assertions.append({"label": "c2pa.soft-binding", "data": binding})
    actions.append({"action": "c2pa.edited.metadata", "description": "Prepared the metadata for publishing"})
    if entries := _training_entries(changes.data_mining):
        assertions.append({"label": "cawg.training-mining", "data": {"entries": entries}})
    assertions.insert(0, {"label": "c2pa.actions.v2", "data": {"actions": actions}})
    manifest = {
        "claim_generator_info": [{"name": "stitchmark", "version": version("stitchmark")}],
        # These are the signer's own statements, and not merely gathered from elsewhere.
        "assertions": [assertion | {"created": True} for assertion in assertions],
        **({"redactions": redactions} if redactions else {}),
    }
    return sdk.write(content, mime, identity.signing_key, manifest, parent)


def _training_entries(data_mining: str | None) -> sdk.Json:
    if not data_mining or not data_mining.startswith("DMI-PROHIBITED"):
        return {}
    if data_mining.startswith("DMI-PROHIBITED-SEE"):
        terms = {"use": "constrained", "constraint_info": "See the rights statement in the file's XMP."}
        return {f"cawg.{name}": terms for name in DATA_MINING}
    # A tag forbids its own use and the narrower ones. An exception for search engines still forbids training.
    values = list(DATA_MINING.values())
    first = values.index(data_mining if data_mining in values else DATA_MINING["ai_training"])
    return {f"cawg.{name}": {"use": "notAllowed"} for name in list(DATA_MINING)[first:]}


def _assertions(content: bytes) -> Iterator[tuple[str, str, object]]:
    """Each assertion of each manifest: its address, its label and its data."""
    for name, manifest in sdk.read(content, view=c2pa.Reader.detailed_json)["manifests"].items():
        for label, data in manifest["assertion_store"].items():
            yield f"self#jumbf=/c2pa/{name}/c2pa.assertions/{label}", label, data


def _redactions(parent: bytes, is_private: Callable[[str], bool]) -> list[str]:
    addresses = []
    gone = {
        one for manifest in sdk.read(parent)["manifests"].values() for one in manifest.get("redactions", [])
    }
    for address, label, data in _assertions(parent):
        # Every name is asked about, so that the caller hears of each kind of thing that goes.
        if address not in gone and sum(map(is_private, [label, *_names(data)])):
            addresses.append(address)
        match data:  # Before C2PA 2, an ingredient's thumbnail was not an assertion.
            case {"thumbnail": {"url": str(box)}} if "c2pa.databoxes" in box and box not in gone:
                addresses += [box] if is_private("c2pa.thumbnail") else []
    return addresses


def _names(data: object) -> Iterator[str]:
    if isinstance(data, dict):
        yield from data
        data = list(data.values())
    for part in data if isinstance(data, list) else ():
        yield from _names(part)
