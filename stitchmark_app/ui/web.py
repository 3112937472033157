"""The page's addresses. None takes a path: an image is named by its place on the list."""

import base64
import io
from collections.abc import Callable
from typing import Any

import flask
import pydantic
from flask import request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import InternalServerError

import detect
from stitchmark.errors import StitchmarkError
from stitchmark.imagefile import IMAGE_SUFFIXES, read_pixels
from stitchmark_app.commands.detect import DetectTask
from stitchmark_app.ui import wording
from stitchmark_app.ui.guard import guard
from stitchmark_app.ui.originals import as_png, plain_name
from stitchmark_app.ui.overview import overview
from stitchmark_app.ui.portfolio import Portfolio, is_in_place
from stitchmark_app.ui.queue_runner import QueueRunner
from stitchmark_app.ui.state import Choices

MAX_UPLOAD_BYTES = 500 * 10**6
_PREVIEW_SIDE = 640


def _download(content: bytes) -> flask.Response:
    return flask.send_file(io.BytesIO(content), "application/octet-stream")


def create_app(portfolio: Portfolio, runner: QueueRunner, leave: Callable[[], None]) -> flask.Flask:
    app = flask.Flask(__name__, static_folder=None)
    pages = flask.Blueprint("pages", __name__, static_folder="static")

    @pages.get("/")
    def page() -> flask.Response:
        return pages.send_static_file("index.html")

    @pages.get("/state")
    def state() -> dict[str, Any]:
        return overview(portfolio, runner)

    @pages.get("/suffixes")
    def suffixes() -> list[str]:
        return sorted(IMAGE_SUFFIXES)

    actions: dict[str, Callable[[], Any]] = {
        "add": lambda: portfolio.add(request.args["name"], request.data),
        "remove": lambda: portfolio.remove(portfolio.work(request.args["id"])),
        "clear": portfolio.clear_finished,
        "choose": lambda: portfolio.choose(Choices.model_validate_json(request.data)),
        "start": lambda: portfolio.start(Choices.model_validate_json(request.data), request.args.get("id")),
        "cancel": portfolio.cancel,
        "quit": leave,
        "secret/backup": lambda: _download(portfolio.backup()),
        "secret/confirm": lambda: portfolio.confirm_backup(request.data),
        "secret/name": lambda: {"key": portfolio.keyring.read(request.data).current.fingerprint},
        "secret/import": lambda: portfolio.import_secret(request.data),
    }
    for address, action in actions.items():
        pages.add_url_rule(f"/{address}", address, lambda act=action: act() or {}, methods=["POST"])

    @pages.post("/check")
    def check() -> dict[str, Any]:
        with portfolio.changed:
            keyring = portfolio.keyring
            task, fingerprints = DetectTask(keyring.file, trust=keyring.certificates), keyring.fingerprints
        fields = task.apply(request.data, None, lambda share, stage: None).fields
        pixels = read_pixels(request.data)
        preview = as_png(request.data, pixels, _PREVIEW_SIDE)
        return {
            "found": fields["found"],
            "lines": list(wording.verdict(fields, fingerprints)),
            "size": pixels.shape[1::-1],
            "preview": f"data:image/png;base64,{base64.b64encode(preview).decode()}",
            "outlines": [mark["outline"] for mark in fields["marks"]],
        }

    @pages.post("/report")
    def report() -> flask.Response:
        secret = portfolio.keyring.file.load()
        evidence = detect.Report(secret)
        finding = detect.find_mark(read_pixels(request.data), secret)
        evidence.add(plain_name(request.args["name"]), request.data, finding)
        return _download(evidence.html().encode())

    @pages.get("/works/<id>/<any(thumbnail,before,after):which>")
    def picture(id: str, which: str) -> flask.Response:
        work, originals = portfolio.work(id), portfolio.originals
        if which == "thumbnail":
            return flask.Response(originals.thumbnail(work).read_bytes(), mimetype="image/png")
        shown = work.result if is_in_place(work.result) else work.failure
        content = portfolio.saved(shown) if which == "after" else originals.path(work).read_bytes()
        return flask.Response(as_png(content, read_pixels(content)), mimetype="image/png")

    @pages.post("/works/<id>/download")
    def download(id: str) -> flask.Response:
        return _download(portfolio.saved(portfolio.work(id).result))

    @app.errorhandler(StitchmarkError)
    @app.errorhandler(OSError)
    def refuse(error: Exception) -> ResponseReturnValue:
        return {"error": wording.plainly(error)}, 400

    @app.errorhandler(InternalServerError)
    def apologise(error: InternalServerError) -> ResponseReturnValue:
        cause = error.original_exception
        return {"error": wording.plainly(cause if isinstance(cause, Exception) else error)}, 500

    @app.errorhandler(pydantic.ValidationError)
    def refuse_choices(_: Exception) -> ResponseReturnValue:
        return {"error": "These are not choices that the page offers."}, 400

    guard(app, pages, portfolio.home)
    return app
