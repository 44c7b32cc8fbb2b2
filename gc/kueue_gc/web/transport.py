"""An endpoint sends requests to one server, over connections that urllib3 keeps open.

A request is written once. Nothing here retries or follows a redirect: a DELETE sent again would have had no fresh look
at its owner, and a redirect would take a token to whoever the answer names. One deadline covers connecting, the
headers and the body.
"""

import ssl
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.client import HTTPException

from kueue_gc import __version__
from kueue_gc.web.addresses import Address
from kueue_gc.web.connection import Headers, make_pool
from kueue_gc.web.deadline import current_deadline
from kueue_gc.web.response import Response

FAILURES = (OSError, HTTPException, zlib.error)  # A request that fails raises one of these.


class Endpoint:
    """Any number of threads may share one endpoint."""

    def __init__(
        self, server: Address, tls: ssl.SSLContext, proxy: Address | None = None, server_name: str | None = None
    ) -> None:
        self._pool = make_pool(server, tls, proxy, server_name)
        self._closed = False  # Threads share this flag without a lock, which the GIL makes safe.
        self._origin = ""
        self._headers = [("Host", server.authority), ("User-Agent", f"kueue-gc/{__version__}")]
        if proxy and not proxy.is_socks and server.scheme == "http":
            # The proxy forwards a plain request without a tunnel, so it needs the whole URL and its own password.
            self._origin = f"http://{server.authority}"
            self._headers += proxy.proxy_login.items()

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
        current_deadline.set(deadline)
        connection, response = self._pool.borrow(), None
        try:
            last_check()
            with connection.exchange(method, self._origin + path, (*self._headers, *headers), body) as answer:
                yield (response := Response(answer, deadline))
        except FAILURES:
            self._pool.close_idle()  # They are likely as dead as this one, and each would cost a request to find out.
            raise
        finally:
            if response and response.was_read_whole:
                self._pool.give_back(connection)
            else:
                connection.close()
            if self._closed:
                self._pool.close_idle()

    def close(self) -> None:
        """Closes the idle connections. Requests that are under way carry on, and close their own."""
        self._closed = True
        self._pool.close_idle()
