"""Keep Beam's local runner off the network."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import grpc


@contextmanager
def on_loopback_only() -> Iterator[None]:
    """Beam serves its workers on every interface, without authentication, and has no option against it."""
    new_server = grpc.server

    def server(*args: Any, **kwargs: Any) -> grpc.Server:
        made = new_server(*args, **kwargs)
        add_port = made.add_insecure_port
        made.add_insecure_port = lambda address: add_port(address.replace("[::]", "localhost"))
        return made

    with mock.patch.object(grpc, "server", server):
        yield
