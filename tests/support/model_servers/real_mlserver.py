"""Start a real MLServer, from the environment that `.ci/mlserver` makes."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest
import requests

EXECUTABLE = Path(__file__).parents[3] / ".venv-mlserver" / "bin" / "mlserver"
START_SECONDS = 180


@contextlib.contextmanager
def mlserver(folder, models):
    """Serve SavedModels, and yield the URL of `/v2/models` and the server's process.

    Args:
        folder: An empty folder for the server's files.
        models: By name, a dict of `uri` (a SavedModel's folder), and optionally the `inputs` to declare.
    """
    if not EXECUTABLE.exists():
        pytest.skip("needs MLServer's own environment: run .ci/mlserver")
    port = _configure(Path(folder), models)
    url = f"http://127.0.0.1:{port}/v2/models"
    log = Path(folder) / "log.txt"
    # Variables of this prefix would override the host.
    environment = {
        name: value for name, value in os.environ.items() if not name.upper().startswith("MLSERVER_")
    }
    with log.open("wb") as output:
        process = subprocess.Popen(
            [EXECUTABLE, "start", "."], cwd=folder, env=environment, stdout=output, stderr=output
        )
    try:
        deadline = time.monotonic() + START_SECONDS
        while not all(_is_ready(f"{url}/{name}") for name in models):
            if process.poll() is not None or time.monotonic() > deadline:
                pytest.fail(f"MLServer did not start:\n{log.read_text()[-3000:]}")
            time.sleep(0.2)
        yield url, process
    finally:
        process.kill()
        process.wait()


def _configure(folder, models):
    with socket.create_server(("127.0.0.1", 0)) as http, socket.create_server(("127.0.0.1", 0)) as grpc:
        ports = {"http_port": http.getsockname()[1], "grpc_port": grpc.getsockname()[1]}
    # The default host is every interface. Without an endpoint, the metrics server opens no port.
    settings = {"host": "127.0.0.1", "metrics_endpoint": None, "parallel_workers": 0, **ports}
    (folder / "settings.json").write_text(json.dumps(settings))
    for name, model in models.items():
        (folder / name).mkdir()
        shutil.copy(Path(__file__).with_name("mlserver_runtime.py"), folder / name)
        settings = {
            "name": name,
            "implementation": "mlserver_runtime.SavedModelRuntime",
            "inputs": model.get("inputs", []),
            "parameters": {"uri": str(model["uri"]), "version": "1"},
        }
        (folder / name / "model-settings.json").write_text(json.dumps(settings))
    return ports["http_port"]


def _is_ready(url):
    with requests.Session() as session, contextlib.suppress(requests.RequestException):
        session.trust_env = False
        return session.get(f"{url}/ready", timeout=5).ok
    return False
