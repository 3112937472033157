"""HTTP with a server that may be slow, broken or hostile: every wait and every read has a bound."""

import queue
import threading
import time
from typing import Any

import requests
from requests.adapters import HTTPAdapter
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from frontier.suspects.address import Address
from stitchmark.errors import SuspectError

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

    def exchange(self, url: str, body: bytes | None, headers: dict[str, str]) -> tuple[int, bytes]:
        """The status and decoded body of the reply to a POST, or to a GET if there is no body."""
        outcome: queue.SimpleQueue[tuple[int, bytes] | Exception] = queue.SimpleQueue()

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

    def _exchange(self, url: str, body: bytes | None, headers: dict[str, str]) -> tuple[int, bytes]:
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
            return response.status_code, bytes(content)

    def _authorise(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        if self._address.authorization:
            request.headers["Authorization"] = self._address.authorization
        return request
