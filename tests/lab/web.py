"""A loopback web server that stands in for Slack, or for Kueue's metrics endpoint.

with WebServer() as slack:
    slack.answer(429, headers={"Retry-After": "2"}, times=1)
    ...
    assert "gpu" in slack.messages[0]
"""

import json
import ssl
import threading
import time
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass(frozen=True)
class Received:
    path: str
    headers: Message
    body: bytes
    status: int | None
    at: float


class WebServer:
    """Answers 200 "ok" until told otherwise. With a folder from write_certificates, it speaks HTTPS."""

    def __init__(self, certificates=None):
        self.requests = []
        self._certificates = certificates
        self._usual, self._next = (200, b"ok", {}), []
        self._closing = threading.Event()

    def __enter__(self):
        respond = self._respond

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                respond(self)

            do_POST = do_GET

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if self._certificates:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(self._certificates / "tls.crt", self._certificates / "tls.key")
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if self._certificates else 'http'}://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def answer(self, status, body="", headers=None, times=None):
        """For the next `times` requests, or from now on. A status of None never answers."""
        answer = status, body.encode(), headers or {}
        if times:
            self._next += [answer] * times
        else:
            self._usual = answer

    @property
    def messages(self):
        """The text of each Slack message that it accepted."""
        return [json.loads(each.body)["text"] for each in list(self.requests) if each.status == 200]

    def _answer_to(self, _path):
        return self._next.pop(0) if self._next else self._usual

    def _respond(self, handler):
        received = handler.rfile.read(int(handler.headers.get("Content-Length", 0)))
        status, body, headers = self._answer_to(handler.path)
        self.requests.append(Received(handler.path, handler.headers, received, status, time.monotonic()))
        if status is None:
            self._closing.wait()
            return
        handler.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            handler.send_header(name, value)
        handler.end_headers()
        handler.wfile.write(body)
