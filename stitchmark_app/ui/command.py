"""`stitchmark ui`"""

import argparse
import importlib.util
import os
from contextlib import suppress
from pathlib import Path

from stitchmark.errors import InputError
from stitchmark_app import options
from stitchmark_app.output import DONE, tell


def register(commands: options.Commands) -> None:
    parser = commands.add_parser("ui", description="Protect and check images in a page on this machine.")
    parser.add_argument("--shortcut", action="store_true", help="put a starter on the desktop, and exit")
    parser.add_argument(
        "--home", type=Path, metavar="DIR", help="for the secret and the list (default: your data folder)"
    )
    parser.add_argument(
        "--sign",
        type=Path,
        metavar="IDENTITY",
        help="sign with a file from `stitchmark identity`",
    )
    parser.add_argument("--port", type=int, default=0, help="default: any free one")
    parser.add_argument("--no-browser", dest="browser", action="store_false", help="only print the address")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    if not all(map(importlib.util.find_spec, ("flask", "platformdirs", "waitress"))):
        raise InputError("The page needs the ui extra. In the checkout, run: pip install '.[ui]'")
    if not 0 <= args.port < 2**16:
        raise InputError(f"A port is from 0 to 65535, but got {args.port}.")
    # Before the hub's client is imported: it fetches the weights, and is to report nothing.
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    import platformdirs

    from stitchmark.credentials import Identity
    from stitchmark_app.ui.launch import serve
    from stitchmark_app.ui.shortcut import write_shortcut

    if args.shortcut:
        path = write_shortcut([f"--home={args.home.absolute()}"] if args.home else [])
        tell(f"Double-click {path} to start stitchmark.")
        return DONE
    with suppress(KeyboardInterrupt):
        serve(
            (args.home or platformdirs.user_data_path("stitchmark", False)).absolute(),
            args.port,
            args.browser,
            args.sign and Identity.load(args.sign),
        )
    # The queue is on disk. TensorFlow aborts if Python winds down in the middle of a step.
    os._exit(DONE)
