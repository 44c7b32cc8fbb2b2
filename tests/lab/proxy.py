"""Sits in front of the lab's API server, records every request, and stages races and faults.

    with Proxy(lab) as proxy:
        proxy.on("DELETE", "/workloads/").before(lambda request: pin(request.name))
        proxy.on("GET", "/jobs$", times=2).answer(429, headers={"Retry-After": "1"})
        product.run("run", "--once", kubeconfig=proxy.kubeconfig)
        assert [r.status for r in proxy.seen("GET", "/jobs$")] == [429, 429, 200]

A request is taken by the oldest rule that matches it and has turns left; see Rule for what one can
do. An exception in a rule's callback is raised again when the `with` block ends.
"""

import gzip
import http.client
import json
import queue
import select
import socket
import socketserver
import ssl
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl

from tests.lab.proxy_rules import Request, Rule, status_body

_PER_CONNECTION = {"connection", "content-length", "host", "keep-alive", "transfer-encoding"}
_TICK = 0.05


class Proxy:
    def __init__(self, lab):
        self.lab = lab
        self.requests = []
        self._rules, self._errors = [], []
        self._connections = set()
        self._lock = threading.Lock()
        self._cut_off = None
        self.clock_offset = 0  # seconds, added to the Date of each answer

    def __enter__(self):
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.load_cert_chain(self.lab.cert_file, self.lab.key_file)
        self._upstream_tls = ssl.create_default_context(cafile=self.lab.ca_file)
        self._server = _Server(("127.0.0.1", 0), _Connection)
        self._server.proxy = self
        threading.Thread(target=self._server.serve_forever, args=(_TICK,), daemon=True).start()
        self.url = f"https://127.0.0.1:{self._server.server_address[1]}"
        self.kubeconfig = self.lab.write_kubeconfig(server=self.url)
        return self

    def __exit__(self, *_):
        self.cut_off()
        self._server.shutdown()
        self._server.server_close()
        if self._errors:
            raise self._errors[0]

    def on(self, method=None, path="", *, when=None, times=1, skip=0):
        """A new Rule for the next `times` matching requests (None: all), after `skip` of them.

        `path` is a regular expression, searched for in the path without its query; `when` is a
        predicate on the Request. The methods "WATCH" and "GET" each leave out the other.
        """
        rule = Rule(method, path, when, times, skip)
        with self._lock:
            self._rules.append(rule)
        return rule

    def clear_rules(self):
        with self._lock:
            self._rules.clear()

    def seen(self, method=None, path=""):
        """The recorded requests that match, as for `on`."""
        return [request for request in list(self.requests) if request.matches(method, path)]

    def open_watches(self, path=""):
        return [request for request in self.seen("WATCH", path) if request.status == 200 and not request.ended]

    def drop_watches(self, path=""):
        """Breaks the connection of each open watch. Like the next two, gives their number."""
        return self._interrupt_watches(path, "drop")

    def stall_watches(self, path=""):
        """Leaves each open watch open, and silent for ever. New ones work."""
        return self._interrupt_watches(path, "stall")

    def expire_watches(self, path=""):
        """Ends each open watch with the ERROR event for 410 Gone."""
        return self._interrupt_watches(path, "expire")

    def cut_off(self, silently=False):
        """Until `restore`, breaks every connection; or, silently, passes nothing on, as in a partition."""
        self._cut_off = "silently" if silently else "loudly"
        if not silently:
            for connection in list(self._connections):
                connection.sever()

    def restore(self):
        self._cut_off = None

    def _interrupt_watches(self, path, fault):
        watches = self.open_watches(path)
        for watch in watches:
            watch.fault = fault
        return len(watches)

    def _admit(self, request):
        with self._lock:
            self.requests.append(request)
            if not self._cut_off:
                for rule in self._rules:
                    if self._call(rule.takes, request):
                        return rule
        return Rule()

    def _call(self, callback, request):
        try:
            return callback(request)
        except BaseException as error:  # pytest's own failures are not Exceptions
            self._errors.append(error)
            return None


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128


