"""Start the page's server, or show the one that is already running."""

import logging
import threading
import time
import webbrowser
from collections.abc import Callable
from pathlib import Path

import waitress
from filelock import FileLock, Timeout

from stitchmark.atomic import write_file
from stitchmark_app.batch import Task
from stitchmark_app.output import tell
from stitchmark_app.ui.guard import HOST, ticket
from stitchmark_app.ui.protector import Protector, protecting
from stitchmark_app.ui.studio import Studio
from stitchmark_app.ui.web import MAX_UPLOAD_BYTES, create_app


def serve(home: Path, port: int, browser: bool, make_task: Callable[[Studio], Task] = protecting) -> None:
    """Returns when the page's Quit button is pressed, or at once if another program serves `home`."""
    home.mkdir(0o700, parents=True, exist_ok=True)
    running = FileLock(home / "running.lock")
    # Held until the port is known, since a double-click often starts two programs.
    with FileLock(home / "starting.lock"):
        try:
            running.acquire(blocking=False)
        except Timeout:
            return _show(home, int((home / "port").read_text()), browser)
        studio, left = Studio(home), threading.Event()
        protector = Protector(studio, make_task)
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # A list of thumbnails always queues.
        app = create_app(studio, protector, left.set)
        server = waitress.create_server(app, host=HOST, port=port, max_request_body_size=MAX_UPLOAD_BYTES)
        write_file(home / "port", str(server.effective_port).encode(), replace=True)
    threading.Thread(target=server.run, daemon=True).start()
    protector.start()
    # Some browsers do not return until they are closed.
    threading.Thread(target=_show, args=(home, int(server.effective_port), browser), daemon=True).start()
    while not left.wait(1):  # Without a time-out, Windows would not deliver Ctrl-C.
        pass
    time.sleep(0.3)  # for the answer to Quit


def _show(home: Path, port: int, browser: bool) -> None:
    if not (browser and webbrowser.open(ticket(home, port))):
        tell(f"Open {ticket(home, port)} in a browser on this machine. The address works once.")
