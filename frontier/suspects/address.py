"""Read a serving URL, and the credentials that go with it."""

import base64
import ipaddress
import os
import re
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote, urlsplit

from stitchmark.errors import InputError

AUTHORIZATION_VARIABLE = "STITCHMARK_AUTHORIZATION"
_PATHS = {
    "v1": re.compile(
        r"(.*/v1)(/models/[^/:]+(?:/versions/\d+|/labels/[^/:]+)?)(?::predict|/metadata)?/?", re.IGNORECASE
    ),
    "v2": re.compile(r"(.*/v2)(/models/[^/]+(?:/versions/[^/]+)?)(?:/infer)?/?"),
}
_FORMS = (
    "A serving URL is http(s)://HOST/v1/models/NAME[/versions/N|/labels/L][:predict] for TensorFlow Serving, "
    "or http(s)://HOST/v2/models/NAME[/versions/V][/infer] for the Open Inference Protocol."
)


@dataclass(frozen=True)
class Address:
    """Where a model is served. `server` and `model` are URLs that are safe to print."""

    protocol: str
    server: str
    model: str
    is_loopback: bool
    query: str = field(repr=False)
    authorization: str | None = field(repr=False)
    password: str = field(repr=False)

    @property
    def token(self) -> str:
        """The Authorization header without its scheme."""
        return (self.authorization or "").split(None, 1)[-1] if self.authorization else ""

    def redact(self, text: str) -> str:
        """A server's words, without the credentials that it may have echoed."""
        values = [value for _, value in parse_qsl(self.query) if len(value) > 3]
        for secret in sorted({self.token, self.password, self.query, *values} - {""}, key=len, reverse=True):
            text = text.replace(secret, "***")
        return text


def looks_like_url(text: str) -> bool:
    return not os.path.lexists(text) and re.search(r"://|^[^/.][^/]*/v[12]/models/", text) is not None


def parse_address(url: str) -> Address:
    """Split a URL. No error repeats it, since a malformed URL can hold a password anywhere."""
    try:
        parts = urlsplit(url.strip())
        host, _ = parts.hostname, parts.port
    except ValueError:
        raise InputError(f"The URL's host or port is malformed. {_FORMS}") from None
    if parts.scheme not in ("http", "https") or not host:
        raise InputError(f"The URL does not start with http:// or https:// and a host. {_FORMS}")
    matches = [(name, match) for name, path in _PATHS.items() if (match := path.fullmatch(parts.path))]
    if not matches:
        raise InputError(f"The URL's path names no model. {_FORMS}")
    protocol, match = matches[0]

    password = unquote(parts.password or "")
    authorization = _header_from_environment()
    if authorization is None and parts.username is not None:
        authorization = "Basic " + base64.b64encode(f"{unquote(parts.username)}:{password}".encode()).decode()
    is_loopback = _is_loopback(host)
    if authorization and parts.scheme == "http" and not is_loopback:
        raise InputError(
            f"Credentials are not sent unencrypted to {host}. Use https://, or a tunnel to localhost, or "
            f"unset {AUTHORIZATION_VARIABLE} if this server needs none."
        )
    server = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{match[1]}"
    return Address(protocol, server, server + match[2], is_loopback, parts.query, authorization, password)


def _header_from_environment() -> str | None:
    header = os.environ.get(AUTHORIZATION_VARIABLE, "").strip()
    if not (header.isascii() and header.isprintable()):
        raise InputError(f"{AUTHORIZATION_VARIABLE} must be one line of ASCII, such as `Bearer TOKEN`.")
    return header or None


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