class _Connection(BaseHTTPRequestHandler):
    """One client's connection, in its own thread, with its own connection to the API server."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        self.proxy = self.server.proxy
        self.upstream = None
        self.request = self.proxy._tls.wrap_socket(self.request, server_side=True, do_handshake_on_connect=False)
        super().setup()
        self.proxy._connections.add(self)

    def handle(self):
        # When either side breaks off, so does the other, as if there were no proxy.
        with suppress(OSError, http.client.HTTPException):
            if self.proxy._cut_off != "loudly":
                self.connection.do_handshake()
                super().handle()

    def finish(self):
        self.proxy._connections.discard(self)
        if self.upstream:
            self.upstream.close()
        super().finish()
        self.connection.close()

    def sever(self):
        with suppress(OSError):
            # SSLSocket's own shutdown would take the TLS state from under the thread that uses it.
            socket.socket.shutdown(self.connection, socket.SHUT_RDWR)

    def log_message(self, *_):
        pass

    def serve(self):
        path, _, query = self.path.partition("?")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, path, dict(parse_qsl(query)), self.headers, body)
        try:
            self.carry_out(self.proxy._admit(request), request)
        finally:
            request.ended = time.time()

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve

    def carry_out(self, rule, request):
        for callback in rule.callbacks_before:
            self.proxy._call(callback, request)
        if rule.hangs or self.proxy._cut_off:
            self.hang()
        if rule.own_answer:
            status, headers, body = rule.own_answer
        else:
            response = self.forward(request)
            status, headers = response.status, response.getheaders()
            body = None if request.is_watch and status == 200 else response.read()
        request.status = status
        for callback in rule.callbacks_after:
            self.proxy._call(callback, request)
        if rule.loses_answer:
            raise ConnectionAbortedError
        if self.proxy._cut_off:
            self.hang()

        self.send_response_only(status)
        for name, value in headers:
            if name.lower() == "date" and self.proxy.clock_offset:
                value = self.date_time_string(time.time() + self.proxy.clock_offset)
            if name.lower() not in _PER_CONNECTION:
                self.send_header(name, value)
        if body is None:
            self.relay_watch(request, response, rule.cuts_body)
            return
        self.send_header("Content-Length", len(body))
        self.end_headers()
        body = body[: len(body) // 2] if rule.cuts_body else body
        request.response_bytes = len(body)
        self.wfile.write(body)
        if rule.cuts_body:
            raise ConnectionAbortedError

    def forward(self, request):
        if self.upstream and self.upstream.sock and _readable(self.upstream.sock, 0):
            self.upstream.close()  # an idle connection has something to say only when it was closed
        self.upstream = self.upstream or http.client.HTTPSConnection(
            "127.0.0.1", self.proxy.lab.port, context=self.proxy._upstream_tls
        )
        headers = {k: v for k, v in request.headers.items() if k.lower() not in _PER_CONNECTION}
        self.upstream.request(request.method, self.path, request.body or None, headers)
        return self.upstream.getresponse()

    def hang(self):
        """Says nothing until the client gives up or is cut off."""
        while self.proxy._cut_off != "loudly" and not _readable(self.connection, _TICK):
            pass
        raise ConnectionAbortedError

    def relay_watch(self, request, response, cut):
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        encode = gzip.compress if response.getheader("Content-Encoding") == "gzip" else bytes
        upstream, self.upstream = self.upstream, None
        with _Stream(upstream, response) as stream:
            between_events = True
            while request.fault != "drop" and not _readable(self.connection, 0):
                if request.fault == "stall" or self.proxy._cut_off:
                    self.hang()
                if request.fault == "expire" and between_events:
                    gone = {"type": "ERROR", "object": status_body(410, "too old resource version")}
                    self.send_chunk(request, encode(json.dumps(gone).encode() + b"\n"))
                    self.send_chunk(request, b"")
                    return
                data = stream.next(_TICK)
                if data is None or (request.fault and between_events):
                    continue
                if self.proxy._cut_off:
                    self.hang()
                self.send_chunk(request, data[: len(data) // 2] if cut else data)
                if not data:
                    return
                if cut:
                    break
                between_events = data.endswith(b"\n") or encode is gzip.compress
        raise ConnectionAbortedError

    def send_chunk(self, request, data):
        request.response_bytes += len(data)
        self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))


class _Stream:
    """Reads a watch in another thread, since a read that times out would spoil the response."""

    def __init__(self, connection, response):
        self._connection, self._response = connection, response
        self._socket = connection.sock
        self._pieces = queue.SimpleQueue()
        self._reader = threading.Thread(target=self._read, daemon=True)

    def __enter__(self):
        self._reader.start()
        return self

    def __exit__(self, *_):
        with suppress(OSError):
            socket.socket.shutdown(self._socket, socket.SHUT_RDWR)
        self._reader.join()
        self._connection.close()

    def next(self, timeout):
        """The next bytes; b"" at the end; None if there are none yet."""
        try:
            piece = self._pieces.get(timeout=timeout)
        except queue.Empty:
            return None
        if isinstance(piece, Exception):
            raise piece
        return piece

    def _read(self):
        try:
            while piece := self._response.read1(65536):
                self._pieces.put(piece)
            self._pieces.put(b"")
        except (OSError, http.client.HTTPException) as error:
            self._pieces.put(error)


def _readable(sock, timeout):
    poll = select.poll()
    poll.register(sock, select.POLLIN)
    return bool(poll.poll(timeout * 1000))
