"""A file on the desktop that starts the page with a double-click."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import platformdirs

from stitchmark.atomic import write_file


def _desktop_entry(command: list[str]) -> str:
    """Quoted as the Desktop Entry Specification asks: once for the argument, and again for the value."""
    quoted = ('"' + re.sub(r'(["`$\\])', r"\\\1", word) + '"' for word in command)
    line = " ".join(quoted).replace("\\", "\\\\").replace("%", "%%").replace("\n", "\\n")
    return (
        "[Desktop Entry]\nType=Application\nName=stitchmark\nComment=Protect your images\n"
        f"Exec={line}\nIcon=image-x-generic\nTerminal=false\nCategories=Graphics;\n"
    )


def write_shortcut(arguments: list[str]) -> Path:
    # -P keeps the folder that it is started in, such as the desktop, off Python's import path.
    command = [sys.executable, "-P", "-m", "stitchmark_app.main", "ui", *arguments]
    if sys.platform == "win32":
        line = subprocess.list2cmdline(command).replace("%", "%%")
        suffix, text = "cmd", f"@chcp 65001 >nul\r\n@{line} || pause\r\n"
    elif sys.platform == "darwin":
        suffix, text = "command", f"#!/bin/sh\nexec {shlex.join(command)}\n"
    else:
        suffix, text = "desktop", _desktop_entry(command)
    path = platformdirs.user_desktop_path() / f"stitchmark.{suffix}"
    write_file(path, text.encode())
    path.chmod(0o755)
    return path
