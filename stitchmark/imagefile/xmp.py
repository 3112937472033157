"""XMP packets: take previews, the position and serial numbers out, and put the data-mining opt-out in."""

import re
from collections.abc import Sequence
from typing import NamedTuple
from xml.dom import XMLNS_NAMESPACE
from xml.dom.minidom import Attr, Document, Element, Text
from xml.parsers.expat import ExpatError

from defusedxml.minidom import parseString

from stitchmark.errors import InputError
from stitchmark.imagefile.cleaning import BASE64_PICTURE, Cleaning, private_kind
from stitchmark.imagefile.removed import Removed

RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
PLUS = "http://ns.useplus.org/ldf/xmp/1.0/"
VOCABULARY = "http://ns.useplus.org/ldf/vocab/"
OPT_OUT = "DMI-PROHIBITED-AIMLTRAINING"
GAIN_MAP = "http://ns.adobe.com/hdr-gain-map/1.0/"
JPEG_PREFIX = b"http://ns.adobe.com/xap/1.0/\0"
_EVER_STRICTER = (
    *("DMI-PROHIBITED-GENAIMLTRAINING", OPT_OUT),
    *("DMI-PROHIBITED-EXCEPTSEARCHENGINEINDEXING", "DMI-PROHIBITED"),
)
_EMPTY = f'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="{RDF}"/></x:xmpmeta>'.encode()

_GOOGLE = "http://ns.google.com/photos/"
_NOTE = "http://ns.adobe.com/xmp/note/"
# These hold other pictures or sound.
_EMBEDDING = {
    f"{_GOOGLE}1.0/depthmap/": Removed.DEPTH_MAP,
    f"{_GOOGLE}dd/": Removed.DEPTH_MAP,
    f"{_GOOGLE}1.0/image/": Removed.PREVIEWS,
    f"{_GOOGLE}1.0/audio/": Removed.OTHER,
}
# These only describe other parts of the file, which the format's writer names or describes anew.
_DESCRIBING = (
    *(GAIN_MAP, "http://ns.apple.com/HDRGainMap/", _NOTE),
    *(f"{_GOOGLE}1.0/camera/", f"{_GOOGLE}1.0/container/"),
)
_PREFIXED_NAME = re.compile(r"[<\s]([\w.-]+:[\w.-]+)")
_GAIN_MAP_DIRECTORY = f"""<rdf:Description xmlns:rdf="{RDF}" xmlns:hdrgm="{GAIN_MAP}" hdrgm:Version="1.0"
 xmlns:Container="{_GOOGLE}1.0/container/" xmlns:Item="{_GOOGLE}1.0/container/item/">
<Container:Directory><rdf:Seq>
<rdf:li rdf:parseType="Resource"><Container:Item Item:Semantic="Primary" Item:Mime="image/jpeg"/></rdf:li>
<rdf:li rdf:parseType="Resource">
<Container:Item Item:Semantic="GainMap" Item:Mime="image/jpeg" Item:Length="%d"/></rdf:li>
</rdf:Seq></Container:Directory></rdf:Description>"""

type _Field = Element | Attr


class _Name(NamedTuple):
    prefix: str
    namespace: str
    local: str


_DATA_MINING = _Name("plus", PLUS, "DataMining")
_INSTANCE_ID = _Name("xmpMM", "http://ns.adobe.com/xap/1.0/mm/", "InstanceID")
_EXTENSION = _Name("xmpNote", _NOTE, "HasExtendedXMP")
_PROVENANCE = _Name("dcterms", "http://purl.org/dc/terms/", "provenance")


