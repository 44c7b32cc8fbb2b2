"""Opens a connection, directly or through a proxy. Every step of it, and every later read, ends by one deadline.

A socket's own timeout starts afresh with each byte, so a server that trickles would outlast it.
"""

import io
import socket
import ssl
import time
from base64 import b64encode
from http.client import HTTPException
from typing import Any, cast

import socks
from urllib3.util import wait_for_read
from urllib3.util.ssltransport import SSLTransport

from kueue_gc.web.addresses import Address
from kueue_gc.web.response import Response
from kueue_gc.web.tls import tls_failure

_TLS_RECORD = 1 << 14  # bytes


class NotSentError(OSError):
    """There was no connection, so the server has seen nothing of the request. The text holds no URL or password."""


class _TimedSocket:
    def __init__(self, raw: socket.socket, deadline: float) -> None:
        self.raw, self.deadline = raw, deadline

    def armed(self) -> socket.socket:
        self.raw.settimeout(_seconds_until(self.deadline))
        return self.raw

    def sendall(self, data: bytes) -> None:
        self.armed().sendall(data)

    def recv(self, size: int) -> bytes:
        return self.armed().recv(size)

    def recv_into(self, buffer: Any) -> int:
        return self.armed().recv_into(buffer)


class _Reader(io.RawIOBase):
    """One answer's view of a connection. Closing it leaves the connection open."""

    def __init__(self, stream: _TimedSocket | SSLTransport) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return cast(int, self._stream.recv_into(buffer))


class Channel:
    """One connection, which carries one request at a time."""

    def __init__(self, raw: socket.socket, deadline: float) -> None:
        self._socket = _TimedSocket(raw, deadline)
        self._stream: _TimedSocket | SSLTransport = self._socket

    def start_tls(self, context: ssl.SSLContext, name: str) -> None:
        name = name.rstrip(".")
        if isinstance(self._socket.raw, ssl.SSLSocket):  # inside the TLS of a proxy
            self._stream = SSLTransport(self._socket, context, name)  # type: ignore[arg-type]
        else:
            self._socket.raw = context.wrap_socket(self._socket.armed(), server_hostname=name)

    def exchange(self, message: bytes, deadline: float) -> Response:
        """Sends a request, and reads its answer up to the body."""
        self._socket.deadline = deadline
        self._stream.sendall(message)
        return Response(io.BufferedReader(_Reader(self._stream), _TLS_RECORD))

    @property
    def is_spoiled(self) -> bool:
        """What an idle connection has to read is its end, or bytes that would pass for the next answer."""
        raw, inner = self._socket.raw, self._stream
        # TLS takes in whole records, and what is left of one is no longer in the socket.
        if isinstance(inner, SSLTransport) and (inner.incoming.pending or inner.sslobj.pending()):
            return True
        return (isinstance(raw, ssl.SSLSocket) and raw.pending() > 0) or wait_for_read(raw, timeout=0)

    def close(self) -> None:
        self._socket.raw.close()


def dial(server: Address, proxy: Address | None, tls: ssl.SSLContext, server_name: str, deadline: float) -> Channel:
    """Raises NotSentError. A plain HTTP request through an HTTP proxy needs no tunnel, and gets the proxy itself."""
    channel, at_proxy = None, proxy is not None
    try:
        if proxy and proxy.scheme.startswith("socks"):
            channel = Channel(_through_socks(server, proxy, deadline), deadline)
        else:
            channel = Channel(_connect(proxy or server, deadline), deadline)
            if proxy and proxy.scheme == "https":
                channel.start_tls(tls, proxy.host)
            if proxy and server.scheme == "https":
                _tunnel(channel, server, proxy, deadline)
        at_proxy = False
        if server.scheme == "https":
            channel.start_tls(tls, server_name)
        return channel
    except (OSError, HTTPException, ValueError) as error:
        if channel:
            channel.close()
        blame = f"the proxy {proxy.host_and_port} did not pass the request on: " if proxy and at_proxy else ""
        raise NotSentError(blame + _cause(error)) from None


def basic_auth(user: str, password: str) -> str:
    return f"Basic {b64encode(f'{user}:{password}'.encode()).decode()}"


def _connect(address: Address, deadline: float) -> socket.socket:
    """The time is shared among a name's addresses, so that one which is silent does not hide the next."""
    *others, last = socket.getaddrinfo(address.host, address.port, type=socket.SOCK_STREAM)
    for tried, each in enumerate(others):
        try:
            return _connect_to(each, _seconds_until(deadline) / (len(others) + 1 - tried))
        except OSError:
            continue
    return _connect_to(last, _seconds_until(deadline))


def _connect_to(found: tuple[Any, ...], timeout: float) -> socket.socket:
    raw = socket.create_connection(found[4][:2], timeout)
    raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return raw


def _tunnel(channel: Channel, server: Address, proxy: Address, deadline: float) -> None:
    login = f"Proxy-Authorization: {basic_auth(*proxy.login)}\r\n" if proxy.login else ""
    message = f"CONNECT {server.host_and_port} HTTP/1.1\r\nHost: {server.host_and_port}\r\n{login}\r\n"
    status = channel.exchange(message.encode(), deadline).status
    if status != 200:
        raise NotSentError(f"it answered {status}" + (", and wants a valid user and password" if status == 407 else ""))


def _through_socks(server: Address, proxy: Address, deadline: float) -> socket.socket:
    class TimedSocks(socks.socksocket):  # type: ignore[misc]
        def recv_into(self, buffer: Any) -> int:
            self.settimeout(_seconds_until(deadline))
            return socket.socket.recv_into(self, buffer)

    raw = TimedSocks(socket.AF_INET6 if ":" in proxy.host else socket.AF_INET)
    raw.set_proxy(socks.SOCKS5, proxy.host, proxy.port, True, *proxy.login or ())  # the proxy looks the name up
    raw.settimeout(_seconds_until(deadline))
    raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    raw.connect((server.host, server.port))  # which closes it on failure
    return socket.socket(fileno=raw.detach())


def _seconds_until(deadline: float) -> float:
    left = deadline - time.monotonic()
    if left <= 0:
        raise TimeoutError
    return left


def _cause(error: Exception) -> str:
    error = getattr(error, "socket_err", None) or error  # what the SOCKS library wrapped
    if isinstance(error, TimeoutError):
        return "timed out"
    if isinstance(error, ssl.SSLError):
        return tls_failure(error)
    if isinstance(error, NotSentError | socks.ProxyError):
        return str(error)
    return getattr(error, "strerror", None) or f"the connection broke ({type(error).__name__})"
