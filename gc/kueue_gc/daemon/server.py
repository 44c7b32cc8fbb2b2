"""Serves /metrics, /healthz and /readyz."""

import socket
import socketserver
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler
from typing import Any

from prometheus_client import CollectorRegistry
from prometheus_client.exposition import choose_encoder

from kueue_gc.config.values import split_address

Probe = Callable[[], str | None]  # what is wrong, or None


def serve(address: str, registry: CollectorRegistry, healthy: Probe, ready: Probe) -> socketserver.TCPServer:
    """Starts serving in the background. Raises OSError if the address cannot be had."""
    probes = {"/healthz": healthy, "/readyz": ready}
    host, port = split_address(address)

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                encode, content_type = choose_encoder(self.headers.get("Accept", ""))
                self._answer(200, encode(registry), content_type)
            elif path in probes:
                problem = probes[path]()
                self._answer(503 if problem else 200, f"{problem or 'ok'}\n".encode())
            else:
                self._answer(404, b"try /metrics, /healthz or /readyz\n")

        def _answer(self, status: int, body: bytes, content_type: str = "text/plain; charset=utf-8") -> None:
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: Any) -> None:
            """Probes and scrapes would drown the log."""

    # Without a host it means every address, of both families where the machine has both.
    both = not host and socket.has_dualstack_ipv6()

    class Server(socketserver.ThreadingTCPServer):
        address_family = socket.AF_INET6 if both or ":" in host else socket.AF_INET
        allow_reuse_address = daemon_threads = True

        def server_bind(self) -> None:
            if both:
                self.socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
            super().server_bind()

        def handle_error(self, request: Any, client_address: Any) -> None:
            """A client that hangs up is no concern of ours."""

    server = Server((host, port), Handler)
    threading.Thread(target=server.serve_forever, name="http", daemon=True).start()
    return server
