"""These subclasses fit urllib3's connections and pools to a caller that has one deadline and a last check.

urllib3 pools the connections, and opens each through its proxy and TLS. Its base class, from http.client, writes each
request and reads each answer. A pool lends a connection out in place of its `urlopen`, for two reasons. The caller must
act between connecting and sending. And `urlopen` copies and checks every answer's headers again, which made a delete
cost twice the CPU.
"""

import http.client
import queue
import re
import socket
import ssl
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, cast

import socks
import urllib3
from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.util.ssltransport import SSLTransport

from kueue_gc.web.addresses import Address
from kueue_gc.web.deadline import TimedSocket, TimedSocksSocket, TimedTlsSocket, seconds_left
from kueue_gc.web.tls import tls_failure

Headers = Iterable[tuple[str, str]]  # A name may come more than once.

LONGEST_IDLE = 90.0  # A load balancer may silently forget a connection that was idle for more seconds than this.


class NotSentError(OSError):
    """There was no connection, so the server has seen nothing of the request. The text holds no URL or password."""


class HandshakeError(NotSentError):
    """The other side was reached, and TLS failed."""


class _FinalResponse(http.client.HTTPResponse):
    def _read_status(self) -> tuple[str, int, str]:
        """Reports every interim status as 100, the only one that the library skips to reach the real answer."""
        version, status, reason = super()._read_status()  # type: ignore[misc]
        return version, 100 if status < 200 else status, reason


class Connection(HTTPConnection):
    response_class = _FinalResponse

    def __init__(self, *args: Any, through: Address | None, **options: Any) -> None:
        super().__init__(*args, **options)
        self.idle_since = 0.0
        self._through = through
        self._waits_for_proxy = False

    def connect(self) -> None:
        self._waits_for_proxy = self._through is not None
        try:
            super().connect()
        except (OSError, http.client.HTTPException, ValueError) as error:
            self.close()
            cause = _describe(error)
            if self._through and self._waits_for_proxy:
                cause = f"the proxy {self._through.host_and_port} did not pass the request on: {cause}"
            raise (HandshakeError if isinstance(error, ssl.SSLError) else NotSentError)(cause) from None

    def exchange(self, method: str, url: str, headers: Headers, body: bytes | None) -> http.client.HTTPResponse:
        """Sends a request, and reads its answer up to the body."""
        self.putrequest(method, url, skip_host=True, skip_accept_encoding=True)
        for name, value in headers:
            if not (name + value).isprintable():
                raise http.client.HTTPException("a header holds a line break or another odd character")
            # Go reads a header as UTF-8, and the library would write a string as Latin-1.
            http.client.HTTPConnection.putheader(self, name, value.encode())
        if body is not None:
            self.putheader("Content-Length", str(len(body)))
        self.endheaders(body)
        return http.client.HTTPConnection.getresponse(self)

    @property
    def is_connected(self) -> bool:
        """Tells the pool whether this idle connection may carry another request."""
        is_recent = time.monotonic() - self.idle_since <= LONGEST_IDLE
        return is_recent and not _tls_holds_unread_bytes(self.sock) and super().is_connected

    def _new_conn(self) -> socket.socket:
        """Opens a socket that keeps to the deadline, which the library's own would not."""
        if self._through and self._through.is_socks:
            plain = _connect_through_socks(self._through, self.host, self.port)
            self._waits_for_proxy = False
        else:
            plain = _connect(self._dns_host, self.port)
        timed = TimedSocket(fileno=plain.detach())
        timed.setblocking(True)  # A socket that is made from a file's number does not know the file's mode.
        timed.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return timed

    def _tunnel(self) -> None:
        super()._tunnel()  # type: ignore[misc,unused-ignore]
        self._waits_for_proxy = False


class _TlsConnection(Connection, HTTPSConnection):
    pass


class Pool(urllib3.HTTPConnectionPool):
    ConnectionCls = Connection

    def borrow(self) -> Connection:
        """Returns an open connection, or raises NotSentError."""
        connection = cast(Connection, self._get_conn())
        if connection.is_closed and self.proxy:
            self._prepare_proxy(connection)
        if connection.is_closed:
            connection.connect()
        return connection

    def give_back(self, connection: Connection) -> None:
        connection.idle_since = time.monotonic()
        self._put_conn(connection)

    def close_idle(self) -> None:
        """Closes the connections that no request is using. Unlike `close`, it leaves the pool usable."""
        with suppress(queue.Empty):
            while self.pool:
                self.pool.get_nowait().close()


class _TlsPool(Pool, urllib3.HTTPSConnectionPool):
    ConnectionCls = _TlsConnection


def make_pool(server: Address, tls: ssl.SSLContext, proxy: Address | None, server_name: str | None) -> Pool:
    tls.sslsocket_class = TimedTlsSocket
    pools = urllib3.PoolManager()
    if proxy and not proxy.is_socks:
        headers = {"Host": server.host_and_port, **proxy.proxy_login}
        url = f"{proxy.scheme}://{proxy.host_and_port}"
        pools = urllib3.ProxyManager(url, proxy_headers=headers, proxy_ssl_context=tls)
    pools.pool_classes_by_scheme = {"http": Pool, "https": _TlsPool}
    server_name = server_name if server_name and server.scheme == "https" else None
    # With a size of 0, the pool keeps as many connections as there have been requests at once.
    options = {"maxsize": 0, "ssl_context": tls, "server_hostname": server_name}
    pool = pools.connection_from_host(server.host, server.port, server.scheme, pool_kwargs=options)
    pool.conn_kw["through"] = proxy
    return cast(Pool, pool)


def _tls_holds_unread_bytes(stream: object) -> bool:
    """Finds bytes that would pass for the next answer. TLS takes in whole records, so the socket no longer has them."""
    if isinstance(stream, SSLTransport):  # This is TLS to the server inside TLS to a proxy.
        return bool(stream.incoming.pending or stream.sslobj.pending()) or _tls_holds_unread_bytes(stream.socket)
    return isinstance(stream, ssl.SSLSocket) and stream.pending() > 0


def _connect(host: str, port: int) -> socket.socket:
    """Shares the time among a name's addresses, so that one which is silent does not hide the next."""
    addresses = [(str(each[4][0]), port) for each in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)]
    for tried, address in enumerate(addresses[:-1]):
        with suppress(OSError):
            return socket.create_connection(address, seconds_left() / (len(addresses) - tried))
    return socket.create_connection(addresses[-1], seconds_left())


def _connect_through_socks(proxy: Address, host: str, port: int) -> socket.socket:
    opened = TimedSocksSocket(socket.AF_INET6 if ":" in proxy.host else socket.AF_INET)
    username, password = proxy.login or (None, None)
    opened.set_proxy(socks.SOCKS5, proxy.host, proxy.port, rdns=True, username=username, password=password)
    opened.settimeout(seconds_left())
    opened.connect((host, port))  # The library closes the socket if this fails.
    return opened


def _describe(error: Exception) -> str:
    """Says why connecting failed, without quoting anything that the other side sent."""
    error = getattr(error, "socket_err", None) or error  # The SOCKS library wraps a socket's errors.
    if isinstance(error, TimeoutError):
        return "timed out"
    if isinstance(error, ssl.SSLError):
        return tls_failure(error)
    if isinstance(error, socks.ProxyError):
        return str(error)
    if refusal := re.match(r"Tunnel connection failed: (\d+)", str(error)):
        return f"it answered {refusal[1]}" + (", and wants a valid user and password" if refusal[1] == "407" else "")
    return getattr(error, "strerror", None) or f"the connection broke ({type(error).__name__})"
