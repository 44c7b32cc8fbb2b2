"""HTTP/1.1 to one server, over connections that are kept open.

A request is written once. Nothing here retries or follows a redirect: a DELETE sent again would have had no fresh look
at its owner, and a redirect would take a token to whoever the answer names. One deadline covers connecting, the
headers and the body.

urllib3's pools are not used, because they cannot bound the headers or run a check between connecting and sending, and
they took half of a delete's CPU time.
"""

import ssl
import threading
import time
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from http.client import HTTPException, HTTPResponse, IncompleteRead

from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from kueue_gc import __version__
from kueue_gc.web.addresses import Address
from kueue_gc.web.dial import Channel, basic_auth, dial

Headers = Iterable[tuple[str, str]]  # a name may come more than once

FAILURES = (OSError, HTTPException, zlib.error)  # all that a request can end in
LONGEST_IDLE = 90.0  # seconds; a load balancer may forget a connection without a word
_CHUNK = 1 << 18


class Response:
    def __init__(self, answer: HTTPResponse) -> None:
        self._answer = answer
        self.status, self.reason, self.headers = answer.status, answer.reason, answer.headers
        self.frees_connection = False

    @property
    def retry_after(self) -> float | None:
        try:
            return Retry().parse_retry_after(self.headers.get("Retry-After", ""))
        except (InvalidHeader, ValueError, OverflowError):
            return None

    def chunks(self) -> Iterator[bytes]:
        """The body, as it arrives. One that was cut short raises."""
        return _unzipped(self._as_sent()) if self.headers.get("Content-Encoding") == "gzip" else self._as_sent()

    def _as_sent(self) -> Iterator[bytes]:
        while chunk := self._answer.read1(_CHUNK):
            yield chunk
        if self._answer.length:
            raise IncompleteRead(b"", self._answer.length)
        self.frees_connection = not self._answer.will_close and self.status >= 200


class Endpoint:
    """Any number of threads may share one."""

    def __init__(
        self, server: Address, tls: ssl.SSLContext, proxy: Address | None = None, server_name: str | None = None
    ) -> None:
        self._server, self._tls, self._proxy, self._server_name = server, tls, proxy, server_name or server.host
        self._lock = threading.Lock()
        self._idle: deque[tuple[float, Channel]] = deque()  # with the time of the last use, oldest first
        self._closed = False
        self._origin = ""
        self._headers = [("Host", server.authority), ("User-Agent", f"kueue-gc/{__version__}")]
        if proxy and server.scheme == "http" and proxy.scheme.startswith("http"):
            self._origin = f"http://{server.authority}"
            if proxy.login:
                self._headers.append(("Proxy-Authorization", basic_auth(*proxy.login)))

    @contextmanager
    def request(
        self,
        method: str,
        path: str,
        headers: Headers,
        body: bytes | None,
        timeout: float,
        last_check: Callable[[], None] = lambda: None,
    ) -> Iterator[Response]:
        """Raises one of FAILURES. `last_check` runs once there is a connection, right before the write."""
        deadline = time.monotonic() + timeout
        message = self._message(method, path, headers, body)
        channel = self._take_idle() or dial(self._server, self._proxy, self._tls, self._server_name, deadline)
        response = None
        try:
            last_check()
            response = Response(channel.exchange(method, message, deadline))
            yield response
        finally:
            if response and response.frees_connection:
                self._keep(channel)
            else:
                channel.close()

    def close(self) -> None:
        """Requests that are under way carry on, and close their own connections."""
        with self._lock:
            self._closed = True
            while self._idle:
                self._idle.pop()[1].close()

    def _message(self, method: str, path: str, headers: Headers, body: bytes | None) -> bytes:
        lines = [f"{method} {self._origin}{path} HTTP/1.1", *map(": ".join, (*self._headers, *headers))]
        if body is not None:
            lines.append(f"Content-Length: {len(body)}")
        if not "".join(lines).isprintable():
            raise HTTPException("a header holds a line break or another odd character")
        return "\r\n".join(lines).encode() + b"\r\n\r\n" + (body or b"")

    def _take_idle(self) -> Channel | None:
        while True:
            with self._lock:
                while self._idle and time.monotonic() - self._idle[0][0] > LONGEST_IDLE:
                    self._idle.popleft()[1].close()
                if not self._idle:
                    return None
                channel = self._idle.pop()[1]
            if not channel.was_dropped:
                return channel
            channel.close()

    def _keep(self, channel: Channel) -> None:
        with self._lock:
            if self._closed:
                channel.close()
            else:
                self._idle.append((time.monotonic(), channel))


def _unzipped(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """In pieces of a bounded size. The gzip module would wait for a full buffer, and so hold back a watch's events."""
    member = None
    for chunk in chunks:
        pending: bytes | None = chunk
        while pending is not None:
            if member is None or member.eof:
                member = zlib.decompressobj(zlib.MAX_WBITS | 16)
            piece = member.decompress(pending, _CHUNK)
            rest = member.unused_data if member.eof else member.unconsumed_tail
            pending = rest if rest or (len(piece) == _CHUNK and not member.eof) else None
            if piece:
                yield piece
    if member and not member.eof:
        raise IncompleteRead(b"")