def cleaned(packet: bytes, cleaning: Cleaning, *, of_gain_map: bool = False) -> bytes:
    """Drop each field that is private, or holds or points to another picture.

    A packet without any stays as it is, even a damaged one.
    """
    try:
        document = _parse(packet)
    except InputError:
        if _may_need_cleaning(packet, cleaning):
            raise
        return packet
    changed = False
    for owner, field in _properties(document):
        namespace = field.namespaceURI or ""
        kind = next((kind for start, kind in _EMBEDDING.items() if namespace.startswith(start)), None)
        if kind is None and BASE64_PICTURE.search(_text(field).encode()):
            kind = Removed.PREVIEWS
        if (namespace, field.localName) == _PROVENANCE[1:]:
            kind = Removed.CREDENTIALS
        if cleaning.drops(kind) or (namespace.startswith(_DESCRIBING) and not of_gain_map):
            _remove(owner, field)
            changed = True
    # At any depth: a place's structure has coordinates, and a document lists its sources' own fields.
    for owner in document.getElementsByTagName("*"):
        for field in _children(owner):
            if field.prefix != "xmlns" and cleaning.drops(private_kind(field.localName or "")):
                _remove(owner, field)
                changed = True
    if not changed:
        return packet
    filled = {owner for owner, _ in _properties(document)}
    for root in document.getElementsByTagNameNS(RDF, "RDF"):
        root.childNodes[:] = [node for node in root.childNodes if node in filled]
    return _serialise(document)


def _may_need_cleaning(packet: bytes, cleaning: Cleaning) -> bool:
    content = packet.replace(b"\0", b"")  # Makes UTF-16 searchable too.
    text = content.decode("latin-1")
    return (
        bool(BASE64_PICTURE.search(content))
        or any(namespace in text for namespace in (*_EMBEDDING, *_DESCRIBING))
        or any(cleaning.drops(private_kind(name)) for name in _PREFIXED_NAME.findall(text))
    )


def merged(packet: bytes, others: Sequence[bytes], cleaning: Cleaning) -> bytes:
    """`packet`, with the properties that only `others` have. One that cannot be joined is left out."""
    for other in others:
        try:
            document, addition = _parse(packet), _parse(other)
        except InputError:
            cleaning.drops(Removed.OTHER)
            continue
        present = {(field.namespaceURI, field.localName) for _, field in _properties(document)}
        for owner, field in _properties(addition):
            if (field.namespaceURI, field.localName) in present:
                _remove(owner, field)
        for description in dict.fromkeys(owner for owner, _ in _properties(addition)):
            document = _extended(document, description)
        packet = _serialise(document)
    return packet


def split(packet: bytes, room: int) -> tuple[bytes, bytes]:
    """A packet of about `room` bytes with the smallest properties, and bare XML with the rest."""
    small, large = _parse(packet), _parse(packet)
    pairs = zip(_properties(small), _properties(large), strict=True)
    for in_small, in_large in sorted(pairs, key=lambda pair: len(_text(pair[0][1]))):
        room -= len(in_small[1].nodeName or "") + len(_text(in_small[1]).encode())
        _remove(*(in_small if room < 0 else in_large))
    for document in (small, large):
        for element in document.getElementsByTagName("*"):
            if element.localName in ("xmpmeta", "RDF", "Description"):  # Drops any padding.
                element.childNodes[:] = [node for node in element.childNodes if isinstance(node, Element)]
    return _serialise(small), _body(large).encode()


class Tags(NamedTuple):
    """`data_mining` is a value such as "DMI-PROHIBITED-AIMLTRAINING"."""

    data_mining: str | None = None
    instance_id: str | None = None

    @property
    def opted_out(self) -> bool:
        return _strictness(self.data_mining) >= _strictness(OPT_OUT)


def _strictness(value: str | None) -> int:
    # The SEE values point to the owner's own terms, which we cannot weigh and so must not replace.
    if value and value.startswith("DMI-PROHIBITED-SEE"):
        return len(_EVER_STRICTER)
    return _EVER_STRICTER.index(value) if value in _EVER_STRICTER else -1


def tags(packet: bytes) -> Tags:
    try:
        document = _parse(packet)
    except InputError:
        return Tags()
    values = [_value(field) for _, field in _fields(document, _DATA_MINING)]
    return Tags(
        max(values, key=_strictness, default=None),
        next((_value(field) for _, field in _fields(document, _INSTANCE_ID)), None),
    )


def with_data_mining(packet: bytes, value: str) -> bytes:
    """Set `plus:DataMining`, unless the packet is already as strict."""
    if _strictness(tags(packet).data_mining) >= _strictness(value):
        return packet
    return _with(packet, _DATA_MINING, VOCABULARY + value)


