"""Start a real MLServer or KServe, from the environment that `.ci/servers` makes.

Each takes an empty folder, and by name the models that `dense_network.predict` describes, with the `inputs`
to declare. It yields the URL of `/v2/models` and the server's process.
"""

import contextlib
import json
import os
import socket
import subprocess
import time
from pathlib import Path

import pytest
import requests
from places import ROOT

ENVIRONMENTS = ROOT / ".venv-servers"
RUNTIMES = Path(__file__).parent
START_SECONDS = 180


def kserve(folder, models):
    (port,) = _free_ports(1)
    (folder / "models.json").write_text(json.dumps(models))
    return _running(
        ["kserve/bin/python", RUNTIMES / "kserve_runtime.py", str(port), "models.json"], folder, port, models
    )


def mlserver(folder, models):
    port, grpc_port = _free_ports(2)
    # The default host is every interface. Without an endpoint, the metrics server opens no port.
    settings = {"host": "127.0.0.1", "metrics_endpoint": None, "parallel_workers": 0}
    (folder / "settings.json").write_text(json.dumps(settings | {"http_port": port, "grpc_port": grpc_port}))
    for name, model in models.items():
        settings = {
            "name": name,
            "implementation": "mlserver_runtime.DenseRuntime",
            "inputs": model.get("inputs", []),
            "parameters": {"extra": model, "version": "1"},
        }
        (folder / name).mkdir()
        (folder / name / "model-settings.json").write_text(json.dumps(settings))
    return _running(["mlserver/bin/mlserver", "start", "."], folder, port, models)


def _free_ports(count):
    with contextlib.ExitStack() as stack:
        return [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)
        ]


@contextlib.contextmanager
def _running(command, folder, port, models):
    if not (ENVIRONMENTS / command[0]).exists():
        pytest.skip("needs the servers' own environment: run .ci/servers")
    url, log = f"http://127.0.0.1:{port}/v2/models", folder / "log.txt"
    # Variables of this prefix would override the host.
    environment = {
        name: value for name, value in os.environ.items() if not name.upper().startswith("MLSERVER_")
    }
    with log.open("wb") as output:
        process = subprocess.Popen(
            [ENVIRONMENTS / command[0], *command[1:]],
            cwd=folder,
            env=environment | {"PYTHONPATH": str(RUNTIMES)},
            stdout=output,
            stderr=output,
        )
    try:
        deadline = time.monotonic() + START_SECONDS
        while not all(_is_ready(f"{url}/{name}") for name in models):
            if process.poll() is not None or time.monotonic() > deadline:
                pytest.fail(f"The server did not start:\n{log.read_text()[-3000:]}")
            time.sleep(0.2)
        yield url, process
    finally:
        process.kill()
        process.wait()


def _is_ready(url):
    with requests.Session() as session, contextlib.suppress(requests.RequestException):
        session.trust_env = False
        return session.get(f"{url}/ready", timeout=5).ok
    return False
