"""JSON requests to a model server, with each failure as a `SuspectError` that holds no credentials."""

import json
import re
from typing import Any

from frontier.suspects.address import AUTHORIZATION_VARIABLE, Address
from frontier.suspects.endpoint import BatchTooLarge
from frontier.suspects.quoting import quote
from frontier.suspects.transport import Transport
from stitchmark.errors import SuspectError

# At some 20 bytes a value, a request stays below 3 MiB unless one image alone is larger.
MAX_ROWS = 64
MAX_VALUES = 2**17
# TensorFlow Serving: "Task size 64 is larger than maximum input batch size 32".
# Triton: "inference request batch-size must be <= 8".
_BATCH_LIMIT = re.compile(r"batch[-_ ]size", re.IGNORECASE)
_MIN_TOKEN_LENGTH = 8


class NotOffered(SuspectError):
    """The server has nothing at this URL."""


class Client:
    def __init__(self, address: Address) -> None:
        self.address = address
        self._transport = Transport(address)

    def get_if_offered(self, url: str) -> Any:
        """The reply, or None from a gateway that passes on nothing but predictions."""
        try:
            return self._request(url, None, {})
        except NotOffered:
            return None

    def post(self, url: str, message: dict[str, Any], binary: bytes = b"") -> Any:
        """Send JSON, followed by `binary` as Triton's binary tensor data extension has it."""
        body = json.dumps(message, separators=(",", ":")).encode()
        headers = {"Content-Type": "application/octet-stream" if binary else "application/json"}
        if binary:
            headers["Inference-Header-Content-Length"] = str(len(body))
        return self._request(url, body + binary, headers)

    def _request(self, url: str, body: bytes | None, headers: dict[str, str]) -> Any:
        failure = None
        try:
            status, content = self._transport.exchange(url, body, headers)
        except SuspectError:
            raise
        except Exception as error:
            failure = self._quote(_root_cause(error))
        # Raised out here, so that it keeps no link to an exception that holds the request.
        if failure is not None:
            raise SuspectError(f"The request to {url} failed: {failure}")

        text = content.decode("utf-8-sig", errors="replace")
        try:
            reply = json.loads(text)
        except ValueError, RecursionError:
            reply = None
        if status != 200 or not isinstance(reply, dict) or reply.get("error"):
            raise self._refusal(url, status, reply, text)
        token = self.address.token
        if len(token) >= _MIN_TOKEN_LENGTH and token in text.replace("\\/", "/"):
            raise SuspectError(f"{url} repeats the credentials in its reply, which is therefore not used.")
        return reply

    def _refusal(self, url: str, status: int, reply: Any, text: str) -> SuspectError:
        said = str(reply["error"]) if isinstance(reply, dict) and reply.get("error") else text
        problem = "no usable JSON object" if status == 200 else f"HTTP {status}"
        message = f"{url} answered with {problem}: {self._quote(said) or '(nothing)'}"
        if status == 413 or (status == 400 and _BATCH_LIMIT.search(said)):
            return BatchTooLarge(message)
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
