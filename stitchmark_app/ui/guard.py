"""Keeps out other web sites and other users of this machine.

Every address starts with a token that is new at each start. A cookie would not do: browsers send it to
every port of 127.0.0.1. The token is not put on the browser's command line either, which other users can
read. That gets a ticket, which works once.
"""

import hmac
import secrets
from pathlib import Path
from typing import Any

import flask
from werkzeug.wrappers import Response

from stitchmark.atomic import write_file

HOST = "127.0.0.1"
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def ticket(home: Path, port: int) -> str:
    """An address that opens the page once. Only who can write to `home` can make one."""
    name = secrets.token_hex(16)
    write_file(home / "tickets" / name, b"", private=True)
    return f"http://{HOST}:{port}/open/{name}"


def guard(app: flask.Flask, pages: flask.Blueprint, home: Path) -> None:
    token = secrets.token_urlsafe(24)
    app.config["TRUSTED_HOSTS"] = [HOST]  # Another site's name may be made to resolve to this machine.

    @app.before_request
    def refuse_other_sites() -> None:
        headers, own = flask.request.headers, flask.request.host_url.rstrip("/")
        if headers.get("Origin", own) != own or headers.get("Sec-Fetch-Site") in ("cross-site", "same-site"):
            flask.abort(403)

    @pages.url_value_preprocessor
    def require_token(_: str | None, values: dict[str, Any] | None) -> None:
        if not values or not hmac.compare_digest(values.pop("token").encode(), token.encode()):
            flask.abort(404)

    @app.get("/open/<name>")
    def enter(name: str) -> Response:
        for path in (home / "tickets").glob("*"):
            if hmac.compare_digest(path.name.encode(), name.encode()):
                path.unlink()
                return flask.redirect(f"/{token}/")
        flask.abort(404)

    @app.errorhandler(404)
    def expired(_: Exception) -> Response:
        return flask.Response("This address has expired. Start stitchmark again.", 404, mimetype="text/plain")

    @app.after_request
    def restrict(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    app.register_blueprint(pages, url_prefix="/<token>")
