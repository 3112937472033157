"""The page's addresses. None takes a path: an image is named by its place on the list."""

import io
from collections.abc import Callable
from typing import Any

import flask
import pydantic
from flask import request
from flask.typing import ResponseReturnValue

from stitchmark.errors import StitchmarkError
from stitchmark.imagefile import read_pixels
from stitchmark_app.commands.detect import DetectTask
from stitchmark_app.ui import wording
from stitchmark_app.ui.guard import guard
from stitchmark_app.ui.originals import as_png
from stitchmark_app.ui.protector import Protector
from stitchmark_app.ui.state import Choices
from stitchmark_app.ui.studio import Studio

MAX_UPLOAD_BYTES = 500 * 10**6


def _download(content: bytes, name: str) -> flask.Response:
    return flask.send_file(io.BytesIO(content), "application/octet-stream", True, name)


def create_app(studio: Studio, protector: Protector, leave: Callable[[], None]) -> flask.Flask:
    app = flask.Flask(__name__, static_folder=None)
    pages = flask.Blueprint("pages", __name__, static_folder="static")

    @pages.get("/")
    def page() -> flask.Response:
        return pages.send_static_file("index.html")

    @pages.get("/state")
    def state() -> dict[str, Any]:
        return wording.overview(studio, protector)

    actions: dict[str, Callable[[], None]] = {
        "add": lambda: studio.add(request.args["name"], request.get_data()),
        "remove": lambda: studio.remove(request.args["id"]),
        "choose": lambda: studio.choose(Choices.model_validate_json(request.get_data())),
        "start": lambda: studio.start(request.args.get("id")),
        "cancel": studio.cancel,
        "import": lambda: studio.import_secret(request.get_data()),
        "quit": leave,
    }

    @pages.post(f"/<any({','.join(actions)}):action>")
    def act(action: str) -> dict[str, Any]:
        actions[action]()
        return state()

    @pages.post("/check")
    def check() -> dict[str, Any]:
        with studio.changed:
            secret, fingerprints = studio.keyring.file, studio.keyring.fingerprints
        outcome = DetectTask(secret).apply(request.get_data(), None, lambda share, stage: None)
        return wording.verdict(outcome.fields, fingerprints)

    @pages.post("/backup")
    def backup() -> flask.Response:
        return _download(studio.backup(), "stitchmark-secret.json")

    @pages.get("/works/<id>/<any(thumbnail,before,after):which>")
    def picture(id: str, which: str) -> flask.Response:
        work = studio.work(id)
        if which == "thumbnail":
            return flask.Response(studio.originals.thumbnail(work).read_bytes(), mimetype="image/png")
        pixels = read_pixels(studio.result(work) if which == "after" else studio.originals.path(work))
        return flask.Response(as_png(pixels), mimetype="image/png")

    @pages.get("/works/<id>/download")
    def download(id: str) -> flask.Response:
        if not (work := studio.work(id)).row.get("ok"):
            flask.abort(404)
        return _download(studio.result(work), work.name)

    @app.errorhandler(StitchmarkError)
    @app.errorhandler(OSError)
    def refuse(error: Exception) -> ResponseReturnValue:
        return {"error": str(error)}, 400

    @app.errorhandler(pydantic.ValidationError)
    def refuse_choices(_: Exception) -> ResponseReturnValue:
        return {"error": "These are not choices that the page offers."}, 400

    guard(app, pages, studio.home)
    return app