def with_instance_id(packet: bytes, value: str) -> bytes:
    return _with(packet, _INSTANCE_ID, value)


def with_extension(packet: bytes, digest: str) -> bytes:
    return _with(packet, _EXTENSION, digest)


def with_gain_map(packet: bytes, length: int) -> bytes:
    """Announce a gain map of `length` bytes after the picture, as Ultra HDR does."""
    return _serialise(_extended(_parse(packet), parseString(_GAIN_MAP_DIRECTORY % length).documentElement))


def _with(packet: bytes, name: _Name, value: str) -> bytes:
    document = _parse(packet)
    for owner, field in _properties(document):
        if (field.namespaceURI, field.localName) == name[1:]:
            _remove(owner, field)
    description = document.createElement("rdf:Description")
    description.setAttribute(f"xmlns:{name.prefix}", name.namespace)
    tag = description.appendChild(document.createElement(f"{name.prefix}:{name.local}"))
    tag.appendChild(document.createTextNode(value))
    return _serialise(_extended(document, description))


def _extended(document: Document, description: Element) -> Document:
    """With a copy of `description`, which is made to be about the same thing as the others."""
    if not document.getElementsByTagNameNS(RDF, "RDF"):
        document = _parse(_EMPTY)
    others = document.getElementsByTagNameNS(RDF, "Description")
    copy, ancestor = document.importNode(description, True), description.parentNode
    while isinstance(ancestor, Element):
        for name, namespace in ancestor.attributes.items():
            if name.startswith("xmlns:") and not copy.hasAttribute(name):
                copy.setAttribute(name, namespace)
        ancestor = ancestor.parentNode
    copy.setAttribute("xmlns:rdf", RDF)
    copy.setAttribute("rdf:about", others[0].getAttributeNS(RDF, "about") if others else "")
    document.getElementsByTagNameNS(RDF, "RDF")[0].appendChild(copy)
    return document


def _parse(packet: bytes) -> Document:
    if b"\0" not in packet[:4]:
        # Some programs leave the tail of an older, longer packet behind the new one.
        packet = b"".join(packet.partition(b"</x:xmpmeta>")[:2]).strip(b"\0 \t\r\n")
    try:
        return parseString(packet or _EMPTY)
    except (ExpatError, ValueError, LookupError) as error:
        raise InputError(
            f"The file's XMP metadata has to be edited, but is damaged ({error}). Export the image again."
        ) from error


def _body(document: Document) -> str:
    return "".join(node.toxml() for node in document.childNodes if isinstance(node, Element))


def _serialise(document: Document) -> bytes:
    start = '<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>'
    return f'{start}{_body(document)}<?xpacket end="w"?>'.encode()


def _children(owner: Element) -> list[_Field]:
    return [*owner.attributes.values(), *(node for node in owner.childNodes if isinstance(node, Element))]


def _properties(document: Document) -> list[tuple[Element, _Field]]:
    """Top-level properties, which XMP writes either as attributes or as elements."""
    return [
        (owner, field)
        for root in document.getElementsByTagNameNS(RDF, "RDF")
        for owner in root.childNodes
        if isinstance(owner, Element)
        for field in _children(owner)
        if field.namespaceURI not in (RDF, XMLNS_NAMESPACE)
    ]


def _text(field: _Field) -> str:
    return field.value if isinstance(field, Attr) else field.toxml()


def _fields(document: Document, name: _Name) -> list[tuple[Element, _Field]]:
    return [(o, f) for o, f in _properties(document) if (f.namespaceURI, f.localName) == name[1:]]


def _value(field: _Field) -> str:
    if isinstance(field, Attr):
        text = field.value
    else:
        text = field.getAttributeNS(RDF, "resource")
        text += "".join(node.data for node in field.childNodes if isinstance(node, Text))
    return text.strip().rpartition("/")[2]


def _remove(owner: Element, field: _Field) -> None:
    if isinstance(field, Attr):
        owner.removeAttributeNode(field)
    else:
        owner.removeChild(field)
