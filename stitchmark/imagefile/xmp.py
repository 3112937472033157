"""XMP packets: take previews out, and put the data-mining opt-out in."""

import re
from collections.abc import Iterator
from typing import NamedTuple
from xml.dom.minidom import Attr, Document, Element, Text
from xml.parsers.expat import ExpatError

from defusedxml.minidom import parseString

from stitchmark.errors import InputError

RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
PLUS = "http://ns.useplus.org/ldf/xmp/1.0/"
VOCABULARY = "http://ns.useplus.org/ldf/vocab/"
OPT_OUT = "DMI-PROHIBITED-AIMLTRAINING"
_AT_LEAST_AS_STRICT = (OPT_OUT, "DMI-PROHIBITED", "DMI-PROHIBITED-EXCEPTSEARCHENGINEINDEXING")
_EMPTY = f'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="{RDF}"/></x:xmpmeta>'.encode()

# How a JPEG, PNG, GIF or WebP file starts in base64.
BASE64_PICTURE = re.compile(rb"/9j/[4279][\w+/]{16}|iVBORw0KGgo|R0lGOD[dl]h|UklGR[\w+/]{6}XRUJQ")
# These describe gain maps, depth maps, videos and overflow XMP, none of which is written back.
_DROPPED_NAMESPACES = (
    "http://ns.adobe.com/hdr-gain-map/",
    "http://ns.adobe.com/xmp/note/",
    "http://ns.apple.com/HDRGainMap/",
    "http://ns.google.com/photos/1.0/camera/",
    "http://ns.google.com/photos/1.0/container/",
    "http://ns.google.com/photos/1.0/depthmap/",
    "http://ns.google.com/photos/1.0/image/",
    "http://ns.google.com/photos/dd/",
)


class _Name(NamedTuple):
    prefix: str
    namespace: str
    local: str


_DATA_MINING = _Name("plus", PLUS, "DataMining")
_INSTANCE_ID = _Name("xmpMM", "http://ns.adobe.com/xap/1.0/mm/", "InstanceID")


def without_previews(packet: bytes) -> bytes:
    """Drop each property that holds or points to another picture. A packet without any stays as it is."""
    text = packet.replace(b"\0", b"")  # Makes UTF-16 searchable too.
    if not BASE64_PICTURE.search(text) and not any(name.encode() in text for name in _DROPPED_NAMESPACES):
        return packet
    document = _parse(packet)
    for owner, field in _properties(document):
        content = field.value if isinstance(field, Attr) else field.toxml()
        if (field.namespaceURI or "").startswith(_DROPPED_NAMESPACES) or BASE64_PICTURE.search(
            content.encode()
        ):
            _remove(owner, field)
    return _serialise(document)


class Tags(NamedTuple):
    """`data_mining` is a value such as "DMI-PROHIBITED-AIMLTRAINING"."""

    data_mining: str | None = None
    instance_id: str | None = None

    @property
    def opted_out(self) -> bool:
        # The SEE values point to the owner's own terms, which we cannot weigh and so must not replace.
        value = self.data_mining or ""
        return value in _AT_LEAST_AS_STRICT or value.startswith("DMI-PROHIBITED-SEE")


def tags(packet: bytes) -> Tags:
    try:
        document = _parse(packet)
    except InputError:
        return Tags()
    values = [_value(field) for _, field in _fields(document, _DATA_MINING)]
    return Tags(
        max(values, key=lambda value: Tags(value).opted_out, default=None),
        next((_value(field) for _, field in _fields(document, _INSTANCE_ID)), None),
    )


def with_opt_out(packet: bytes) -> bytes:
    """Prohibit AI training with `plus:DataMining`, unless the packet already does."""
    return packet if tags(packet).opted_out else _with(packet, _DATA_MINING, VOCABULARY + OPT_OUT)


def with_instance_id(packet: bytes, value: str) -> bytes:
    return _with(packet, _INSTANCE_ID, value)


def _with(packet: bytes, name: _Name, value: str) -> bytes:
    document = _parse(packet)
    roots = document.getElementsByTagNameNS(RDF, "RDF")
    if not roots:
        return _with(_EMPTY, name, value)
    for owner, field in _fields(document, name):
        _remove(owner, field)
    others = document.getElementsByTagNameNS(RDF, "Description")
    description = document.createElement("rdf:Description")
    description.setAttribute("xmlns:rdf", RDF)
    description.setAttribute(f"xmlns:{name.prefix}", name.namespace)
    description.setAttribute("rdf:about", others[0].getAttributeNS(RDF, "about") if others else "")
    tag = description.appendChild(document.createElement(f"{name.prefix}:{name.local}"))
    tag.appendChild(document.createTextNode(value))
    roots[0].appendChild(description)
    return _serialise(document)


def _parse(packet: bytes) -> Document:
    if b"\0" not in packet[:4]:
        packet = packet.strip(b"\0 \t\r\n")
    try:
        return parseString(packet or _EMPTY)
    except (ExpatError, ValueError, LookupError) as error:
        raise InputError(
            f"The file's XMP metadata has to be edited, but is damaged ({error}). Export the image again."
        ) from error


def _serialise(document: Document) -> bytes:
    body = "".join(node.toxml() for node in document.childNodes if isinstance(node, Element))
    return f'<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>{body}<?xpacket end="w"?>'.encode()


def _properties(document: Document) -> Iterator[tuple[Element, Element | Attr]]:
    """Top-level properties, which XMP writes either as attributes or as elements."""
    for root in document.getElementsByTagNameNS(RDF, "RDF"):
        for owner in root.childNodes:
            if isinstance(owner, Element):
                for field in [*owner.attributes.values(), *owner.childNodes]:
                    if isinstance(field, Element | Attr):
                        yield owner, field


def _fields(document: Document, name: _Name) -> list[tuple[Element, Element | Attr]]:
    return [(o, f) for o, f in _properties(document) if (f.namespaceURI, f.localName) == name[1:]]


def _value(field: Element | Attr) -> str:
    if isinstance(field, Attr):
        text = field.value
    else:
        text = field.getAttributeNS(RDF, "resource")
        text += "".join(node.data for node in field.childNodes if isinstance(node, Text))
    return text.strip().rpartition("/")[2]


def _remove(owner: Element, field: Element | Attr) -> None:
    if isinstance(field, Attr):
        owner.removeAttributeNode(field)
    else:
        owner.removeChild(field)
