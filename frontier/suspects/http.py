"""HTTP with a server that may be slow, broken or hostile.

Every wait and every read has a bound, and no error holds credentials.
"""

import base64
import ipaddress
import json
import os
import queue
import re
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

import requests
from requests.adapters import HTTPAdapter
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from frontier.suspects.endpoint import BatchTooLarge, Rejected, quote
from stitchmark.errors import InputError, SuspectError

AUTHORIZATION_VARIABLE = "STITCHMARK_AUTHORIZATION"
_PATHS = {
    "v1": re.compile(
        r"(.*/v1)(/models/[^/:]+(?:/versions/\d+|/labels/[^/:]+)?)(?::predict|/metadata)?/?", re.IGNORECASE
    ),
    "v2": re.compile(r"(.*/v2)(/models/[^/]+(?:/versions/[^/]+)?)(?:/infer)?/?"),
}
_FORMS = (
    "A URL is that of an endpoint that takes an image file, or "
    "http(s)://HOST/v1/models/NAME[/versions/N|/labels/L][:predict] for TensorFlow Serving, "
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


def parse_address(url: str, plain: bool = False) -> Address:
    """Split a URL. No error repeats it, since a malformed URL can hold a password anywhere.

    Args:
        plain: Take it for an endpoint of no protocol, whatever its path.
    """
    try:
        parts = urlsplit(url.strip())
        host, _ = parts.hostname, parts.port
    except ValueError:
        raise InputError(f"The URL's host or port is malformed. {_FORMS}") from None
    if parts.scheme not in ("http", "https") or not host:
        raise InputError(f"The URL does not start with http:// or https:// and a host. {_FORMS}")
    matches = [(name, match) for name, path in _PATHS.items() if (match := path.fullmatch(parts.path))]
    protocol, base, model = "plain", "", parts.path
    if matches and not plain:
        protocol, (base, model) = matches[0][0], matches[0][1].groups()
    elif not plain and re.search("/v[12]/models/", parts.path):
        raise InputError(f"The URL's path names no model. {_FORMS} If it takes image files, set `upload`.")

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
    server = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{base}"
    return Address(protocol, server, server + model, is_loopback, parts.query, authorization, password)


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


RETRIES = 4
BACKOFF_SECONDS = 0.5
MAX_RETRY_AFTER_SECONDS = 30
CONNECT_SECONDS = 10.0
SILENCE_SECONDS = 60.0
REQUEST_SECONDS = 300.0
MAX_REPLY_BYTES = 32 * 2**20


class _BoundedRetry(Retry):
    def increment(self, *args: Any, **kwargs: Any) -> Any:
        retry = super().increment(*args, **kwargs)
        # urllib3 would read the failed reply to its end, and it need not have one.
        if kwargs.get("response") is not None:
            kwargs["response"].close()
        return retry

    def parse_retry_after(self, retry_after: str) -> float:
        try:
            return min(super().parse_retry_after(retry_after), MAX_RETRY_AFTER_SECONDS)
        except InvalidHeader, ValueError:
            return 0


class _DirectSession(requests.Session):
    def get_redirect_target(self, resp: requests.Response) -> None:
        """Follow no redirect: it would carry the key's points elsewhere, and read an unbounded body."""


class Response(NamedTuple):
    status: int
    headers: Mapping[str, str]
    content: bytes


class Transport:
    """Exchanges bytes with one server."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._session = _DirectSession()
        # A proxy cannot reach our loopback, and would see the credentials in the clear.
        self._session.trust_env = not (address.is_loopback and address.server.startswith("http:"))
        self._session.headers["Accept-Encoding"] = "gzip"
        # As `auth`, so that ~/.netrc neither replaces the header nor adds one.
        self._session.auth = self._authorise
        retry = _BoundedRetry(
            total=RETRIES,
            other=0,
            status_forcelist=[429, *range(500, 600)],
            allowed_methods=None,
            backoff_factor=BACKOFF_SECONDS,
            raise_on_status=False,
        )
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, HTTPAdapter(max_retries=retry))

    def exchange(self, url: str, body: bytes | None, headers: dict[str, str]) -> Response:
        """The reply to a POST, or to a GET if there is no body."""
        outcome: queue.SimpleQueue[Response | Exception] = queue.SimpleQueue()

        def work() -> None:
            try:
                outcome.put(self._exchange(url, body, headers))
            except Exception as error:
                outcome.put(error)

        # Socket time-outs restart with each byte, so only a second thread can end a reply that drips.
        threading.Thread(target=work, daemon=True).start()
        try:
            result = outcome.get(timeout=REQUEST_SECONDS)
        except queue.Empty:
            raise SuspectError(f"{url} did not finish its reply within {REQUEST_SECONDS:g} s.") from None
        if isinstance(result, Exception):
            raise result
        return result

    def _exchange(self, url: str, body: bytes | None, headers: dict[str, str]) -> Response:
        deadline = time.monotonic() + REQUEST_SECONDS
        with self._session.request(
            "GET" if body is None else "POST",
            url,
            params=self._address.query,
            data=body,
            headers=headers,
            timeout=(CONNECT_SECONDS, SILENCE_SECONDS),
            stream=True,
        ) as response:
            content = bytearray()
            for chunk in response.iter_content(2**16):
                content += chunk
                if len(content) > MAX_REPLY_BYTES:
                    raise SuspectError(
                        f"{url} sent more than the {MAX_REPLY_BYTES >> 20} MiB a reply may hold."
                    )
                if time.monotonic() > deadline:
                    raise SuspectError(f"{url} did not finish its reply within {REQUEST_SECONDS:g} s.")
            return Response(response.status_code, response.headers, bytes(content))

    def _authorise(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        if self._address.authorization:
            request.headers["Authorization"] = self._address.authorization
        return request


# At some 20 bytes a value, a request stays below 3 MiB unless one image alone is larger.
MAX_ROWS = 64
MAX_VALUES = 2**17
# TensorFlow Serving: "Task size 64 is larger than maximum input batch size 32".
# Triton: "inference request batch-size must be <= 8".
_BATCH_LIMIT = re.compile(r"batch[-_ ]size", re.IGNORECASE)
_MIN_TOKEN_LENGTH = 8
_BARE_NAME = re.compile(r"[^<>{}\[\]\n]{1,256}")
_JSON_LENGTH = "Inference-Header-Content-Length"


class NotOffered(SuspectError):
    """The server has nothing at this URL."""


class AppFailed(SuspectError):
    """The app behind the server got the request, and failed on it."""


class Client:
    def __init__(self, address: Address) -> None:
        self.address = address
        self._transport = Transport(address)

    def get_if_offered(self, url: str) -> Any:
        """The reply, or None from a gateway that passes on nothing but predictions."""
        try:
            return self._request(url, None, {})[0]
        except NotOffered:
            return None

    def post(self, url: str, message: dict[str, Any], binary: bytes = b"") -> tuple[Any, bytes]:
        """Exchange JSON, each way with raw bytes behind it as the binary tensor data extension has it."""
        body = json.dumps(message, separators=(",", ":")).encode()
        headers = {"Content-Type": "application/octet-stream" if binary else "application/json"}
        if binary:
            headers[_JSON_LENGTH] = str(len(body))
        return self._request(url, body + binary, headers)

    def upload(self, url: str, body: bytes, content_type: str) -> Any:
        """Send any body, and read a reply of JSON or a bare class name."""
        return self._request(url, body, {"Content-Type": content_type}, bare_name=True)[0]

    def _request(
        self, url: str, body: bytes | None, headers: dict[str, str], bare_name: bool = False
    ) -> tuple[Any, bytes]:
        failure = None
        try:
            status, reply_headers, content = self._transport.exchange(url, body, headers)
        except SuspectError:
            raise
        except Exception as error:
            failure = self._quote(_root_cause(error))
        # Raised out here, so that it keeps no link to an exception that holds the request.
        if failure is not None:
            raise SuspectError(f"The request to {url} failed: {failure}")

        length = reply_headers.get(_JSON_LENGTH, "")
        end = int(length) if re.fullmatch("[0-9]{1,12}", length) else len(content)
        text = content[:end].decode("utf-8-sig", errors="replace")
        try:
            reply = json.loads(text)
        except ValueError, RecursionError:
            reply = text.strip() if bare_name and _BARE_NAME.fullmatch(text.strip()) else None
        if status != 200 or reply is None or (isinstance(reply, dict) and reply.get("error")):
            raise self._refusal(url, status, reply, text)
        token = self.address.token
        if len(token) >= _MIN_TOKEN_LENGTH and token.encode() in content.replace(b"\\/", b"/"):
            raise SuspectError(f"{url} repeats the credentials in its reply, which is therefore not used.")
        return reply, content[end:]

    def _refusal(self, url: str, status: int, reply: Any, text: str) -> SuspectError:
        said = str(reply["error"]) if isinstance(reply, dict) and reply.get("error") else text
        problem = "no usable JSON" if status == 200 else f"HTTP {status}"
        message = f"{url} answered with {problem}: {self._quote(said) or '(nothing)'}"
        if status == 413 or (status == 400 and _BATCH_LIMIT.search(said)):
            return BatchTooLarge(message)
        if status in (400, 415, 422):
            return Rejected(message)
        if status in (200, 500):
            return AppFailed(message)
        if status in (404, 405):
            return NotOffered(message)
        if status in (401, 403):
            message += f". Put the whole Authorization header's value in {AUTHORIZATION_VARIABLE}."
        if 300 <= status < 400:
            message += ". Redirects are not followed: give the final URL."
        return SuspectError(message)

    def _quote(self, text: str) -> str:
        return quote(self.address.redact(text.replace("\\/", "/")))


def _root_cause(error: BaseException) -> str:
    while cause := error.__cause__ or error.__context__:
        error = cause
    return f"{type(error).__name__}: {error}"
