"""This module serves /metrics, /healthz and /readyz."""

import io
import sys
import threading
from collections.abc import Callable, Iterable
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler
from wsgiref.types import StartResponse, WSGIEnvironment

import structlog
from prometheus_client import CollectorRegistry, make_wsgi_app
from prometheus_client.exposition import ThreadingWSGIServer

from kueue_gc.config.values import split_address
from kueue_gc.console.listening import listen

log = structlog.get_logger()

Probe = Callable[[], str | None]  # A probe returns what is wrong, or None.


class _Handler(WSGIRequestHandler):
    timeout = 10  # A client that stalls is dropped after this many seconds.

    def log_message(self, format: str, *args: Any) -> None:
        """Logs nothing, because probes and scrapes would drown the log."""

    def get_stderr(self) -> io.StringIO:
        """Discards the traceback that wsgiref would write among the logs when a client stops reading."""
        return io.StringIO()


class _Server(ThreadingWSGIServer):
    def server_bind(self) -> None:
        self.server_name, self.server_port = host, port = str(self.server_address[0]), self.server_address[1]
        self.socket.close()
        self.socket = listen(host, port)
        self.setup_environ()

    def handle_error(self, request: Any, client_address: Any) -> None:
        # A client that hangs up or stalls is no fault of ours.
        if not isinstance(sys.exception(), ConnectionError | TimeoutError):
            log.exception("http_request_failed")


def serve(address: str, registry: CollectorRegistry, healthy: Probe, ready: Probe) -> ThreadingWSGIServer:
    """Starts serving in the background. Raises OSError if the address cannot be had."""
    metrics: Callable[..., Iterable[bytes]] = make_wsgi_app(registry)
    probes = {"/healthz": healthy, "/readyz": ready}

    def route(request: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        path = request["PATH_INFO"]
        if path == "/metrics":
            return metrics(request, respond)
        status, text = "404 Not Found", "try /metrics, /healthz or /readyz"
        if path in probes:
            status, text = ("503 Service Unavailable", problem) if (problem := probes[path]()) else ("200 OK", "ok")
        respond(status, [("Content-Type", "text/plain; charset=utf-8")])
        return [f"{text}\n".encode()]

    def answer(request: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        try:
            return route(request, respond)
        except Exception:
            log.exception("http_request_failed", path=request["PATH_INFO"])
            raise  # wsgiref then answers 500.

    server = _Server(split_address(address), _Handler)
    server.set_app(answer)
    threading.Thread(target=server.serve_forever, name="http", daemon=True).start()
    return server
