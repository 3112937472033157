import base64
import gzip
import itertools
import json
import logging
import socket
import time
import traceback
import tracemalloc

import numpy as np
import pytest
from model_servers.loopback import Reply, serve
from suspect_models import POINTS, UNIT
from urllib3.util import Retry

from frontier.suspects import http, open_suspect
from frontier.suspects.http import looks_like_url, parse_address
from stitchmark.errors import InputError, SuspectError

TOKEN = "s3cret/t0ken+value"
GOOD = Reply({"predictions": [2]})


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The Retry-After of each wait between retries, which is skipped."""
    seconds = []
    monkeypatch.delenv("STITCHMARK_AUTHORIZATION", raising=False)
    monkeypatch.setattr(Retry, "sleep", lambda self, r=None: seconds.append(r and self.get_retry_after(r)))
    return seconds


@pytest.fixture
def authorised(monkeypatch):
    monkeypatch.setenv("STITCHMARK_AUTHORIZATION", f"Bearer {TOKEN}\n")


def scripted(*replies):
    """A server without metadata that gives these replies in turn, and then the last one again."""
    queue = itertools.chain(replies, itertools.repeat(replies[-1]))
    return serve(lambda request: next(queue) if request.body else Reply(status=404), "/v1/models/m")


def ask(url):
    return open_suspect(url).ask(POINTS[:1], UNIT).tolist()


def drip(chunk):
    while True:
        yield chunk
        time.sleep(0.02)


def test_429_and_5xx_are_retried_with_a_bounded_wait(waits):
    busy = [Reply(status=s, headers={"Retry-After": a}) for s, a in [(429, "2"), (503, "86400"), (500, "?")]]
    with scripted(*busy, Reply(status=None), GOOD) as server:
        assert ask(server.url) == [2]
    assert waits == [2, 30, 0, None]


@pytest.mark.parametrize(
    ("reply", "cause", "tries"),
    [
        (Reply({"error": "overloaded"}, 503), "HTTP 503: overloaded", 5),
        (Reply(b"<html>\x1b[2J\nBad Gateway", 502), r"HTTP 502: <html> \[2J Bad Gateway", 5),
        (Reply({"error": "bad shape"}, 400), "HTTP 400: bad shape", 1),
        (Reply(status=401), "STITCHMARK_AUTHORIZATION", 1),
        (Reply({"error": "quota", "predictions": [0]}), "quota", 1),
        (Reply(b"<html>Sign in</html>"), "no usable JSON: <html>Sign in", 1),
        (Reply(b"[" * 100_000), "no usable JSON", 1),
        (Reply(b'{"predictions": [[NaN, 1.0]]}'), "NaN", 1),
        (Reply({"outputs": [2]}), "predictions: Field required", 1),
        (Reply(b'{"predictions": [2]}', headers={"Content-Length": 99}), "IncompleteRead", 1),
        (Reply(status=None), "closed connection", 5),
    ],
)
def test_a_failed_query_is_an_error(reply, cause, tries):
    with scripted(reply) as server, pytest.raises(SuspectError, match=cause):
        ask(server.url)
    assert len(server.posts) == tries


def test_a_closed_port_is_an_error():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(SuspectError, match="ConnectionRefusedError"):
            open_suspect(f"http://127.0.0.1:{closed.getsockname()[1]}/v2/models/m")


@pytest.mark.parametrize("status", [200, 302, 400, 503])
def test_an_endless_reply_is_cut_off(status):
    reply = Reply(itertools.repeat(bytes(2**16)), status, {"Location": "/elsewhere"})
    with scripted(reply) as server, pytest.raises(SuspectError, match="32 MiB"):
        ask(server.url)


def test_a_compressed_reply_is_read_but_not_beyond_the_cap():
    def compressed(content):
        return Reply(content, headers={"Content-Encoding": "gzip"})

    bomb = gzip.compress(bytes(2**23)) * 64
    with scripted(compressed(gzip.compress(json.dumps(GOOD.body).encode())), compressed(bomb)) as server:
        assert ask(server.url) == [2]
        tracemalloc.start()
        try:
            with pytest.raises(SuspectError, match="32 MiB"):
                ask(server.url)
            assert tracemalloc.get_traced_memory()[1] < 2 * http.MAX_REPLY_BYTES
        finally:
            tracemalloc.stop()


@pytest.mark.parametrize(
    ("status", "chunk", "limit", "cause"),
    [
        (None, b"", "SILENCE_SECONDS", "timed out"),
        (None, b"H", "REQUEST_SECONDS", "did not finish"),
        (200, b" ", "REQUEST_SECONDS", "did not finish"),
    ],
)
def test_a_silent_or_dripping_server_times_out(status, chunk, limit, cause, monkeypatch):
    monkeypatch.setattr(http, "RETRIES", 0)
    with scripted(Reply(drip(chunk), status)) as server:
        suspect = open_suspect(server.url)
        monkeypatch.setattr(http, limit, 0.2)
        with pytest.raises(SuspectError, match=cause):
            suspect.ask(POINTS[:1], UNIT)


def test_credentials_are_sent_but_never_shown(authorised, caplog):
    caplog.set_level(logging.DEBUG)
    with scripted(Reply(status=503), GOOD) as server:
        suspect = open_suspect(server.url + ":predict?key=a%2Fb#part")
        np.testing.assert_array_equal(suspect.ask(POINTS[:1], UNIT), [2])
    assert {(r.headers["Authorization"], r.query) for r in server.requests} == {
        (f"Bearer {TOKEN}", "key=a%2Fb")
    }
    assert suspect.description == server.url
    assert caplog.text and TOKEN not in caplog.text


@pytest.mark.parametrize(
    "reply",
    [
        Reply({"error": f"bad token {TOKEN} for key qu3ry-key"}, 403),
        Reply(("x" * 290 + TOKEN).encode(), 500),
        Reply(json.dumps({"detail": TOKEN}).replace("/", "\\/").encode(), 401),
        Reply({"predictions": [TOKEN]}),
        Reply(f"Bearer {TOKEN}\r\n".encode(), None),
        Reply(status=None),
    ],
)
def test_no_error_holds_credentials(reply, authorised):
    with scripted(reply) as server, pytest.raises(SuspectError) as error:
        ask(server.url + "?key=" + "qu3ry" + "-key")
    text = "".join(traceback.format_exception(error.value))
    assert "s3cret" not in text and "qu3ry-key" not in text


def test_a_password_in_the_url_is_sent_but_not_shown():
    with scripted(GOOD) as server:
        assert open_suspect(server.url.replace("//", "//me:p%40ss@")).description == server.url
    assert server.requests[0].headers["Authorization"] == "Basic " + base64.b64encode(b"me:p@ss").decode()


@pytest.mark.parametrize("status", [301, 307])
def test_a_redirect_is_not_followed(status, authorised):
    with (
        scripted(GOOD) as elsewhere,
        scripted(Reply(status=status, headers={"Location": elsewhere.url})) as server,
        pytest.raises(SuspectError, match="give the final URL"),
    ):
        ask(server.url)
    assert elsewhere.requests == []


# The tests below only parse text: nothing connects.


def test_credentials_need_encryption_beyond_this_machine(authorised):
    assert parse_address("https://host.invalid/v2/models/m").token == TOKEN
    assert TOKEN not in repr(parse_address("http://[::1]:8080/v2/models/m"))
    with pytest.raises(InputError, match="not sent unencrypted"):
        parse_address("http://host.invalid/v2/models/m")


def test_a_malformed_header_is_not_repeated(monkeypatch):
    monkeypatch.setenv("STITCHMARK_AUTHORIZATION", "Bearer s3cret\r\nOther: 1")
    with pytest.raises(InputError, match="one line") as error:
        parse_address("https://host.invalid/v2/models/m")
    assert "s3cret" not in str(error.value)


@pytest.mark.parametrize(
    "url",
    [
        "https://me:s3cret/v1/models/m",
        "grpc://me:s3cret@host.invalid/v1/models/m",
        "me:s3cret@host.invalid:8501/v1/models/m",
        "https://host.invalid/v1/models/m:classify?key=s3cret",
    ],
)
def test_a_malformed_url_gives_the_forms_and_is_not_repeated(url):
    assert looks_like_url(url)
    with pytest.raises(InputError, match="/v2/models/NAME") as error:
        parse_address(url)
    assert "s3cret" not in str(error.value)
