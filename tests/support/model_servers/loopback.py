"""An HTTP server whose replies a test writes."""

import contextlib
import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any


@dataclass
class Request:
    method: str
    path: str
    query: str
    headers: Any
    body: bytes


@dataclass
class Reply:
    """`body` is a dict to send as JSON, bytes, or an iterator of bytes. `status=None` sends no head."""

    body: Any = b""
    status: int | None = 200
    headers: dict = field(default_factory=dict)


@dataclass
class Running:
    url: str
    requests: list

    @property
    def posts(self):
        return [request for request in self.requests if request.method == "POST"]


@contextlib.contextmanager
def serve(respond, path=""):
    """Run `respond(Request) -> Reply`, and yield the server's URL with `path` added, and its log."""
    requests = []
    stopped = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            route, _, query = self.path.partition("?")
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            requests.append(Request(self.command, route, query, self.headers, body))
            reply = respond(requests[-1])
            body = json.dumps(reply.body).encode() if isinstance(reply.body, dict) else reply.body
            with contextlib.suppress(ConnectionError):
                if reply.status is not None:
                    self.send_response(reply.status)
                    length = {"Content-Length": len(body)} if isinstance(body, bytes) else {}
                    for name, value in (length | reply.headers).items():
                        self.send_header(name, value)
                    self.end_headers()
                for chunk in [body] if isinstance(body, bytes) else body:
                    if stopped.is_set():
                        break
                    self.wfile.write(chunk)

        do_POST = do_GET

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield Running(f"http://127.0.0.1:{server.server_port}{path}", requests)
        finally:
            stopped.set()
            server.shutdown()
