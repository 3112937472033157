"""Start the page's server, or show the one that is already running."""

import logging
import threading
import time
import webbrowser
from pathlib import Path

import waitress
from filelock import FileLock, Timeout

from stitchmark.atomic import write_file
from stitchmark.credentials import Identity
from stitchmark.errors import InputError
from stitchmark_app.output import tell
from stitchmark_app.ui.guard import HOST, ticket
from stitchmark_app.ui.portfolio import Portfolio
from stitchmark_app.ui.queue_runner import QueueRunner, TaskMaker, protect_task
from stitchmark_app.ui.web import MAX_UPLOAD_BYTES, create_app


def serve(
    home: Path, port: int, browser: bool, sign: Identity | None = None, make_task: TaskMaker = protect_task
) -> None:
    """Returns when the page's Quit button is pressed, or at once if another program serves `home`."""
    home.mkdir(0o700, parents=True, exist_ok=True)
    running = FileLock(home / "running.lock")
    # Held until the port is known, since a double-click often starts two programs.
    with FileLock(home / "starting.lock"):
        try:
            running.acquire(blocking=False)
        except Timeout:
            if sign:
                raise InputError("The page is already running. Quit it, and start it again.") from None
            return _show(home, int((home / "port").read_text()), browser)
        portfolio, left = Portfolio(home), threading.Event()
        if sign:
            portfolio.sign_with(sign)
        runner = QueueRunner(portfolio, make_task)
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # A list of thumbnails always queues.
        app = create_app(portfolio, runner, left.set)
        server = waitress.create_server(app, host=HOST, port=port, max_request_body_size=MAX_UPLOAD_BYTES)
        write_file(home / "port", str(server.effective_port).encode(), replace=True)
    threading.Thread(target=server.run, daemon=True).start()
    # Some browsers do not return until they are closed.
    threading.Thread(target=_show, args=(home, int(server.effective_port), browser), daemon=True).start()
    runner.start()
    while not left.wait(1):  # Without a time-out, Windows would not deliver Ctrl-C.
        pass
    time.sleep(0.3)  # for the answer to Quit


def _show(home: Path, port: int, browser: bool) -> None:
    if not (browser and webbrowser.open(ticket(home, port))):
        tell(f"Open {ticket(home, port)} in a browser on this machine. The address works once.")
