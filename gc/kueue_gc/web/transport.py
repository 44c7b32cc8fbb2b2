"""HTTP/1.1 to one server, over connections that are kept open.

A request is written once. Nothing here retries or follows a redirect: a DELETE sent again would have had no fresh look
at its owner, and a redirect would take a token to whoever the answer names. One deadline covers connecting, the
headers and the body.

urllib3's pools are not used, because they cannot bound the headers or run a check between connecting and sending.
"""

import ssl
import threading
import time
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from http.client import HTTPException

from kueue_gc import __version__
from kueue_gc.web.addresses import Address
from kueue_gc.web.dial import Channel, basic_auth, dial
from kueue_gc.web.response import Response

Headers = Iterable[tuple[str, str]]  # a name may come more than once

FAILURES = (OSError, HTTPException, zlib.error)  # all that a request can end in
LONGEST_IDLE = 90.0  # seconds; a load balancer may forget a connection without a word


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
            response = channel.exchange(message, deadline)
            yield response
        except FAILURES:
            self._close_idle()  # they are likely as dead as this one, and each would cost a request to find out
            raise
        finally:
            if response and response.frees_connection:
                self._keep(channel)
            else:
                channel.close()

    def close(self) -> None:
        """Requests that are under way carry on, and close their own connections."""
        with self._lock:
            self._closed = True
        self._close_idle()

    def _close_idle(self) -> None:
        with self._lock:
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
            if not channel.is_spoiled:
                return channel
            channel.close()

    def _keep(self, channel: Channel) -> None:
        with self._lock:
            if self._closed:
                channel.close()
            else:
                self._idle.append((time.monotonic(), channel))
